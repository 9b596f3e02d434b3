package monitor

import "github.com/prometheus/client_golang/prometheus"

// MetricPrefix starts the name of every metric.
const MetricPrefix = "caddy_bonafide_"

// Metrics are the counters and histograms. Every label value comes from the
// config or from a fixed list, and none from a request.
type Metrics struct {
	requests, attempts, secretMatches *prometheus.CounterVec
	requestSeconds, attemptSeconds    *prometheus.HistogramVec
}

func newMetrics() *Metrics {
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: MetricPrefix + name, Help: help}, labels)
	}
	histogram := func(name, help string, labels ...string) *prometheus.HistogramVec {
		buckets := []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30}
		return prometheus.NewHistogramVec(prometheus.HistogramOpts{Name: MetricPrefix + name, Help: help, Buckets: buckets}, labels)
	}
	return &Metrics{
		requests:       counter("requests_total", "Requests from senders, by outcome.", "endpoint", "outcome"),
		attempts:       counter("attempts_total", "Attempts to deliver to an app, by result.", "endpoint", "destination", "result"),
		secretMatches:  counter("secret_matches_total", "Deliveries that verified under each secret.", "endpoint", "fingerprint"),
		requestSeconds: histogram("request_duration_seconds", "Time to answer a sender.", "endpoint"),
		attemptSeconds: histogram("attempt_duration_seconds", "Time that an app took to answer.", "endpoint", "destination"),
	}
}

// Expect starts an endpoint's counters at zero, so that the first of each
// outcome shows as an increase.
func (m *Metrics) Expect(endpoint string) {
	for _, outcome := range []Outcome{
		Accepted, Delivered, Failed, Ignored, Duplicate, InFlight, Challenge,
		Malformed, Stale, BadSignature, WrongMethod, TooLarge, WrongMode, SideDoor, Unavailable,
	} {
		m.requests.WithLabelValues(endpoint, string(outcome))
	}
}

// Collectors returns what a registry needs.
func (m *Metrics) Collectors() []prometheus.Collector {
	return []prometheus.Collector{m.requests, m.attempts, m.secretMatches, m.requestSeconds, m.attemptSeconds}
}
