package health

import (
	"context"
	"slices"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/monitor"
)

func gauge(name, help string, labels ...string) *prometheus.Desc {
	return prometheus.NewDesc(monitor.MetricPrefix+name, help, labels, nil)
}

var (
	problemGauge  = gauge("problem", "Problems that hold now. Absent if there is none.", "kind", "endpoint", "destination")
	backlogGauge  = gauge("backlog", "Deliveries that wait.", "endpoint", "destination")
	oldestGauge   = gauge("oldest_waiting_seconds", "Age of the oldest delivery that waits.", "endpoint", "destination")
	failedGauge   = gauge("failed", "Deliveries that were given up on and are kept.", "endpoint", "destination")
	upGauge       = gauge("destination_up", "0 while the destination is down, failing or removed.", "endpoint", "destination")
	pausedGauge   = gauge("destination_paused", "1 while the destination is paused.", "endpoint", "destination")
	rotationGauge = gauge("rotation_detected", "1 while the sender signs with a secret that is missing here.", "endpoint")
	storeUpGauge  = gauge("store_up", "1 while new events can be stored.")
	damagedGauge  = gauge("store_damaged", "1 if stored data was found lost or corrupt.")
	sizeGauge     = gauge("store_size_bytes", "Space that the store takes.")
	freeGauge     = gauge("disk_free_bytes", "Free space on the store's disk.")
	reserveGauge  = gauge("disk_reserve_bytes", "Free space below which webhooks get 503.")
)

// Gauges is a [prometheus.Collector] that reads the status at each scrape.
type Gauges struct{ Gateway Gateway }

// Describe implements [prometheus.Collector].
func (Gauges) Describe(out chan<- *prometheus.Desc) {
	for _, desc := range []*prometheus.Desc{
		problemGauge, backlogGauge, oldestGauge, failedGauge, upGauge, pausedGauge, rotationGauge, storeUpGauge, damagedGauge, sizeGauge, freeGauge, reserveGauge,
	} {
		out <- desc
	}
}

// Collect implements [prometheus.Collector].
func (g Gauges) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), statusWait)
	defer cancel()
	source := g.Gateway.Source(ctx)
	if source == nil {
		return
	}
	status := source.Status(ctx)
	set := func(desc *prometheus.Desc, value float64, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, value, labels...)
	}
	flag := map[bool]float64{true: 1}
	set(storeUpGauge, flag[status.Store.Error == ""])
	problems := map[[3]string]float64{}
	for _, p := range status.Problems {
		problems[[3]string{string(p.Kind), p.Endpoint, p.Destination}]++
	}
	for labels, count := range problems {
		set(problemGauge, count, labels[:]...)
	}
	for _, endpoint := range status.Endpoints {
		set(rotationGauge, flag[!endpoint.RotationDeadline.IsZero()], endpoint.Name)
	}
	if status.Store.Unknown {
		return // a zero would say that all is well
	}
	set(damagedGauge, flag[status.Store.Damaged])
	set(sizeGauge, float64(status.Store.SizeBytes))
	if status.Store.ReserveBytes > 0 {
		set(freeGauge, float64(status.Store.FreeBytes))
		set(reserveGauge, float64(status.Store.ReserveBytes))
	}
	for _, endpoint := range status.Endpoints {
		for _, d := range endpoint.Destinations {
			var age time.Duration
			if !d.OldestWaiting.IsZero() {
				age = time.Since(d.OldestWaiting)
			}
			set(backlogGauge, float64(d.Pending), endpoint.Name, d.Name)
			set(oldestGauge, age.Seconds(), endpoint.Name, d.Name)
			set(failedGauge, float64(d.Failed), endpoint.Name, d.Name)
			set(upGauge, flag[!slices.Contains([]string{"down", "failing", "removed"}, d.Condition)], endpoint.Name, d.Name)
			set(pausedGauge, flag[d.Paused], endpoint.Name, d.Name)
		}
	}
}
