package ledger

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Waiting is one item of the review queue: a release that is undecided, was refused to a guard or
// cannot be probed, or else what guards have withheld of a server. Each part is worked out from the
// same answers that guards are given, so the queue cannot disagree with them.
type Waiting struct {
	Status
	Since time.Time
	// Headline says what there is to decide on, if the release is not allowed. It may quote the server.
	Headline string
	// Refused is set if guards have asked for it.
	Refused *Refused
	// Watches holds those of its watches that are failing.
	Watches []WatchStatus
	// Withheld is set, and none of the three above, for an item that is about reports.
	Withheld *Withheld
}

// Queue returns what waits for a person about one server or, if server is "", about all.
// The gravest are first, and then the oldest.
func (l *Ledger) Queue(ctx context.Context, server string) ([]Waiting, error) {
	q := newQueue(server)
	if err := l.eachStanding(ctx, server, false, q.noteStanding); err != nil {
		return nil, err
	}
	return l.finishQueue(ctx, q)
}

// queue collects the items.
type queue struct {
	// server is the only one that is wanted, or "".
	server   string
	releases map[trust.Ref]*Waiting
	// insufficient holds the watched servers whose current release is insufficient.
	insufficient []string
}

func newQueue(server string) *queue {
	return &queue{server: server, releases: map[trust.Ref]*Waiting{}}
}

// item returns a release's item, which has waited since the given time or longer.
func (q *queue) item(s Status, since time.Time) *Waiting {
	release := trust.Ref{Server: s.Server, Version: s.Version}
	if q.releases[release] == nil {
		q.releases[release] = &Waiting{Status: s, Since: since}
	}
	item := q.releases[release]
	if since.Before(item.Since) {
		item.Since = since
	}
	return item
}

// noteStanding considers a server's current release for the queue.
func (q *queue) noteStanding(row store.Cached, c trust.Conditions) {
	otherServer := q.server != "" && row.Server != q.server
	if !listedByItself(row) || row.Hidden || otherServer {
		return
	}
	s := statusOf(row, c)
	if row.Watched && s.State == policies.Insufficient {
		q.insufficient = append(q.insufficient, row.Server)
	}
	if row.Waits(c) {
		q.item(s, row.WaitingSince).Headline = headlineOf(s)
	}
}

func headlineOf(s Status) string {
	switch {
	case s.Allowed && s.OldEvidence != nil:
		return s.OldEvidence.Message()
	case s.Why.Package != "":
		return s.Why.Message
	case s.Headline != "":
		return s.Headline
	case s.Reason != nil:
		return s.Reason.Message
	default:
		return s.Why.Message
	}
}

// finishQueue adds what the standings do not tell, and returns the items in order.
func (l *Ledger) finishQueue(ctx context.Context, q *queue) ([]Waiting, error) {
	var (
		asked   []refusal
		reports []store.ReportOutline
	)
	err := l.store.View(ctx, func(r store.Reader) (err error) {
		if asked, err = l.refusals(ctx, r, q.server); err != nil {
			return err
		}
		reports, err = l.waitingReports(ctx, r, q.server)
		return err
	})
	if err != nil {
		return nil, err
	}
	if err := l.addRefusals(ctx, q, asked); err != nil {
		return nil, err
	}
	if err := l.addWatches(ctx, q); err != nil {
		return nil, err
	}
	items, err := l.itemsOfReports(ctx, reports)
	for _, item := range q.releases {
		items = append(items, *item)
	}
	slices.SortStableFunc(items, func(a, b Waiting) int {
		return cmp.Or(cmp.Compare(b.priority(), a.priority()), a.Since.Compare(b.Since),
			strings.Compare(a.Server, b.Server), strings.Compare(a.Version, b.Version))
	})
	return items, err
}

func (l *Ledger) addRefusals(ctx context.Context, q *queue, asked []refusal) error {
	for _, r := range asked {
		if !r.open {
			continue
		}
		s, err := l.Status(ctx, r.Server, r.answer.Version)
		if err != nil {
			return err
		}
		// A range that no probed release fits has an answer with no version, which is not the current release's.
		s.Answer = r.answer
		item := q.item(s, r.FirstAt)
		if item.Refused == nil {
			item.Refused, item.Headline = &Refused{}, headlineOf(s)
		}
		item.Refused.add(r.Refusal)
	}
	return nil
}

