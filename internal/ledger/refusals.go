package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

const (
	// maxRefusals bounds the different questions that are kept for one token.
	maxRefusals = 2000
	// maxHosts bounds the hosts that are named for one of them.
	maxHosts = 20
)

// Asker is the guard that asked a question.
type Asker struct {
	// Token is its token's name. Host and Audit are its own claim.
	Token, Host string
	Audit       bool
}

// NoteRefusal records that a guard was not allowed to start a server.
func (l *Ledger) NoteRefusal(ctx context.Context, q permit.Question, by Asker) error {
	q.Unguarded = false
	// Under the lock, a decision comes either before this refusal or after it.
	return l.locked(ctx, func(tx *store.Tx) error {
		r, err := l.refusalToCount(ctx, tx, q, by.Token)
		if err != nil {
			return err
		}
		if r.LastDecision, err = tx.LastDecision(ctx); err != nil {
			return err
		}
		r.Times++
		r.LastAt = l.Now().UTC()
		r.Audit = r.Audit && by.Audit
		if by.Host != "" && len(r.Hosts) < maxHosts && !slices.Contains(r.Hosts, by.Host) {
			r.Hosts = append(r.Hosts, by.Host)
		}
		return tx.PutRefusal(ctx, &r)
	})
}

// refusalToCount returns the record that a further refusal adds to. One that was dismissed starts afresh.
func (l *Ledger) refusalToCount(
	ctx context.Context,
	tx *store.Tx,
	q permit.Question,
	token string,
) (store.Refusal, error) {
	fresh := store.Refusal{Question: q, Token: token, Audit: true, FirstAt: l.Now().UTC()}
	known, err := tx.Refusal(ctx, q, token)
	if errors.Is(err, store.ErrNotFound) {
		count, err := tx.CountRefusals(ctx, token)
		if err != nil {
			return fresh, err
		}
		if count >= maxRefusals {
			return fresh, trust.Refuse(trust.Invalid, "at most %d different refusals are kept for a token", maxRefusals)
		}
		return fresh, nil
	}
	if err != nil {
		return known, err
	}
	h, err := l.snapshot(ctx, tx.Reader).Unjudged(q.Server)
	if err != nil {
		return known, err
	}
	if h.DismissedSince(q, known.LastDecision) {
		return fresh, nil
	}
	return known, nil
}

// refusal is a refused question with today's answer to it.
type refusal struct {
	store.Refusal
	answer trust.Answer
	// open is set if it still waits for a person.
	open bool
}

// refusals asks the refused questions again, about one server or, if server is "", about all.
func (l *Ledger) refusals(ctx context.Context, r store.Reader, server string) ([]refusal, error) {
	stored, err := r.Refusals(ctx, server)
	if err != nil || len(stored) == 0 {
		return nil, err
	}
	lastProbe, err := r.LastProbeAt(ctx)
	if err != nil {
		return nil, err
	}
	c := l.conditions(lastProbe)
	snapshot := l.snapshot(ctx, r)
	asked := make([]refusal, len(stored))
	for i, row := range stored {
		asked[i].Refusal = row
		h, err := snapshot.History(row.Server)
		if errors.Is(err, trust.ErrDamaged) {
			asked[i].answer, asked[i].open = trust.Decide(damaged(row.Server, row.Version, err), c), true
			continue
		}
		if err != nil {
			return nil, err
		}
		asked[i].answer, asked[i].open = h.OpenRefusal(row.Question, row.LastDecision, c)
	}
	return asked, nil
}

// Refused sums up the refusals of one release.
type Refused struct {
	Times  int
	LastAt time.Time
	// Tokens and Hosts say who asked, and Ranges what they asked for if that was no one release.
	Tokens, Hosts, Ranges []string
	// Audit is set if only guards that audit have asked.
	Audit bool
}

func (r *Refused) add(one store.Refusal) {
	r.Audit = (r.Times == 0 || r.Audit) && one.Audit
	r.Times += one.Times
	if one.LastAt.After(r.LastAt) {
		r.LastAt = one.LastAt
	}
	r.Tokens = distinct(append(r.Tokens, one.Token))
	r.Hosts = distinct(append(r.Hosts, one.Hosts...))
	if one.Range != "" {
		r.Ranges = distinct(append(r.Ranges, one.Range))
	}
}

