//go:build !linux

package badgerstore

func (*Store) trimResident() {}

func (*directory) adviseLogs() {}