func (l *Ledger) addWatches(ctx context.Context, q *queue) error {
	suspects, err := l.store.FailingWatches(ctx, q.server)
	if err != nil {
		return err
	}
	for _, server := range q.insufficient {
		watches, err := l.store.WatchesOf(ctx, server)
		if err != nil {
			return err
		}
		suspects = append(suspects, watches...)
	}
	slices.SortStableFunc(suspects, func(a, b store.Watch) int { return strings.Compare(a.ID, b.ID) })
	suspects = slices.CompactFunc(suspects, func(a, b store.Watch) bool { return a.ID == b.ID })
	watches, err := l.WatchStatuses(ctx, suspects)
	for _, w := range watches {
		if w.Problem == nil || w.Status.Why.Code == trust.WhyDenied {
			continue
		}
		item := q.item(w.Status, cmp.Or(w.FailingSince(), w.Status.ChangedAt, w.PolledAt))
		item.Watched = true
		item.Watches = append(item.Watches, w)
	}
	return err
}

// itemsOfReports makes one item of each server's reports, which come oldest first.
func (l *Ledger) itemsOfReports(ctx context.Context, reports []store.ReportOutline) ([]Waiting, error) {
	var items []Waiting
	byServer := map[string]*Withheld{}
	for _, r := range reports {
		if byServer[r.Server] == nil {
			s, err := l.Status(ctx, r.Server, r.Version)
			if err != nil {
				return nil, err
			}
			byServer[r.Server] = &Withheld{}
			items = append(items, Waiting{Status: s, Since: r.FirstAt, Withheld: byServer[r.Server]})
		}
		byServer[r.Server].add(r)
	}
	return items, nil
}

// priority is how much may be at stake in an item, from the least.
type priority int

const (
	harmless priority = iota
	unknown
	doubtful
	blocking
	hostile
)

func (w Waiting) priority() priority {
	if w.Withheld != nil {
		return w.Withheld.priority()
	}
	switch {
	case w.RugPull():
		return hostile
	case w.Why.Code == trust.WhyFail:
		return blocking
	case w.Why.Code == trust.WhyNeedsReview, w.Why.Code == trust.WhyUnchecked:
		return doubtful
	case w.State == policies.Insufficient, len(w.Watches) > 0:
		return unknown
	default:
		return harmless
	}
}

func (w *Withheld) priority() priority {
	switch {
	case w.RugPull:
		return hostile
	case w.Severity.AtLeast(policies.High):
		return blocking
	case w.Severity == "", w.Severity.AtLeast(policies.Medium):
		return doubtful
	default:
		return harmless
	}
}

// RugPull reports whether the item is about a rug-pull that nobody has approved.
func (w Waiting) RugPull() bool {
	if w.Withheld != nil {
		return w.Withheld.RugPull
	}
	return w.Verdict == policies.RugPull && !w.Allowed && !w.Approved
}

// NextStep says what a person should do about a release that is not allowed. A watch's problem has its own hint.
func (w Waiting) NextStep() string {
	switch {
	case w.Headline == "":
		return ""
	case w.Why.Code == trust.WhyFail && w.Why.Package != "":
		return "Deny it, or probe it again once it installs something else."
	case w.Why.Code == trust.WhyFail && w.Approved:
		return "An approval does not lift a failure. Waive each finding that is wrong, or deny it."
	case w.Why.Code == trust.WhyFail:
		return "Read what was found. Then deny it, or approve the change and waive each finding that is wrong."
	case w.Why.Code == trust.WhyTooNew:
		return "Wait, or approve this release."
	case w.Why.Code == trust.WhyNotProbed:
		return "Probe it, or deny it."
	case w.Reason != nil:
		return strings.TrimSpace(w.Reason.Hint + " Deny it if nobody should use it.")
	case w.Allowed:
		return "Probe it again with what it needs, or watch it with that."
	default:
		return "Read it, and approve or deny it."
	}
}
