//go:build !linux

package seglog

import "os"

func syncData(file *os.File) error { return file.Sync() }
