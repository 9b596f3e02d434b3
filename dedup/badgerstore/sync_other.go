//go:build !linux

package badgerstore

import "os"

func syncData(file *os.File) error { return file.Sync() }
