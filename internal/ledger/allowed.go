package ledger

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The codes of [Status.Why]. The first three allow.
const (
	WhyPass          = "pass"
	WhyApproved      = "approved"
	WhyCarried       = "approval_carried"
	WhyDenied        = "denied"
	WhyFail          = "fail"
	WhyNotProbed     = "not_probed"
	WhyInsufficient  = "insufficient"
	WhyStale         = "stale"
	WhyNeedsReview   = "needs_review"
	WhyNeedsApproval = "needs_approval"
	WhyTooNew        = "too_new"
)

// allows is the one place that says whether a release may be used, and why.
func (l *Ledger) allows(row store.Listed, stale bool) (bool, store.Why) {
	no := func(code, format string, args ...any) (bool, store.Why) {
		return false, store.Why{Code: code, Message: fmt.Sprintf(format, args...)}
	}
	waitsUntil := row.ReleasedAt.Add(l.MinReleaseAge)
	switch {
	case row.Denial != 0:
		return false, store.Why{
			Code:     WhyDenied,
			Message:  fmt.Sprintf("It was denied by decision %d.", row.Denial),
			Decision: row.Denial,
		}
	case row.State == policies.Fail:
		return no(WhyFail, "It has a finding that blocks it until that is mended or waived.")
	case row.State == policies.Insufficient && row.Reason.Code == observation.NotProbed:
		return no(WhyNotProbed, "It has not been probed.")
	case row.State == policies.Insufficient:
		return no(WhyInsufficient, "There is too little evidence to judge it (%s).", row.Reason.Code)
	case row.State == policies.Review && row.RestsOn == 0:
		return no(WhyNeedsReview, "It has findings that nobody has approved.")
	case stale:
		return no(WhyStale, "Its last probe can no longer be relied on, so it must be probed again.")
	case l.RequireApproval && row.RestsOn == 0:
		return no(WhyNeedsApproval, "It passes, but this team allows only servers that a person has approved.")
	case l.MinReleaseAge > 0 && !row.Approved && l.Now().Before(waitsUntil):
		return no(
			WhyTooNew,
			"It is too new to be allowed before %s UTC, unless it is approved.",
			waitsUntil.UTC().Format("2006-01-02 15:04"),
		)
	case row.State == policies.Pass && !l.RequireApproval:
		return true, store.Why{Code: WhyPass, Message: "It passes."}
	}
	why := store.Why{Code: WhyCarried, Decision: row.RestsOn, Version: row.RestsOnVersion}
	if why.Message = fmt.Sprintf("It brings no finding beyond those approved by decision %d.", row.RestsOn); row.Approved {
		why.Code, why.Message = WhyApproved, fmt.Sprintf("It was approved by decision %d.", row.RestsOn)
	}
	return true, why
}

// Releases returns the status of each of a server's releases up to the one that
// the bare name stands for, newest first. Other prereleases are left out.
func (l *Ledger) Releases(ctx context.Context, server string) ([]Status, error) {
	rows, err := l.releases(ctx, server)
	statuses := make([]Status, len(rows))
	for i, row := range rows {
		statuses[i] = l.status(row)
	}
	return statuses, err
}

func (l *Ledger) releases(ctx context.Context, server string) ([]store.Listed, error) {
	if _, err := l.Status(ctx, server, ""); err != nil { // which brings them up to date
		return nil, err
	}
	rows, err := l.store.Standings(ctx, server)
	rows = rows[:slices.IndexFunc(rows, func(row store.Listed) bool { return row.Current })+1]
	slices.Reverse(rows)
	ecosystem, _, _ := strings.Cut(server, ":")
	return slices.DeleteFunc(rows, func(row store.Listed) bool {
		return !row.Current && observation.Prerelease(observation.Ecosystem(ecosystem), row.Version)
	}), err
}

