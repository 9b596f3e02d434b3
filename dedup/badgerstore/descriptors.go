package badgerstore

import (
	"errors"
	"fmt"
	"os"
	"syscall"
)

var errDescriptors = fmt.Errorf("opening its index: %w; raise the limit (ulimit -n, or LimitNOFILE), and it resumes by itself", syscall.EMFILE)

// requireDescriptors fails unless some are free. Badger ends the process, with
// log.Fatal, if it has none left to list its tables with as it opens.
func requireDescriptors() error {
	for range 32 {
		file, err := os.Open(os.DevNull)
		if errors.Is(err, syscall.EMFILE) {
			return errDescriptors
		}
		if err == nil {
			defer file.Close()
		}
	}
	return nil
}
