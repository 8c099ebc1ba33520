package daemon

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
)

const maxPolls = 16

// pollers holds the watches being polled, so that a slow registry holds up no other.
type pollers struct {
	mu   sync.Mutex
	busy map[string]bool
}

func (p *pollers) begin(id string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.busy[id] || len(p.busy) == maxPolls {
		return false
	}
	if p.busy == nil {
		p.busy = map[string]bool{}
	}
	p.busy[id] = true
	return true
}

func (p *pollers) end(id string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.busy, id)
}

// pollDue starts a poll of each watch that is due. The polls outlast the round, and end with engineCtx.
func (e *engine) pollDue(ctx, engineCtx context.Context) error {
	due, err := e.store.DueWatches(ctx, time.Now(), 2*maxPolls)
	for _, w := range due {
		if !e.polls.begin(w.ID) {
			continue
		}
		e.loops.Go(func() {
			ctx, cancel := context.WithTimeout(engineCtx, roundTimeout)
			defer cancel()
			err := e.poll(ctx, w)
			e.writeFailures.note("poll "+w.ID, w.Every, err)
			if err != nil && engineCtx.Err() == nil {
				e.log.WithError(err).WithField("target", w.Order.Target).Error("could not store a poll")
				// The watch is still due, and its registry must not be hammered.
				select {
				case <-ctx.Done():
				case <-time.After(min(10*w.Every, time.Minute)):
				}
			}
			e.polls.end(w.ID)
			e.newWatches.signal()
		})
	}
	return err
}

// poll stores what a watch has learnt together with the jobs that follow from
// it, so that no release is skipped or queued twice.
func (e *engine) poll(ctx context.Context, w store.Watch) error {
	askCtx, cancel := context.WithTimeout(ctx, roundTimeout/2)
	jobs, err := e.jobsFor(askCtx, &w)
	cancel()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if errors.Is(err, store.ErrWriting) {
		return err
	}
	lastPolled, lastError, wait := w.PolledAt, w.Error, w.Every
	w.PolledAt, w.Error = time.Now(), ""
	if err != nil {
		w.Error = err.Error()
		// The extra eighth keeps the jitter from making the wait shorter than the registry asked for.
		wait = max(min(w.Every, time.Minute), retryAfter(err)+retryAfter(err)/8)
		if w.Error != lastError {
			e.log.WithError(err).WithField("target", w.Order.Target).Warn("could not poll")
		}
	}
	w.DueAt = w.PolledAt.Add(jittered(wait))
	err = e.update(ctx, func(tx *store.Tx) error {
		if err := tx.PutPoll(ctx, &w, lastPolled); err != nil {
			return err
		}
		return tx.AddJobs(ctx, jobs, w.PolledAt)
	})
	if errors.Is(err, store.ErrNotFound) {
		return nil
	}
	if len(jobs) > 0 {
		e.wakeDispatcher()
	}
	return err
}

// jobsFor asks what is new, and notes the answer in w.
func (e *engine) jobsFor(ctx context.Context, w *store.Watch) ([]store.Job, error) {
	request, err := service.Resolve(w.Order)
	if err != nil {
		// A remote whose secret cannot be read cannot be probed, so it counts as one that is down.
		if err := e.service.CouldNotProbe(ctx, trust.Ref{Server: w.Server}, visible.Cut(err.Error(), 300)); err != nil {
			return nil, err
		}
		return nil, err
	}
	target := request.Target
	job := store.Job{
		Server: w.Server,
		Remote: target.Kind() == prober.KindRemote,
		Origin: store.FromWatch,
		Watch:  w.ID,
		Order:  w.Order,
	}
	if job.Remote || target.Local() {
		return []store.Job{job}, nil
	}
	asked := time.Now()
	releases, err := e.service.Prober.ReleasesFor(ctx, request)
	if err != nil && !errors.Is(err, prober.ErrNotFound) {
		return nil, err // an outage of the registry is not a removal
	}
	missing, lastKnown := err, target.Version()
	if w.Known != nil {
		lastKnown = cmp.Or(w.Known.Version(), lastKnown)
	}
	offer := offerOf(lastKnown, releases, missing, asked)
	offer.Bare = target.Version() == ""
	if offer.Names, err = e.followEntry(ctx, w.Server, offer.Version, releases.Named); err != nil {
		return nil, err
	}
	need, err := e.service.Offered(ctx, w.Server, offer)
	e.wakeDispatcher()
	if err != nil {
		return nil, err
	}
	if missing != nil {
		return nil, missing
	}
	var jobs []store.Job
	add := func(version string, refresh bool) {
		job.Order.Target, job.Order.Refresh = target.WithVersion(version).String(), refresh
		jobs = append(jobs, job)
	}
	fresh, known := newReleases(w.Known, releases, target.Version() != "")
	for _, version := range fresh {
		add(version, version == releases.Latest && need == trust.FreshProbe)
	}
	now := time.Now()
	switch {
	case slices.Contains(fresh, releases.Latest):
		w.RefreshedAt = now
	case need != trust.NoProbe, releases.Named[releases.Latest].Kind() == prober.KindRemote:
		// It is asked for until it has been seen. A job that is pending is not doubled.
		add(releases.Latest, need == trust.FreshProbe)
	case now.Sub(w.RefreshedAt).Abs() >= time.Duration(e.config.Refresh):
		w.RefreshedAt = now
		add(releases.Latest, true)
	}
	w.Known = &known
	if target.Version() != "" {
		return jobs, nil // no other release concerns this watch
	}
	// People go on using the last good release while a later one waits.
	again, err := e.service.ToProbeAgain(ctx, w.Server, time.Duration(e.config.Refresh))
	for _, version := range again {
		_, offered := releases.Offered[version]
		if version != releases.Latest && (offered || releases.Offered == nil) {
			add(version, true)
		}
	}
	return jobs, err
}

// offerOf puts a registry's answer in the ledger's terms. missing is its word that it has
// nothing under the name, or nil, and lastKnown the release that the name stood for before.
func offerOf(lastKnown string, releases prober.Releases, missing error, at time.Time) trust.Offer {
	offer := trust.Offer{AskedAt: at, Version: releases.Latest, Digests: releases.Offered, Image: releases.Digest}
	offer.Tags = releases.Tags
	if missing != nil {
		offer.Version, offer.Gone = lastKnown, missing.Error()
	}
	return offer
}

// newReleases returns the versions to probe, oldest first, and what is known
// once they are. A first poll, or one of a pinned version or tag, only follows
// what the target resolves to.
func newReleases(before *store.Known, now prober.Releases, pinned bool) ([]string, store.Known) {
	// An image's tag is new again whenever it moves.
	known := store.Known{Latest: strings.TrimSuffix(now.Latest+"@"+now.Digest, "@")}
	seen := map[string]bool{}
	if before != nil {
		// What a lagging mirror leaves out stays known.
		known.Versions = slices.Clone(before.Versions)
		for _, version := range before.Versions {
			seen[version] = true
		}
	}
	var fresh []string
	for _, r := range now.All {
		if !seen[r.Version] && !pinned {
			known.Versions = append(known.Versions, r.Version)
			if before != nil {
				fresh = append(fresh, r.Version)
			}
		}
	}
	if (before == nil || before.Latest != known.Latest) && !slices.Contains(fresh, now.Latest) {
		fresh = append(fresh, now.Latest)
	}
	return fresh, known
}
