package inspector

import (
	"net/url"
	"slices"
	"time"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/gateway"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

// chartHeight is in the units of the chart's viewBox, where a bar's slot is 10 wide.
const chartHeight = 100

// chartRange is a stretch of time that the chart can show.
type chartRange struct {
	Name string
	// Unit is a bar in words, and Far and Middle label the axis.
	Unit, Far, Middle string

	step time.Duration
	bars int
}

var chartRanges = []chartRange{
	{"hour", "a minute", "60 min", "30 min", monitor.HourStep, 60},
	{"day", "a half hour", "24 h", "12 h", monitor.DayStep, 48},
	{"week", "in 3 hours", "7 days", "3½ days", monitor.WeekStep, 56},
}

type chart struct {
	Range  chartRange
	Ranges []chartRange
	Total  gateway.Period
	// Link lists the events that were accepted. It does not change with time, or it would lose the focus.
	Link string
	// Partial is true if the store is away, so that what it accepted is unknown.
	Partial bool
	Peak    int
	Width   int
	Bars    []bar
}

type bar struct {
	gateway.Period
	Link     string
	X        int
	Segments []segment
}

type segment struct {
	Kind      string
	Y, Height float64
}

func (v *visit) chart(name string) *chart {
	chosen := chartRanges[max(0, slices.IndexFunc(chartRanges, func(r chartRange) bool { return r.Name == name }))]
	periods, err := v.Gateway.Traffic(v.r.Context(), chosen.step, chosen.bars)
	c := &chart{Range: chosen, Ranges: chartRanges, Total: gateway.Period{Bucket: new(monitor.Bucket)}, Partial: err != nil, Width: 10 * chosen.bars}
	c.Link = "events?" + url.Values{"since": {human.Duration(time.Duration(chosen.bars) * chosen.step)}}.Encode()
	for _, p := range periods {
		c.Peak = max(c.Peak, p.Accepted+p.Duplicate+p.Refused+p.Failed)
		c.Total.Accepted += p.Accepted
		c.Total.Duplicate += p.Duplicate
		c.Total.Refused += p.Refused
		c.Total.Failed += p.Failed
	}
	for i, p := range periods {
		start := p.Start.Time()
		during := url.Values{"since": {start.Format(time.RFC3339)}, "until": {start.Add(chosen.step).Format(time.RFC3339)}}
		c.Bars = append(c.Bars, bar{Period: p, Link: "events?" + during.Encode(), X: 10*i + 1, Segments: stack(p, c.Peak)})
	}
	return c
}

func stack(p gateway.Period, peak int) (segments []segment) {
	kinds := []string{"accepted", "duplicate", "refused", "failed"}
	y := float64(chartHeight)
	for i, count := range []int{p.Accepted, p.Duplicate, p.Refused, p.Failed} {
		if count > 0 {
			// One failure among thousands must still show.
			height := max(1, float64(count)/float64(peak)*(chartHeight-3))
			y -= height
			segments = append(segments, segment{kinds[i], y, height})
		}
	}
	return segments
}
