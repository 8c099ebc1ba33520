package ledger

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

// InUseFor is how long a guard's question keeps a release fresh.
const InUseFor = 30 * 24 * time.Hour

// Permit answers a guard, and adds the evidence for a release that is allowed.
func (l *Ledger) Permit(ctx context.Context, q permit.Question) (reply permit.Answer, err error) {
	conditions, err := l.checkClock(ctx)
	if err != nil {
		return reply, err
	}
	// Whatever is out of date is judged once, and not at each question.
	if _, err := l.Status(ctx, q.Server, ""); err != nil {
		return reply, err
	}
	err = l.view(ctx, q.Server, func(h *trust.History, _ store.Reader) (err error) {
		a := h.Choose(q, conditions)
		reply = permit.Answer{
			Server: q.Server, Version: a.Version, State: a.State, Allowed: a.Allowed,
			Unknown: a.Why.Code == trust.WhyNotProbed, Code: a.Why.Code, Message: a.Why.Message,
		}
		if !a.Allowed {
			return nil
		}
		if l.MaxAge != 0 {
			reply.Until = a.ObservedAt.Add(l.MaxAge)
		}
		reply.At, reply.Tree, reply.DeniedTools = conditions.Now.UTC(), a.Tree, h.DeniedTools()
		reply.Evidence, err = h.Evidence(a.Version, a.Tree)
		return err
	})
	// After an error, a guard would use the last answer that allowed the server.
	if errors.Is(err, trust.ErrDamaged) {
		a := trust.Decide(damaged(q.Server, q.Version, err), conditions)
		return permit.Answer{
			Server:  q.Server,
			Version: q.Version,
			State:   a.State,
			Code:    a.Why.Code,
			Message: a.Reason.Message,
		}, nil
	}
	return reply, err
}

// KeptByGuards returns the answers on the earlier trees that guards stay on, of releases
// that are not allowed with their latest.
func (l *Ledger) KeptByGuards(ctx context.Context) ([]Status, error) {
	var heldBack []store.Cached
	err := l.eachStanding(ctx, "", true, func(row store.Cached, c trust.Conditions) {
		if row.MayFallBack(c) {
			heldBack = append(heldBack, row)
		}
	})
	var kept []Status
	for _, row := range heldBack {
		c := l.conditions(row.LastProbeAt)
		err = errors.Join(err, l.view(ctx, row.Server, func(h *trust.History, _ store.Reader) error {
			if earlier, stays := h.KeptTree(row.Standing, c); stays {
				kept = append(kept, Status{Answer: trust.Decide(earlier, c), Indirect: row.Indirect})
			}
			return nil
		}))
	}
	return kept, err
}

// Recheck tells a guard what now holds for a session that it is running.
func (l *Ledger) Recheck(ctx context.Context, session permit.Session) (permit.Update, error) {
	update := permit.Update{Server: session.Server}
	// Whatever is out of date is judged once, and not at each question.
	if _, err := l.Status(ctx, session.Server, ""); err != nil {
		return update, err
	}
	err := l.view(ctx, session.Server, func(h *trust.History, _ store.Reader) error {
		why, stop := h.MustStop(session, l.conditions(time.Time{}))
		update.Stop, update.Code, update.Message = stop, why.Code, why.Message
		update.DeniedTools, update.Approved = h.DeniedTools(), h.ApprovedDefinitions()
		return nil
	})
	return update, err
}

// NoteUse records that a guard asked about a release, if anything is known of it.
// It writes at most once a day for each.
func (l *Ledger) NoteUse(ctx context.Context, a permit.Answer) error {
	if a.Unknown || a.Code == trust.WhyDenied {
		return nil
	}
	last, err := l.store.Use(ctx, a.Server, a.Version)
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if l.Now().Sub(last.AskedAt).Abs() < 24*time.Hour {
		return nil
	}
	return l.store.Update(ctx, func(tx *store.Tx) error { return tx.NoteUse(ctx, a.Server, a.Version, l.Now()) })
}

// InUse returns the releases that guards have asked about recently.
func (l *Ledger) InUse(ctx context.Context) ([]store.Use, error) {
	return l.store.UsesSince(ctx, l.Now().Add(-InUseFor))
}

// AgingInUse returns those of them whose last probe is older than age, or was of other bytes.
func (l *Ledger) AgingInUse(ctx context.Context, age time.Duration) ([]store.Use, error) {
	uses, err := l.InUse(ctx)
	// A probe that gave no result is not tried again at once.
	retryAfter := min(age, time.Hour)
	if l.MaxAge > 0 {
		retryAfter = min(retryAfter, l.MaxAge/2)
	}
	return slices.DeleteFunc(uses, func(u store.Use) bool {
		row, err := l.store.Standing(ctx, u.Server, u.Version)
		if err != nil || row.Denial != nil || l.Now().Sub(u.QueuedAt).Abs() < retryAfter {
			return true
		}
		return !row.Replaced && !row.Due(age, l.conditions(row.LastProbeAt))
	}), err
}

// ToProbeAgain returns those of a server's versions that are served as other bytes than were
// probed, and its last good ones whose probe is older than age.
func (l *Ledger) ToProbeAgain(ctx context.Context, server string, age time.Duration) ([]string, error) {
	standings, err := l.Standings(ctx, server)
	var versions []string
	for _, s := range standings {
		if s.Replaced {
			versions = append(versions, s.Version)
		}
	}
	slices.Sort(versions)
	c := l.conditions(time.Time{})
	for _, s := range trust.LastGood(standings, c) {
		if s.Due(age, c) {
			versions = append(versions, s.Version)
		}
	}
	return versions, err
}