// Aging returns those of a server's last good releases whose last probe is older
// than age. They are the newest that is allowed, or would be if it were fresh, and
// the newest above it that has listed before and whose last probe came to nothing.
func (l *Ledger) Aging(ctx context.Context, server string, age time.Duration) (versions []string, err error) {
	rows, err := l.releases(ctx, server)
	if err != nil {
		return nil, err
	}
	var lapsed []string
	for _, row := range rows {
		allowed, why := l.allows(row, false)
		if allowed {
			if l.due(row, age) {
				versions = append(versions, row.Version)
			}
			break
		}
		if why.Code == WhyInsufficient && !row.Current && l.due(row, age) {
			lapsed = append(lapsed, row.Version)
		}
	}
	if len(lapsed) == 0 {
		return versions, nil
	}
	points, err := l.store.Points(ctx, server)
	listed := map[string]bool{}
	for _, p := range points {
		listed[p.Version] = listed[p.Version] || p.Complete
	}
	if i := slices.IndexFunc(lapsed, func(version string) bool { return listed[version] }); i >= 0 {
		versions = append(versions, lapsed[i])
	}
	return versions, err
}

func (l *Ledger) due(row store.Listed, age time.Duration) bool {
	if l.MaxAge > 0 {
		age = min(age, l.MaxAge/2)
	}
	return row.Doubted || l.Now().Sub(row.ObservedAt) >= age
}

// Allowed is a release that is fit to install.
type Allowed struct {
	Server  string `json:"server"`
	Version string `json:"version"`
	// Integrity pins the package's bytes, and Digest the evidence.
	Integrity  string         `json:"integrity"`
	Digest     string         `json:"digest"`
	State      policies.State `json:"state"`
	ObservedAt time.Time      `json:"observed_at"`
	Why        store.Why      `json:"why"`
}

// AllowList is every release that is fit to install, at a moment.
type AllowList struct {
	GeneratedAt time.Time `json:"generated_at"`
	Servers     []Allowed `json:"servers"`
}

// AllowList returns every release that is allowed.
func (l *Ledger) AllowList(ctx context.Context) (AllowList, error) {
	fleet, err := l.Fleet(ctx, store.Filter{EveryRelease: true, Sort: store.ByName})
	allowed := []Allowed{}
	for _, s := range fleet.Servers {
		if s.Allowed {
			allowed = append(allowed, Allowed{s.Server, s.Version, s.Integrity, s.Digest, s.State, *s.ObservedAt, s.Why})
		}
	}
	return AllowList{l.Now().UTC(), allowed}, err
}

// Summary returns the evidence that decided a status, less its lists, code facts and dependencies.
func (l *Ledger) Summary(ctx context.Context, s Status) (observation.Observation, error) {
	return l.store.Summary(ctx, s.Server, s.Point)
}

// Ban is a denial in force. One with no version covers every release, and Known
// then holds the versions that have been probed.
type Ban struct {
	Server, Version string
	Known           []string
}

// Bans returns the denials in force, under each id that they cover.
func (l *Ledger) Bans(ctx context.Context) ([]Ban, error) {
	rows, err := l.store.Bans(ctx)
	bans := make([]Ban, len(rows))
	for i, row := range rows {
		if bans[i] = (Ban{Server: row.Server, Version: row.Version}); row.Version != "" {
			continue
		}
		known, err := l.store.Standings(ctx, row.Server)
		if err != nil {
			return nil, err
		}
		for _, release := range known {
			bans[i].Known = append(bans[i].Known, release.Version)
		}
	}
	return bans, err
}

// Waiting is a server that nobody has decided on.
type Waiting struct {
	Status
	Since time.Time
	// Headline may quote the server.
	Headline string
}

// Queue returns up to limit servers that wait for a decision, the longest waiting first.
func (l *Ledger) Queue(ctx context.Context, limit int) ([]Waiting, error) {
	rows, err := l.store.Undecided(ctx, l.RequireApproval, limit)
	queue := make([]Waiting, len(rows))
	for i, row := range rows {
		s := l.status(row)
		queue[i] = Waiting{s, row.WaitingSince, cmp.Or(row.Headline, s.Why.Message)}
	}
	return queue, err
}

// Hide keeps a server that is not watched off the first page, or shows it again.
func (l *Ledger) Hide(ctx context.Context, server string, hidden bool) error {
	err := l.store.Update(ctx, func(tx *store.Tx) error { return tx.Hide(ctx, server, hidden) })
	if errors.Is(err, store.ErrNotFound) {
		return neverProbed(Ref{Server: server})
	}
	return err
}
