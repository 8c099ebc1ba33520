package policies

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

func (p *Policy) finding(r Rule, hit rule.Hit) Finding {
	// The hit's own severity counts, so that a waiver does not outlast a turn for the worse.
	identity := cmp.Or(hit.Shared, rule.Identity{Rule: r.ID, Severity: hit.Severity, Key: hit.Key})
	f := Finding{
		ID:       findingID(identity, hit.Evidence),
		Rule:     r.ID,
		Check:    r.Check,
		Severity: cmp.Or(p.settings.Severities[r.ID], hit.Severity, r.Severity),
		Message:  hit.Message,
		Remedy:   r.Remedy,
		Evidence: append([]Evidence{}, hit.Evidence...),
	}
	if hit.Recalls.Rule != "" {
		f.Recalls = findingID(hit.Recalls, hit.Evidence)
	}
	return f
}

// keepGravest leaves one finding where several rules gave the same id.
func keepGravest(results []result) {
	gravest := map[string]Finding{}
	for _, res := range results {
		for _, f := range res.findings {
			if other, seen := gravest[f.ID]; !seen || !other.Severity.AtLeast(f.Severity) {
				gravest[f.ID] = f
			}
		}
	}
	for i := range results {
		results[i].findings = slices.DeleteFunc(results[i].findings, func(f Finding) bool {
			return gravest[f.ID].Rule != f.Rule
		})
	}
}

func findingID(of rule.Identity, evidence []Evidence) string {
	h := sha256.New()
	_, _ = fmt.Fprintf(h, "%q %q %q", of.Rule, of.Severity, of.Key)
	if of.Key == "" {
		for _, e := range evidence {
			_, _ = fmt.Fprintf(h, " %q %q", e.Location, e.Excerpt)
		}
	}
	// 80 bits, so that a publisher cannot search for other text with a waived id.
	return hex.EncodeToString(h.Sum(nil)[:10])
}

// waiversInForce returns those that have not ended, by what they name.
func waiversInForce(waivers []Waiver, asOf time.Time) map[string]*Waiver {
	inForce := map[string]*Waiver{}
	for _, w := range waivers {
		if w.Until.IsZero() || asOf.Before(w.Until) {
			inForce[w.Finding] = &w
		}
	}
	return inForce
}

func waive(results []result, waivers []Waiver, asOf time.Time) {
	inForce := waiversInForce(waivers, asOf)
	for _, res := range results {
		for i := range res.findings {
			f := &res.findings[i]
			f.Waiver = inForce[f.ID]
			if f.Waiver == nil && f.Recalls != "" {
				f.Waiver = inForce[f.Recalls]
			}
			f.Waived = f.Waiver != nil
		}
	}
}
