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
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// maxReported bounds how many of one server's definitions can wait for a person.
const maxReported = 500

// reportsAlertEvery is how long further reports of a server raise no alert, unless they are graver.
// A guard sends a long list in parts, and a definition may differ in every session.
const reportsAlertEvery = time.Hour

// FileReport puts what a guard withheld in the review queue, and returns each
// definition's digest. It changes no state. The digests are worked out here, so
// that an approval is of the very text that the reviewer read.
func (l *Ledger) FileReport(ctx context.Context, r permit.Report, token string) ([]string, error) {
	if strings.ContainsRune(r.Version, 0) {
		return nil, trust.Refuse(trust.Invalid, "a version must be text")
	}
	release, err := l.Status(ctx, r.Server, r.Version)
	if err != nil {
		return nil, err
	}
	if release.Point == 0 {
		return nil, trust.NeverProbed(trust.Ref{Server: r.Server, Version: r.Version})
	}
	now := l.Now().UTC().Truncate(time.Second)
	var (
		reports []store.Reported
		digests []string
	)
	for _, o := range r.Withheld {
		if err := checkDefinition(o); err != nil {
			return nil, err
		}
		digest := policies.DefinitionDigest(o.List, o.Name, o.Definition)
		o.Rule, o.Message = visible.Cut(o.Rule, 100), visible.Cut(o.Message, 500)
		digests = append(digests, digest)
		reports = append(reports, store.Reported{Objection: o, ReportOutline: store.ReportOutline{
			Server: r.Server, Digest: digest, Version: release.Version, Token: token,
			FirstAt: now, LastAt: now, Times: 1, Audit: r.Audit,
		}})
	}
	if err := l.assessNew(ctx, release.Answer, reports); err != nil {
		return nil, err
	}
	return digests, l.locked(ctx, func(tx *store.Tx) error { return l.putReports(ctx, tx, release.Answer, reports) })
}

func checkDefinition(o policies.Objection) error {
	text := o.Definition.String()
	_, tooDeep := observation.ParseValue([]byte(text), permit.MostDepth)
	tooLong := max(len(text), len(o.Name)) > permit.MostDefinition
	if tooDeep != nil || tooLong || permit.Noun(o.List) == "" {
		return trust.Refuse(trust.Invalid, "a definition must be of a known list, at most %d KiB long and %d levels deep",
			permit.MostDefinition>>10, permit.MostDepth)
	}
	return nil
}

// assessNew gives a severity and a verdict to the definitions that are not on record yet.
func (l *Ledger) assessNew(ctx context.Context, release trust.Answer, reports []store.Reported) error {
	return l.view(ctx, release.Server, func(h *trust.History, r store.Reader) error {
		known, err := r.ReportedDigests(ctx, release.Server)
		if err != nil {
			return err
		}
		assess := l.assessor(h)
		for i, report := range reports {
			if slices.Contains(known, report.Digest) {
				continue
			}
			assessed, err := assess(report)
			if err != nil {
				return err
			}
			reports[i] = assessed.Reported
		}
		return nil
	})
}

// putReports stores reports, with one alert for those among them that are new.
func (l *Ledger) putReports(ctx context.Context, tx *store.Tx, release trust.Answer, reports []store.Reported) error {
	before, err := tx.CountWaitingReports(ctx, release.Server)
	if err != nil {
		return err
	}
	known, err := tx.ReportedDigests(ctx, release.Server)
	if err != nil {
		return err
	}
	earlier, err := tx.OpenReports(ctx, release.Server)
	if err != nil {
		return err
	}
	var news, recent Withheld
	for _, r := range earlier {
		if l.Now().Sub(r.FirstAt) < reportsAlertEvery {
			recent.add(r)
		}
	}
	for _, r := range reports {
		if err := tx.PutReported(ctx, &r); err != nil {
			return err
		}
		if !slices.Contains(known, r.Digest) {
			known = append(known, r.Digest)
			news.add(r.ReportOutline)
		}
	}
	after, err := tx.CountWaitingReports(ctx, release.Server)
	if err != nil || after <= before {
		return err
	}
	if after > maxReported {
		return trust.Refuse(trust.Invalid, "at most %d definitions of a server can wait for a decision", maxReported)
	}
	alreadyTold := recent.Definitions > 0 && recent.priority() >= news.priority()
	if alreadyTold || release.Why.Code == trust.WhyDenied {
		return nil
	}
	return tx.AddEvent(ctx, new(trust.AlertOn(release, trust.EventWithheld, news.Sentence(), l.Now())))
}

// Withheld sums up reports about one server.
type Withheld struct {
	Definitions int
	Tokens      []string
	// Severity is that of the gravest. RugPull is set if any is one.
	Severity policies.Severity
	RugPull  bool
	// Audit is set if only guards that audit have reported them.
	Audit bool
}

func (w *Withheld) add(r store.ReportOutline) {
	w.Audit = (w.Definitions == 0 || w.Audit) && r.Audit
	w.Definitions++
	w.Tokens = distinct(append(w.Tokens, r.Token))
	w.RugPull = w.RugPull || r.Verdict == policies.RugPull
	if r.Severity != "" && r.Severity.AtLeast(w.Severity) {
		w.Severity = r.Severity
	}
}

// Sentence says who withheld how much.
func (w *Withheld) Sentence() string {
	verb := "withheld"
	if w.Audit {
		verb = "only audits, and would have withheld"
	}
	sentence := fmt.Sprintf("%s %s %s.", strings.Join(w.Tokens, ", "), verb, phrase.Count(w.Definitions, "definition"))
	if w.Severity.AtLeast(policies.Medium) {
		sentence += fmt.Sprintf(" The gravest finding is %s.", w.Severity)
	}
	return sentence
}

// waitingReports returns those that wait for a person, about one server or, if server is "", about
// any. Each has the version of a release that raised it and is not denied. The oldest are first.
func (l *Ledger) waitingReports(ctx context.Context, r store.Reader, server string) ([]store.ReportOutline, error) {
	open, err := r.OpenReports(ctx, server)
	if err != nil {
		return nil, err
	}
	snapshot := l.snapshot(ctx, r)
	denied, listed := map[trust.Ref]bool{}, map[[2]string]bool{}
	var waiting []store.ReportOutline
	for _, report := range open {
		release := trust.Ref{Server: report.Server, Version: report.Version}
		if _, known := denied[release]; !known {
			standing, err := r.Standing(ctx, report.Server, report.Version)
			if err != nil && !errors.Is(err, store.ErrNotFound) {
				return nil, err
			}
			denied[release] = standing.Denial != nil
		}
		h, err := snapshot.Unjudged(report.Server)
		if err != nil {
			return nil, err
		}
		definition := [2]string{report.Server, report.Digest}
		if !denied[release] && !listed[definition] && !slices.Contains(h.ApprovedDefinitions(), report.Digest) {
			listed[definition] = true
			waiting = append(waiting, report)
		}
	}
	return waiting, nil
}

// Reports returns up to limit definitions that wait for a person, about one server or, if
// server is "", about any. The oldest are first.
func (l *Ledger) Reports(ctx context.Context, server string, limit int) ([]store.Reported, error) {
	reports := []store.Reported{}
	err := l.store.View(ctx, func(r store.Reader) error {
		waiting, err := l.waitingReports(ctx, r, server)
		if err != nil {
			return err
		}
		for _, outline := range waiting[:min(len(waiting), limit)] {
			whole, err := r.Reported(ctx, outline.Server, outline.Digest)
			if err != nil {
				return err
			}
			whole.Version = outline.Version
			reports = append(reports, whole)
		}
		return nil
	})
	return reports, err
}
