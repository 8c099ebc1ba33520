package daemon

import (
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
		newStoreCollector(d),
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
	daemon                             *daemon
	servers, jobs, storeFailing, ahead *prometheus.Desc
}

func newStoreCollector(d *daemon) storeCollector {
	gauge := func(name, help string, labels ...string) *prometheus.Desc {
		return prometheus.NewDesc(name, help, labels, nil)
	}
	return storeCollector{
		daemon:  d,
		servers: gauge("mcpsonde_servers", "Servers by their current state.", "state"),
		jobs:    gauge("mcpsonde_jobs", "Probes that are pending.", "status"),
		storeFailing: gauge("mcpsonde_store_failing",
			"1 while results have gone unstored for longer than a watch's interval."),
		ahead: gauge("mcpsonde_servers_ahead_of_clock", "Servers whose last probe is dated after the present."),
	}
}

func (c storeCollector) Describe(out chan<- *prometheus.Desc) {
	out <- c.servers
	out <- c.jobs
	out <- c.storeFailing
	out <- c.ahead
}

func (c storeCollector) Collect(out chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	e, done := c.daemon.acquireEngine()
	defer done()
	gauge := func(desc *prometheus.Desc, value int, labels ...string) {
		out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), labels...)
	}
	failing := 0
	if e.writeFailures.storeFailing() {
		failing = 1
	}
	gauge(c.storeFailing, failing)
	ahead, err := e.ahead(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(c.servers, err)
		return
	}
	fleet, err := e.service.Fleet(ctx, ledger.Filter{Sort: ledger.ByName, Limit: 1})
	if err != nil {
		out <- prometheus.NewInvalidMetric(c.servers, err)
		return
	}
	depth, err := e.service.QueueDepth(ctx)
	if err != nil {
		out <- prometheus.NewInvalidMetric(c.servers, err)
		return
	}
	gauge(c.ahead, ahead)
	for _, state := range []policies.State{policies.Pass, policies.Review, policies.Fail, policies.Insufficient} {
		gauge(c.servers, fleet.States.Of(state), string(state))
	}
	gauge(c.jobs, depth.Queued-depth.Retrying, "queued")
	gauge(c.jobs, depth.Retrying, "retrying")
	gauge(c.jobs, depth.Running, "running")
}
