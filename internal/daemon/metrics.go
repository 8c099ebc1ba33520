package daemon

import (
	"cmp"
	"context"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/policies"
)

type metrics struct {
	registry         *prometheus.Registry
	probes, webhooks *prometheus.CounterVec
	faults, setAside prometheus.Counter
	seconds          prometheus.Histogram
}

func newMetrics(d *daemon) *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		storeCollector{
			daemon:  d,
			servers: prometheus.NewDesc("mcpsonde_servers", "Servers by their current state.", []string{"state"}, nil),
			jobs:    prometheus.NewDesc("mcpsonde_jobs", "Probes that are pending.", []string{"status"}, nil),
			blind: prometheus.NewDesc(
				"mcpsonde_store_failing",
				"1 while results have gone unstored for longer than a watch's interval.",
				nil,
				nil,
			),
			ahead: prometheus.NewDesc(
				"mcpsonde_servers_ahead_of_clock",
				"Servers whose last probe is dated after the present.",
				nil,
				nil,
			),
		},
	)
	with := promauto.With(registry)
	return &metrics{
		registry: registry,
		probes: with.NewCounterVec(
			prometheus.CounterOpts{Name: "mcpsonde_probes_total", Help: "Probes stored by this process, by state."},
			[]string{"state"},
		),
		webhooks: with.NewCounterVec(
			prometheus.CounterOpts{Name: "mcpsonde_webhooks_total", Help: "Attempts to deliver a webhook."},
			[]string{"result"},
		),
		faults: with.NewCounter(
			prometheus.CounterOpts{
				Name: "mcpsonde_probe_faults_total",
				Help: "Probes that failed by the fault of this host or a registry.",
			},
		),
		setAside: with.NewCounter(
			prometheus.CounterOpts{Name: "mcpsonde_probes_set_aside_total", Help: "Probes that killed a process of their own."},
		),
		seconds: with.NewHistogram(prometheus.HistogramOpts{
			Name:    "mcpsonde_probe_duration_seconds",
			Help:    "Time to probe, judge and store.",
			Buckets: prometheus.ExponentialBuckets(0.05, 2, 14),
		}),
	}
}

func (m *metrics) probed(state policies.State, took time.Duration) {
	m.probes.WithLabelValues(string(state)).Inc()
	m.seconds.Observe(took.Seconds())
}

func (m *metrics) delivered(err error) {
	result := "delivered"
	if err != nil {
		result = "failed"
	}
	m.webhooks.WithLabelValues(result).Inc()
}

// storeCollector counts what is in the store.
type storeCollector struct {
	daemon                      *daemon
	servers, jobs, blind, ahead *prometheus.Desc
}

func (c storeCollector) Describe(out chan<- *prometheus.Desc) {
	out <- c.servers
	out <- c.jobs
	out <- c.blind
	out <- c.ahead
}

func (c storeCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	e, done := c.daemon.borrow()
	defer done()
	s, blind := e.service, 0.0
	if e.losses.blind() {
		blind = 1
	}
	out <- prometheus.MustNewConstMetric(c.blind, prometheus.GaugeValue, blind)
	ahead, aheadErr := e.ahead(ctx)
	fleet, fleetErr := s.Fleet(ctx, ledger.Filter{Sort: ledger.ByName, Limit: 1})
	depth, depthErr := s.QueueDepth(ctx)
	if err := cmp.Or(aheadErr, fleetErr, depthErr); err != nil {
		out <- prometheus.NewInvalidMetric(c.servers, err)
		return
	}
	out <- prometheus.MustNewConstMetric(c.ahead, prometheus.GaugeValue, float64(ahead))
	for _, state := range []policies.State{policies.Pass, policies.Review, policies.Fail, policies.Insufficient} {
		out <- prometheus.MustNewConstMetric(c.servers, prometheus.GaugeValue, float64(fleet.States.Of(state)), string(state))
	}
	for status, n := range map[string]int{"queued": depth.Queued - depth.Retrying, "retrying": depth.Retrying, "running": depth.Running} {
		out <- prometheus.MustNewConstMetric(c.jobs, prometheus.GaugeValue, float64(n), status)
	}
}
