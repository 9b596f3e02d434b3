package seglog

import (
	"os"
	"syscall"
)

// syncData is a sync that does not wait to write the file's times.
func syncData(file *os.File) error { return syscall.Fdatasync(int(file.Fd())) }
