package cli

import (
	"context"
	"fmt"
	"io"
	"os"
)

// openInput opens a file, or stdin for "-", so that Ctrl-C ends a read that waits.
func openInput(ctx context.Context, name string) (io.ReadCloser, error) {
	if name != "-" {
		path, err := expandPath(name)
		if err != nil {
			return nil, err
		}
		return os.Open(path)
	}
	reader, writer := io.Pipe()
	context.AfterFunc(ctx, func() { writer.CloseWithError(ctx.Err()) })
	go func() {
		_, err := io.Copy(writer, os.Stdin)
		writer.CloseWithError(err)
	}()
	return reader, nil
}

// readInput reads all of a file or of stdin, up to limit bytes.
func readInput(ctx context.Context, name string, limit int64) ([]byte, error) {
	input, err := openInput(ctx, name)
	if err != nil {
		return nil, err
	}
	defer input.Close()
	data, err := io.ReadAll(io.LimitReader(input, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is over %d MiB", name, limit>>20)
	}
	return data, err
}
