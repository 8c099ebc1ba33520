package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

// Assessed is a reported definition, compared with the release that it was reported in.
type Assessed struct {
	store.Reported
	// Findings are the gravest first. Those that have been waived say so.
	Findings []policies.Finding `json:"findings"`
	Changes  []policies.Change  `json:"changes"`
}

// Blocked reports whether a finding must be waived before the definition can be approved.
func (a Assessed) Blocked() bool {
	return slices.ContainsFunc(a.Findings, func(f policies.Finding) bool {
		return !f.Waived && f.Severity.AtLeast(policies.High)
	})
}

// Assess judges reported definitions by today's rules.
func (l *Ledger) Assess(ctx context.Context, reports []store.Reported) ([]Assessed, error) {
	assessed := make([]Assessed, len(reports))
	byServer := map[string][]int{}
	for i, r := range reports {
		byServer[r.Server] = append(byServer[r.Server], i)
	}
	for server, indexes := range byServer {
		err := l.view(ctx, server, func(h *trust.History, _ store.Reader) (err error) {
			assess := l.assessor(h)
			for _, i := range indexes {
				if assessed[i], err = assess(reports[i]); err != nil {
					return err
				}
			}
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return assessed, nil
}

// assessor returns a function that compares one of a server's reports with the release that it was made of.
func (l *Ledger) assessor(h *trust.History) func(store.Reported) (Assessed, error) {
	byVersion := map[string]func(policies.Objection) policies.Assessment{}
	return func(r store.Reported) (Assessed, error) {
		if byVersion[r.Version] == nil {
			screen, err := screenOf(h, r.Version)
			if err != nil {
				return Assessed{}, err
			}
			byVersion[r.Version] = l.Policy.Assessor(screen)
		}
		assessment := byVersion[r.Version](r.Objection)
		h.MarkWaived(assessment.Findings)
		r.Severity, r.Verdict = assessment.Severity(), assessment.Verdict
		return Assessed{r, assessment.Findings, assessment.Changes}, nil
	}
}

// screenOf returns what a release was seen to list, which may be nothing.
func screenOf(h *trust.History, version string) (policies.Screen, error) {
	s := h.Standing(version)
	if !s.Listed {
		return policies.Screen{}, nil
	}
	evidence, err := h.Evidence(s.Version, s.Tree)
	if err != nil {
		return policies.Screen{}, err
	}
	return evidence.Screen(false), nil
}

// reported finds a definition by its digest, or a long enough start of it.
func (l *Ledger) reported(ctx context.Context, server, digest string) (r store.Reported, found bool, err error) {
	known, err := l.store.ReportedDigests(ctx, server)
	i := slices.IndexFunc(known, func(whole string) bool { return trust.NamesDigest(digest, whole) })
	if err != nil || i < 0 {
		return r, false, err
	}
	if r, err = l.store.Reported(ctx, server, known[i]); err != nil {
		return r, false, err
	}
	// It is judged against the release that its reviewer was shown.
	waiting, err := l.waitingReports(ctx, l.store.Reader, server)
	if i := slices.IndexFunc(waiting, func(w store.ReportOutline) bool { return w.Digest == r.Digest }); i >= 0 {
		r.Version = waiting[i].Version
	}
	return r, err == nil, err
}

// reportedFinding looks for a finding among those of the definitions that wait for a decision.
func (l *Ledger) reportedFinding(
	ctx context.Context,
	r store.Reader,
	h *trust.History,
	id string,
) (policies.Finding, bool, error) {
	waiting, err := l.waitingReports(ctx, r, h.Server)
	if err != nil {
		return policies.Finding{}, false, err
	}
	assess := l.assessor(h)
	for _, outline := range waiting {
		report, err := r.Reported(ctx, h.Server, outline.Digest)
		if err != nil {
			return policies.Finding{}, false, err
		}
		report.Version = outline.Version
		assessment, err := assess(report)
		if err != nil {
			return policies.Finding{}, false, err
		}
		if i := slices.IndexFunc(assessment.Findings, func(f policies.Finding) bool { return f.ID == id }); i >= 0 {
			return assessment.Findings[i], true, nil
		}
	}
	return policies.Finding{}, false, nil
}

// approveDefinition lets guards pass one definition, in any release of its server. As for a
// release, an approval does not get past a high or critical finding: that takes a waiver.
func (l *Ledger) approveDefinition(ctx context.Context, r store.Reported, sig trust.Signature) (Decided, error) {
	return l.decide(ctx, r.Server, sig, func(h *trust.History, _ store.Reader) (trust.Decision, error) {
		assessment, err := l.assessor(h)(r)
		if err != nil {
			return trust.Decision{}, err
		}
		approval := trust.Decision{Kind: trust.Approval, Subject: r.Digest, Version: r.Version, About: nameOf(r)}
		var unwaived []string
		for _, f := range assessment.Findings {
			if !f.Severity.AtLeast(policies.High) {
				continue
			}
			approval.Accepts = append(approval.Accepts, f.ID)
			if !f.Waived {
				unwaived = append(unwaived, fmt.Sprintf("%s (%s: %s)", f.ID, f.Severity, strings.TrimSuffix(f.Message, ".")))
			}
		}
		if len(unwaived) > 0 {
			return trust.Decision{}, trust.Refuse(trust.Invalid,
				"the %s cannot be approved until each finding that blocks it is waived, as with `mcpsonde waive %s FINDING`: %s",
				nameOf(r), phrase.ShellWord(r.Server), strings.Join(unwaived, "; "))
		}
		return h.Sign(approval, sig), nil
	})
}

func nameOf(r store.Reported) string { return permit.Noun(r.List) + " " + visible.Cut(r.Name, 200) }

// Dismiss takes a reported definition off the queue. Its notice says what guards now do with it.
func (l *Ledger) Dismiss(ctx context.Context, server, digest string, sig trust.Signature) (Decided, error) {
	r, found, err := l.reported(ctx, server, digest)
	if err != nil {
		return Decided{}, err
	}
	if !found {
		return Decided{}, trust.Refuse(trust.Unknown,
			"no guard has reported %.100q of %s; `mcpsonde reports` lists what they have", digest, server)
	}
	decided, err := l.decide(ctx, server, sig, func(h *trust.History, _ store.Reader) (trust.Decision, error) {
		dismissal := trust.Decision{Kind: trust.Dismissal, Subject: r.Digest, Version: r.Version, About: nameOf(r)}
		return h.Sign(dismissal, sig), nil
	})
	if err != nil {
		return decided, err
	}
	decided.Notice, err = l.FateOfDefinition(ctx, server, r.Digest)
	return decided, err
}

// FateOfDefinition says in a sentence what guards do with a definition that was reported.
func (l *Ledger) FateOfDefinition(ctx context.Context, server, digest string) (fate string, err error) {
	r, _, err := l.reported(ctx, server, digest)
	if err != nil {
		return "", err
	}
	err = l.view(ctx, server, func(h *trust.History, _ store.Reader) error {
		switch {
		case r.List == "/tools" && slices.Contains(h.DeniedTools(), r.Name):
			fate = "The tool is denied, so guards withhold it."
		case slices.Contains(h.ApprovedDefinitions(), digest):
			fate = "It is approved, so guards let it through."
		case r.Audit:
			fate = "The guards that reported it only audit, so their clients are still shown it."
		default:
			fate = "It stays withheld."
		}
		return nil
	})
	return fate, err
}
