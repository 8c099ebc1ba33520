package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// The address of a registry's proxy within an install's sandbox.
const (
	ProxyPort = 4873
	ProxyURL  = "http://127.0.0.1:4873"
)

// Relay keeps the accounts of an install's proxy. It remembers the registry's
// own failures, so that they are not held against the package.
type Relay struct {
	// Registry is what errors call it, such as "the npm registry".
	Registry string
	Limits   archive.Limits

	mu              sync.Mutex
	outage, refusal error
	downloaded      int64
	// waited is the time during which the installer was waiting for the registry.
	waited   time.Duration
	inFlight int
	since    time.Time
}

// Pass answers a request about a package with fetch, or with its failure.
func (p *Relay) Pass(w http.ResponseWriter, r *http.Request, name string, fetch func() error) {
	p.busy(1)
	defer p.busy(-1)
	err := fetch()
	if err == nil || r.Context().Err() != nil {
		return
	}
	err = fmt.Errorf("fetching %s from %s: %w", name, p.Registry, err)
	p.mu.Lock()
	defer p.mu.Unlock()
	status := http.StatusBadGateway
	switch {
	case errors.Is(err, outbound.ErrNotFound):
		status = http.StatusNotFound
	case errors.Is(err, outbound.ErrDenied):
		status, p.refusal = http.StatusForbidden, cmp.Or(p.refusal, err)
	default:
		p.outage = cmp.Or(p.outage, err)
	}
	w.WriteHeader(status)
}

// Spend counts downloaded bytes, and returns how many more are allowed.
func (p *Relay) Spend(bytes int64) (room int64, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.downloaded += bytes
	return p.Limits.Bytes - p.downloaded, p.Limits.Check(0, p.downloaded)
}

func (p *Relay) busy(change int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.inFlight > 0 {
		p.waited += time.Since(p.since)
	}
	p.inFlight, p.since = p.inFlight+change, time.Now()
}

// blame returns the registry's failure, if the install suffered from one. An
// outage counts even after a success, as npm drops optional packages silently.
func (p *Relay) blame(failed, timedOut bool, took time.Duration) error {
	p.busy(0)
	p.mu.Lock()
	defer p.mu.Unlock()
	switch {
	case p.outage != nil:
		return p.outage
	case timedOut && p.waited > took/2:
		return fmt.Errorf(
			"%s is too slow: the install spent %s waiting for it",
			p.Registry,
			p.waited.Round(100*time.Millisecond),
		)
	case failed:
		return p.refusal
	}
	return nil
}

// Run is how a step of an install ended.
type Run struct {
	sandbox.Result
	// Output is the end of its stdout and stderr.
	Output string
}

// Run runs a step of an install to its end, or until its first mount outgrows
// the limits. The error is for a step that was cut short or let down by the
// registry behind relay, which may be nil. Any other exit is for the caller to judge.
func (h Host) Run(ctx context.Context, c sandbox.Config, relay *Relay) (Run, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	began := time.Now()
	c.Limits = h.installerLimits()
	process, err := h.Start(ctx, c)
	if err != nil {
		return Run{}, err
	}
	defer process.Close()
	process.Stdin.Close()
	var output Tail
	var readers sync.WaitGroup
	for _, stream := range []io.Reader{process.Stdout, process.Stderr} {
		readers.Go(func() { _, _ = io.Copy(&output, stream) })
	}
	if len(c.Mounts) > 0 {
		h.watchGrowth(process, c.Mounts[0].Source, cancel)
	}
	run := Run{Result: process.Wait()}
	readers.Wait()
	run.Output = output.String()
	if relay != nil {
		timedOut := errors.Is(context.Cause(ctx), context.DeadlineExceeded)
		if err := relay.blame(run.ExitCode != 0, timedOut, time.Since(began)); err != nil {
			return run, err
		}
	}
	return run, h.cutShort(run, context.Cause(ctx))
}

// installerLimits leaves an installer room of its own, as the limits on a server are not meant for it.
func (h Host) installerLimits() sandbox.Limits {
	return sandbox.Limits{Memory: max(h.Limits.Memory, 2<<30), Processes: max(h.Limits.Processes, 256)}
}

func (h Host) watchGrowth(process *sandbox.Process, dir string, stop context.CancelCauseFunc) {
	for {
		select {
		case <-process.Done():
			return
		case <-time.After(3 * time.Second):
			size, _ := cache.Measure(dir) // files come and go as it counts
			// uv shows each file twice until it is done. [Host.Keep] holds the finished tree to the exact limits.
			if err := h.Unpacked.Check(size.Files/2, size.Bytes/2); err != nil {
				stop(err)
			}
			h.Cache.MakeRoom()
		}
	}
}

func (h Host) cutShort(run Run, stopped error) error {
	var failure *fault.Error
	switch {
	case run.ExitCode == 0:
		return nil
	case errors.Is(stopped, context.DeadlineExceeded):
		failure = fault.Limit("install_timeout", "the install took more than %s", h.InstallTimeout)
	case stopped != nil || run.Limit == "":
		return stopped
	default:
		failure = LimitFailure(run.Limit, "the install")
	}
	failure.Stderr = run.Output
	return failure
}
