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
	Total gateway.Period
	// Partial is true if the store is away, so that what it accepted is unknown.
	Partial bool
	Peak    int
	Width   int
	Bars    []bar
}

type bar struct {
	gateway.Period
	X        int
	Segments []segment
}

type segment struct {
	Kind      string
	Y, Height float64
}

func (v *visit) chart(day bool) chart {
	step, bars := time.Minute, 60
	if day {
		step, bars = 30*time.Minute, 48
	}
	periods, err := v.Gateway.Traffic(v.r.Context(), step, bars)
	c := chart{Day: day, Total: gateway.Period{Bucket: new(monitor.Bucket)}, Partial: err != nil, Width: 10 * bars}
	for i, p := range periods {
		c.Bars = append(c.Bars, bar{Period: p, X: 10*i + 1})
		c.Peak = max(c.Peak, p.Accepted+p.Duplicate+p.Refused+p.Failed)
		c.Total.Accepted += p.Accepted
		c.Total.Duplicate += p.Duplicate
		c.Total.Refused += p.Refused
		c.Total.Failed += p.Failed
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
	}{status, v.chart(v.r.Form.Get("range") == "day")})
}

func (v *visit) refusals() error {
	return show(v, "Refusals", v.Gateway.Status(v.r.Context()).Refusals)
}
