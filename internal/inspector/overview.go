package inspector

import (
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// chartHeight is in the units of the chart's viewBox, where a bar's slot is 10 wide.
const chartHeight = 100

type chart struct {
	Day   bool // a day by half hours, rather than an hour by minutes
	Total *monitor.Bucket
	Peak  int
	Width int
	Bars  []bar
}

type bar struct {
	*monitor.Bucket
	X        int
	Segments []segment
}

type segment struct {
	Kind      string
	Y, Height float64
}

func newChart(traffic *monitor.Traffic, day bool, now time.Time) chart {
	step, bars := time.Minute, 60
	if day {
		step, bars = 30*time.Minute, 48
	}
	end := now.Truncate(step).Add(step)
	start := end.Add(-time.Duration(bars) * step)
	c := chart{Day: day, Total: traffic.Sum(start, end), Width: 10 * bars}
	for i := range bars {
		b := traffic.Sum(start.Add(time.Duration(i)*step), start.Add(time.Duration(i+1)*step))
		c.Bars, c.Peak = append(c.Bars, bar{Bucket: b, X: 10*i + 1}), max(c.Peak, b.Accepted+b.Duplicate+b.Refused+b.Failed)
	}
	for i, b := range c.Bars {
		y := float64(chartHeight)
		for k, count := range []int{b.Accepted, b.Duplicate, b.Refused, b.Failed} {
			if count > 0 {
				// One failure among thousands must still show.
				height := max(1, float64(count)/float64(c.Peak)*(chartHeight-3))
				y -= height
				c.Bars[i].Segments = append(c.Bars[i].Segments, segment{[]string{"accepted", "duplicate", "refused", "failed"}[k], y, height})
			}
		}
	}
	return c
}

func (v *visit) overview() error {
	status := v.Gateway.Status(v.r.Context())
	return show(v, "Overview", struct {
		*gateway.Status
		Chart chart
	}{status, newChart(v.Gateway.Monitor.Traffic(), v.r.Form.Get("range") == "day", time.Now())})
}

func (v *visit) refusals() error { return show(v, "Refusals", v.Gateway.Monitor.Refusals()) }
