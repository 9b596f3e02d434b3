package badgerstore

import (
	"errors"
	"math"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/badgerstore/internal/seglog"
	"github.com/bonafide-webhooks/caddy-bonafide/dedup/storetest"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/rig"
)

// limitedDisk fails each write that would take a file past limit, and counts those.
type limitedDisk struct {
	seglog.OS
	cause          error
	limit, refused atomic.Int64
}

type limitedFile struct {
	seglog.File
	disk *limitedDisk
}

func (d *limitedDisk) Open(path string) (seglog.File, error) {
	file, err := d.OS.Open(path)
	return limitedFile{file, d}, err
}

func (f limitedFile) WriteAt(data []byte, offset int64) (int, error) {
	if offset+int64(len(data)) > f.disk.limit.Load() {
		f.disk.refused.Add(1)
		return 0, f.disk.cause
	}
	return f.File.WriteAt(data, offset)
}

func TestAFailingWriteRefusesUntilOneWouldWork(t *testing.T) {
	t.Parallel()
	disk := &limitedDisk{cause: syscall.EDQUOT}
	disk.limit.Store(40_000)
	o := optionsAt(t.TempDir())
	o.disk = disk
	f := fixtureWith(t, o)
	refusing := func() bool { return errors.Is(f.Health(t.Context()).Refusing, disk.cause) }
	f.Add(storetest.Arrival("before", ""))

	large := storetest.Arrival("large", "")
	large.Message.Body = make([]byte, 50_000)
	_, err := f.Accept(t.Context(), large, nil)
	f.Equal("the event is refused", errors.Is(err, disk.cause), true)
	f.Equal("refusing", refusing(), true)

	f.Answer(f.Take(1, false)[0], 204, 0)
	f.Equal("refusing after a small write that fits", refusing(), true)
	before := disk.refused.Load()
	storeOf(f).retryFailedWrite()
	f.Equal("a trial was made", disk.refused.Load() > before, true)
	f.Equal("refusing after it", refusing(), true)

	disk.limit.Store(math.MaxInt64)
	f.Equal("well again with no event", rig.Until(time.Minute, func() bool { return f.Health(t.Context()).Refusing == nil }), true)
	f.Equal("the sender's retry", f.Add(large), dedup.Scheduled)
	want := summaries(f)
	reopenWithoutIndex(f)
	f.Equal("events that differ", differences(summaries(f), want), "[]")
	f.Equal("damage", damage(f), "")
}
