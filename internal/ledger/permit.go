package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// InUseFor is how long a guard's question keeps a release fresh.
const InUseFor = 30 * 24 * time.Hour

// Permit answers a guard: with the newest allowed release that fits its question
// and the evidence for it, or else with why the newest that fits is not allowed.
func (l *Ledger) Permit(ctx context.Context, q permit.Question) (permit.Answer, error) {
	s, err := l.permitted(ctx, q)
	if err != nil {
		return permit.Answer{}, err
	}
	var evidence permit.Evidence
	if s.Allowed || s.Version == "" && s.Point != 0 && outOfReach(s.Reason) {
		err = l.read(ctx, q.Server, func(b *book) error {
			if !s.Allowed {
				if s, err = l.beforeOutage(ctx, b, s); err != nil || !s.Allowed {
					return err
				}
			}
			return b.gather(ctx, s, &evidence)
		})
	}
	a := permit.Answer{
		Server: q.Server, Version: s.Version, State: s.State, Allowed: s.Allowed,
		Unknown: s.Why.Code == WhyNotProbed, Code: s.Why.Code, Message: s.Why.Message,
	}
	if s.Allowed {
		if a.Evidence = &evidence; l.MaxAge != 0 {
			a.Until = s.ObservedAt.Add(l.MaxAge)
		}
	}
	return a, err
}

func (l *Ledger) permitted(ctx context.Context, q permit.Question) (Status, error) {
	var fitting []Status
	rows, err := l.releases(ctx, q.Server)
	if q.Version != "" && err == nil {
		rows, err = l.store.Standings(ctx, q.Server)
		slices.Reverse(rows)
	}
	for _, row := range rows {
		if q.Admits(row.Version, row.Integrity) {
			fitting = append(fitting, l.status(row))
		}
	}
	if err != nil || len(fitting) == 0 {
		// Only a denial can be known of a release that was never probed.
		row := unprobed(q.Server, q.Version)
		if err == nil {
			row.Denial, err = l.store.DenialOf(ctx, q.Server, q.Version, store.Target{})
		}
		return l.status(row), err
	}
	if q.Unguarded {
		return fitting[0], nil
	}
	// An image that is named by its digest may have several tags, and a denial of any holds.
	if i := slices.IndexFunc(fitting, func(s Status) bool { return s.Why.Code == WhyDenied }); i >= 0 && q.Version != "" {
		return fitting[i], nil
	}
	// One that has only gone stale is what a guard would use, once it is probed again.
	for _, wanted := range []func(Status) bool{
		func(s Status) bool { return s.Allowed }, func(s Status) bool { return s.Why.Code == WhyStale || staled(s) },
	} {
		if i := slices.IndexFunc(fitting, wanted); i >= 0 {
			return fitting[i], nil
		}
	}
	return fitting[0], nil
}

func staled(s Status) bool { return s.Reason != nil && s.Reason.Code == observation.Stale }

func outOfReach(why *observation.Failure) bool {
	return why != nil && (why.Code == observation.Unreachable || why.Code == observation.Timeout)
}

// beforeOutage returns the status that a remote would have but for the probes that
// could not reach it, if that is allowed. A guard sees the remote for itself.
func (l *Ledger) beforeOutage(ctx context.Context, b *book, now Status) (Status, error) {
	r, _, err := b.find(Ref{Server: now.Server})
	live := r.live()
	if err != nil || len(live) == 0 || now.State != policies.Insufficient {
		return now, err
	}
	var seen release
	for _, p := range r.points {
		if p.Complete {
			seen.points = append(seen.points, p)
		} else if p.Touched > live[len(live)-1].Touched && !outOfReach(p.Judgement.Reason) {
			return now, nil
		}
	}
	row, err := b.reader.Standing(ctx, now.Server, "")
	sighted, standings := *b, []store.Standing{seen.standing()}
	sighted.releases = []release{seen}
	sighted.carryApprovals(standings)
	standings[0].Doubted = row.Doubted
	row.Standing = standings[0]
	if was := l.status(row); was.Allowed && err == nil {
		was.Why.Message += " The daemon cannot reach it now, so this rests on the last probe that could."
		return was, nil
	}
	return now, err
}

// gather collects a release's latest evidence from each way that it was probed.
func (b *book) gather(ctx context.Context, allowed Status, into *permit.Evidence) error {
	r, _, err := b.find(Ref{Server: b.server.ID, Version: allowed.Version})
	if err != nil {
		return err
	}
	for _, p := range slices.Backward(r.live()) {
		// A probe that came since the status was read may have found worse.
		later := p.Seq != allowed.Point && p.LastSeen.After(*allowed.ObservedAt)
		if state := p.Judgement.State; state == policies.Fail || later && state != policies.Pass {
			return refuse(Outdated, "%s has just been probed again, so ask again", b.server.ID)
		}
		o, err := b.observation(ctx, p)
		if err != nil {
			return err
		}
		into.Add(o)
	}
	for _, d := range b.decisions {
		if d.OfDefinition() && d.Revoked == nil {
			into.Approved = append(into.Approved, d.Subject)
		}
	}
	return nil
}

// NoteUse records that a guard asked about a release, if anything is known of it.
// It writes at most once a day for each.
func (l *Ledger) NoteUse(ctx context.Context, a permit.Answer) error {
	if a.Unknown || a.Code == WhyDenied {
		return nil
	}
	last, err := l.store.Use(ctx, a.Server, a.Version)
	if err == nil && l.Now().Sub(last.AskedAt).Abs() < 24*time.Hour || err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return l.store.Update(ctx, func(tx *store.Tx) error { return tx.NoteUse(ctx, a.Server, a.Version, l.Now()) })
}

// AgingInUse returns the releases that guards have asked about of late, whose last
// probe is older than age.
func (l *Ledger) AgingInUse(ctx context.Context, age time.Duration) ([]store.Use, error) {
	uses, err := l.store.UsesSince(ctx, l.Now().Add(-InUseFor))
	// A probe that came to nothing is not tried again at once.
	patience := min(age, time.Hour)
	if l.MaxAge > 0 {
		patience = min(patience, l.MaxAge/2)
	}
	return slices.DeleteFunc(uses, func(u store.Use) bool {
		row, err := l.store.Standing(ctx, u.Server, u.Version)
		return err != nil || row.Denial != 0 || !l.due(row, age) || l.Now().Sub(u.QueuedAt).Abs() < patience
	}), err
}
