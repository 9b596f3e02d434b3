//go:build !linux

package badgerstore

func (*Store) trimResident() {}