// Sentence says who was refused and how often. It names no host, since not every reader may know those.
func (r *Refused) Sentence() string {
	who := strings.Join(r.Tokens, ", ")
	if len(r.Ranges) > 0 {
		who += ", asking for " + strings.Join(r.Ranges, " or ")
	}
	times := phrase.Count(r.Times, "time")
	if r.Times == 1 {
		times = "once"
	}
	if r.Audit {
		return fmt.Sprintf("Would have been refused %s to %s, whose guards only audit.", times, who)
	}
	return fmt.Sprintf("Refused %s to %s.", times, who)
}

// AnnounceRefusals raises one alert for each release that guards have newly been refused.
func (l *Ledger) AnnounceRefusals(ctx context.Context) error {
	servers, err := l.store.UnannouncedServers(ctx)
	for _, server := range servers {
		err = errors.Join(err, l.announceRefusalsOf(ctx, server))
	}
	return err
}

func (l *Ledger) announceRefusalsOf(ctx context.Context, server string) error {
	// A probe that is on its way may allow it, and then nobody needs an alert.
	pending, err := l.store.PendingJobs(ctx, server)
	if err != nil || slices.ContainsFunc(pending, func(j store.Job) bool { return j.Failures == 0 && !j.Remote }) {
		return err
	}
	return l.locked(ctx, func(tx *store.Tx) error {
		asked, err := l.refusals(ctx, tx.Reader, server)
		if err != nil {
			return err
		}
		alerted := map[string]bool{}
		for _, r := range asked {
			alerted[r.answer.Version] = alerted[r.answer.Version] || r.open && r.Announced
		}
		var events []trust.Event
		for _, r := range asked {
			if r.Announced || r.open && l.Now().Sub(r.FirstAt).Abs() < alertDelay(r.answer) {
				continue
			}
			r.Announced = true
			if err := tx.PutRefusal(ctx, &r.Refusal); err != nil {
				return err
			}
			if r.open && !alerted[r.answer.Version] {
				alerted[r.answer.Version] = true
				var refused Refused
				refused.add(r.Refusal)
				events = append(events, trust.AlertOn(r.answer, trust.EventRefused, refused.Sentence(), l.Now()))
			}
		}
		return addEvents(ctx, tx, events)
	})
}

// alertDelay is how long it may take for a probe to be queued that could end a refusal. A guard
// queues a release that nobody has probed, and the daemon one that has gone stale.
func alertDelay(a trust.Answer) time.Duration {
	switch a.Why.Code {
	case trust.WhyNotProbed:
		return 5 * time.Second
	case trust.WhyStale:
		return 2 * time.Minute
	default:
		return 0
	}
}

// DropResolvedRefusals forgets the questions that are now allowed, and the decided ones that
// nobody has asked recently. Until then, revoking the decision brings one back.
func (l *Ledger) DropResolvedRefusals(ctx context.Context) error {
	var asked []refusal
	err := l.store.View(ctx, func(r store.Reader) (err error) {
		asked, err = l.refusals(ctx, r, "")
		return err
	})
	resolved := slices.DeleteFunc(asked, func(r refusal) bool {
		recent := l.Now().Sub(r.LastAt) < InUseFor
		return r.open || recent && !r.answer.Allowed
	})
	if err != nil || len(resolved) == 0 {
		return err
	}
	return l.store.Update(ctx, func(tx *store.Tx) error {
		for _, r := range resolved {
			if err := tx.DropRefusal(ctx, &r.Refusal); err != nil {
				return err
			}
		}
		return nil
	})
}

// DismissRefusals takes a release's refusals off the queue, until somebody asks for it again.
func (l *Ledger) DismissRefusals(ctx context.Context, ref trust.Ref, sig trust.Signature) (Decided, error) {
	return l.decide(ctx, ref.Server, sig, func(h *trust.History, r store.Reader) (trust.Decision, error) {
		asked, err := l.refusals(ctx, r, ref.Server)
		if err != nil {
			return trust.Decision{}, err
		}
		var questions []permit.Question
		for _, one := range asked {
			if one.open && one.answer.Version == ref.Version {
				questions = append(questions, one.Question)
			}
		}
		if len(questions) == 0 {
			return trust.Decision{}, trust.Refuse(trust.Unknown, "no refusal of %s waits for a decision", ref)
		}
		return h.DismissRefusals(ref.Version, questions, sig), nil
	})
}
