package ledger

import (
	"cmp"
	"context"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// WatchStatus is a watch with the answer on the release that it follows.
type WatchStatus struct {
	store.Watch
	Status Status `json:"-"`
	// Problem says why the watch is failing, and what to do. It is nil if the watch works.
	Problem *observation.Failure `json:"problem,omitempty"`
}

// The codes of a watch's own problems. The others are a probe's.
const (
	PollFailed  observation.FailureCode = "poll_failed"
	ProbeFailed observation.FailureCode = "probe_failed"
)

// Watches returns the watches whose ID is above after, all of them if limit is 0.
func (l *Ledger) Watches(ctx context.Context, after string, limit int) ([]WatchStatus, error) {
	watches, err := l.store.Watches(ctx, after, limit)
	if err != nil {
		return nil, err
	}
	return l.WatchStatuses(ctx, watches)
}

// SearchWatches returns a page of the watches whose server's id holds a text.
func (l *Ledger) SearchWatches(ctx context.Context, text string, offset, limit int) ([]WatchStatus, error) {
	watches, err := l.store.SearchWatches(ctx, text, offset, limit)
	if release := releaseIn(text); err == nil && len(watches) == 0 && release.Server != text {
		watches, err = l.store.SearchWatches(ctx, release.Server, offset, limit)
	}
	if err != nil {
		return nil, err
	}
	return l.WatchStatuses(ctx, watches)
}

// WatchStatuses says how each of some watches stands. One whose polls work gets the error of any
// probe that it is retrying.
func (l *Ledger) WatchStatuses(ctx context.Context, watches []store.Watch) ([]WatchStatus, error) {
	retrying, err := l.store.Retrying(ctx)
	if err != nil {
		return nil, err
	}
	faults := map[string]string{}
	for _, job := range retrying {
		faults[job.Watch] = "could not probe " + job.Order.Target + ": " + job.Error
	}
	statuses := make([]WatchStatus, len(watches))
	for i, w := range watches {
		status, err := l.Status(ctx, w.Server, pinnedVersion(w))
		if err != nil {
			return nil, err
		}
		statuses[i] = WatchStatus{Watch: w, Status: status, Problem: problemOf(w, faults[w.ID], status)}
		statuses[i].Error = cmp.Or(w.Error, faults[w.ID])
	}
	return statuses, nil
}

// pinnedVersion returns what a watch at a version or tag last resolved to, and "" for any other.
func pinnedVersion(w store.Watch) string {
	// Parsing a path would look for it on this host.
	if strings.HasPrefix(w.Server, "local:") || !strings.HasPrefix(w.Order.Target, w.Server) {
		return ""
	}
	target, err := prober.ParseTarget(w.Order.Target)
	if err != nil || target.Version() == "" {
		return ""
	}
	if w.Known != nil {
		return w.Known.Version()
	}
	return target.Version()
}

// problemOf returns the nearest cause of a watch's failing. retrying is the error of a
// probe that will be tried again, or "".
func problemOf(w store.Watch, retrying string, s Status) *observation.Failure {
	last := w.CurrentProbe()
	switch {
	case w.Error != "":
		return &observation.Failure{
			Code: PollFailed, Message: w.Error,
			Hint: "Check the target's spelling, its secrets and its registry, or stop watching it.",
		}
	case retrying != "" || last.Fault != "":
		return &observation.Failure{
			Code: ProbeFailed, Message: cmp.Or(retrying, "could not probe it: "+last.Fault),
			Hint: "Mend that on the daemon's host, where `mcpsonde doctor` checks what probes need, or stop watching it.",
		}
	case last.Failure != nil:
		return withHint(*last.Failure)
	case s.State == policies.Insufficient && !awaitsProbe(s):
		return withHint(*s.Reason)
	default:
		return nil
	}
}

// awaitsProbe holds for a release that is unknown only because its probe has not had its turn.
// Whatever holds that up is a problem by itself.
func awaitsProbe(s Status) bool { return s.Why.Code == trust.WhyNotProbed }

func withHint(f observation.Failure) *observation.Failure {
	f.Hint = cmp.Or(f.Hint, "Watch it with what it needs to start, or stop watching it.")
	f.Stderr = ""
	return &f
}
