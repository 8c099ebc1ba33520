package ledger

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// cause is why a server is being settled.
type cause struct {
	kind store.EventType
	// point and version are what was probed or decided on, if anything.
	point   int64
	version string
	// observation is the point's, where the caller has it at hand.
	observation *observation.Observation
	newEvidence bool
}

// settle judges whatever is out of date in a locked server's history, and
// stores its standings and events. The result is that of the cause's point,
// and is empty if that point did not need judging.
func (l *Ledger) settle(ctx context.Context, tx *store.Tx, server store.Server, why cause) (Recorded, error) {
	b, err := openBook(ctx, tx.Reader, server.ID)
	if err != nil {
		return Recorded{}, err
	}
	b.observations[why.point] = why.observation
	now := l.Now()
	waivers := b.waivers(now)

	var (
		result  Recorded
		subject *store.Point
	)
	for at := range b.walk() {
		if at.point.Judgement.Inputs == l.inputs(at, waivers) {
			continue
		}
		judged, err := l.judge(ctx, b, at, now)
		if err != nil {
			return Recorded{}, err
		}
		at.point.Judgement.Inputs = l.inputs(at, waivers)
		if err := tx.PutPoint(ctx, at.point); err != nil {
			return Recorded{}, err
		}
		if at.point.Seq == why.point {
			result.Judged, subject = judged, at.point
		}
	}
	if subject != nil {
		if err := b.complete(ctx, &result.Case, subject); err != nil {
			return Recorded{}, err
		}
	}

	changes, err := putStandings(ctx, tx, b, server.ID)
	if err != nil {
		return Recorded{}, err
	}
	result.Standing = changes.after[why.version]
	events := changes.events(b.timeline, server, why, now)
	result.News = len(events) > 0
	server.Version, server.Policy, server.LapsesAt = b.current().version, l.Policy.Digest(), firstEnd(waivers)
	if slices.ContainsFunc(events, func(e store.Event) bool { return e.Alert || e.Type == store.EventFirstSeen }) {
		server.ChangedAt = now
	}
	if err := tx.PutServer(ctx, &server); err != nil {
		return Recorded{}, err
	}
	for i := range events {
		if err := tx.AddEvent(ctx, &events[i]); err != nil {
			return Recorded{}, err
		}
	}
	return result, nil
}

func (l *Ledger) stepInputs(at position) string {
	if at.previous == nil {
		return ""
	}
	return fingerprint(l.Policy.Digest(), strconv.FormatInt(at.previous.Seq, 10), at.previous.Digest, at.point.Digest)
}

// inputs identifies all that a point's judgement depends on. Only the waivers
// of its own findings count, so that one waiver does not rejudge a whole history.
func (l *Ledger) inputs(at position, waivers []policies.Waiver) string {
	parts := []string{l.Policy.Digest(), l.stepInputs(at), at.openKey, strconv.FormatInt(at.point.Touched, 10), strconv.FormatBool(at.approved)}
	for _, w := range waivers {
		if slices.Contains(at.point.Judgement.Findings, w.Finding) {
			parts = append(parts, w.Finding)
		}
	}
	return fingerprint(parts...)
}

// judge updates a point's judgement in memory.
func (l *Ledger) judge(ctx context.Context, b *book, at position, now time.Time) (Judged, error) {
	c, err := b.caseFor(ctx, at, now)
	if err != nil {
		return Judged{}, err
	}
	j := &at.point.Judgement
	if inputs := l.stepInputs(at); inputs != j.StepInputs {
		*j = store.Judgement{StepInputs: inputs}
		if at.previous != nil {
			step := l.Policy.Compare(c.Previous, c.Observation)
			j.Previous, j.Verdict, j.Summary = at.previous.Seq, step.Verdict, step.Summary
		}
	}
	r := l.Policy.Judge(c)
	j.State, j.Reason, j.Score, j.Grade, j.Findings, j.Flags = r.State, r.Reason, r.Score, r.Grade, nil, nil
	for _, f := range r.Findings {
		j.Findings = append(j.Findings, f.ID)
		if f.Check == policies.VersionBehaviour && f.Severity.AtLeast(policies.Medium) {
			j.Flags = append(j.Flags, f.ID)
		}
	}
	return Judged{Point: at.point.Seq, Case: c, Report: r}, nil
}

func putStandings(ctx context.Context, tx *store.Tx, b *book, server string) (standingChanges, error) {
	changes := standingChanges{before: map[string]store.Standing{}, after: map[string]store.Standing{}}
	stored, err := tx.Standings(ctx, server)
	if err != nil {
		return changes, err
	}
	for _, s := range stored {
		changes.before[s.Version] = s
	}
	for _, r := range b.releases {
		s := b.standing(r)
		changes.after[r.version] = s
		if !reflect.DeepEqual(s, changes.before[r.version]) {
			if err := tx.PutStanding(ctx, &s); err != nil {
				return changes, err
			}
		}
	}
	return changes, nil
}

// firstEnd returns when the first of the waivers ends, or zero if none does.
func firstEnd(waivers []policies.Waiver) time.Time {
	var first time.Time
	for _, w := range waivers {
		if !w.Until.IsZero() && (first.IsZero() || w.Until.Before(first)) {
			first = w.Until
		}
	}
	return first
}

// Rejudge brings up to limit servers up to date with the policy and with
// waivers that have ended, and returns how many it did.
func (l *Ledger) Rejudge(ctx context.Context, limit int) (int, error) {
	ids, err := l.Store.Outdated(ctx, l.Policy.Digest(), l.Now(), limit)
	if err != nil {
		return 0, err
	}
	var failed []error
	for _, id := range ids {
		if err := l.rejudge(ctx, id); err != nil {
			failed = append(failed, err)
		}
	}
	return len(ids) - len(failed), errors.Join(failed...)
}

func (l *Ledger) rejudge(ctx context.Context, id string) error {
	return l.Store.Update(ctx, func(tx *store.Tx) error {
		server, err := tx.LockServer(ctx, id)
		if err != nil {
			return err
		}
		if _, err := upgradeDigests(ctx, tx, id); err != nil {
			return err
		}
		why := cause{kind: store.EventRegraded}
		if l.lapsed(server.LapsesAt) {
			why.kind = store.EventLapsed
		}
		_, err = l.settle(ctx, tx, server, why)
		return err
	})
}

func (l *Ledger) lapsed(end time.Time) bool { return !end.IsZero() && !l.Now().Before(end) }
