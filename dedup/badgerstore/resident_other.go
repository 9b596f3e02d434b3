//go:build !linux

package badgerstore

import "github.com/dgraph-io/badger/v4"

func unmapPages(string, func() []badger.TableInfo) {}
