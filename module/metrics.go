package module

import (
	"sync/atomic"

	"github.com/caddyserver/caddy/v2"
	"github.com/prometheus/client_golang/prometheus"
)

// lastRegistry is the newest registry that has [activeMetrics].
var lastRegistry atomic.Pointer[prometheus.Registry]

// registerMetrics adds the gateway's metrics to a load's registry, once. The
// admin endpoint keeps that registry even if the load fails before our app is reached.
func registerMetrics(load caddy.Context) error {
	registry := load.GetMetricsRegistry()
	if lastRegistry.Swap(registry) == registry {
		return nil
	}
	return registry.Register(activeMetrics{})
}

// activeMetrics are those of whichever gateway is in force at the scrape.
type activeMetrics struct{}

// Describe sends nothing, which is how a collector says that its metrics vary.
func (activeMetrics) Describe(chan<- *prometheus.Desc) {}

func (activeMetrics) Collect(out chan<- prometheus.Metric) {
	app := activeApp()
	if app == nil {
		return
	}
	for _, collector := range app.gateway.Collectors() {
		collector.Collect(out)
	}
}
