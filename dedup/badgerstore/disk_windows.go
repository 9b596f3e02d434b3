package badgerstore

import (
	"io/fs"

	"golang.org/x/sys/windows"
)

func diskFree(path string) int64 {
	var free uint64
	name, err := windows.UTF16PtrFromString(path)
	if err != nil || windows.GetDiskFreeSpaceEx(name, &free, nil, nil) != nil {
		return 0
	}
	return int64(free)
}

func allocated(info fs.FileInfo) int64 { return info.Size() }
