// Package describe puts decisions, events and watches into words, for the commands, the pages and webhooks.
package describe

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Decision tells who decided what and why, and who has undone it.
func Decision(d trust.Decision) string {
	what := string(d.Kind) + " " + d.Subject
	switch d.Kind {
	case trust.Approval:
		what = "approved " + strings.TrimSpace(d.Version+" evidence "+trust.ShortDigest(d.Subject))
		if d.OfDefinition() {
			what = "approved the " + d.About + " as a guard reported it, " + trust.ShortDigest(d.Subject)
		}
	case trust.Waiver:
		what = "waived finding " + d.Subject
		if d.About != "" {
			what += " (" + strings.TrimSuffix(d.About, ".") + ")"
		}
	case trust.Denial:
		what = "denied " + cmp.Or(d.Version, "every release")
	case trust.ToolDenial:
		what = "denied the tool " + d.Subject + " in every release"
	case trust.Dismissal:
		what = "dismissed the report of the " + d.About + ", " + trust.ShortDigest(d.Subject)
		if d.Subject == trust.RefusalsSubject {
			what = strings.TrimSuffix("dismissed the refusals of "+d.Version, " of ")
		}
	case trust.Hiding:
		what = "hid it from the first page"
	case trust.Review:
		what = "says that it " + d.Subject
	case trust.Retraction:
		what = "retracted the answer of " + d.Subject
	case trust.Reinstatement:
		what = "reinstated the answer of " + d.Subject
	}
	if !d.Until.IsZero() {
		what += " until " + phrase.End(d.Until)
	}
	told := d.By + " " + what + ": " + d.Reason
	if r := d.Revoked; r != nil {
		told += "; " + r.By + " revoked this on " + phrase.Moment(r.At) + ": " + r.Reason
	}
	return told
}

// EventLink returns the path of the page that explains an event.
func EventLink(e trust.Event) string {
	if e.Type == trust.EventWithheld {
		return phrase.ReportsLink(e.Server)
	}
	// What was decided, or is still to be, is about the release as a whole.
	if e.Type == trust.EventRefused || e.Decision != nil {
		return phrase.ServerLink(e.Server, e.Version)
	}
	if e.From != 0 {
		return phrase.DiffLink(e.Server, e.From, e.To)
	}
	if e.Point != 0 {
		return phrase.PointLink(e.Server, e.Point)
	}
	return phrase.ServerLink(e.Server, e.Version)
}

// EventTitle tells of an event in one line: who did what, or else what changed and why.
func EventTitle(e trust.Event) string {
	release := phrase.Name(e.Server, e.Version)
	switch {
	case e.Type == trust.EventWithheld:
		return "A guard reported definitions of " + release + " that nobody has approved"
	case e.Type == trust.EventRefused:
		cause := visible.Cut(cmp.Or(e.Cause, e.Why.Message), longestCause)
		return "A guard asked for " + release + ", which is not allowed: " + cause
	case e.Decision != nil:
		return deed(*e.Decision) + ", so " + outcome(e)
	}
	title := release + " is " + string(e.State)
	if e.PreviousState != "" && e.PreviousState != e.State {
		title = release + " went from " + string(e.PreviousState) + " to " + string(e.State)
	}
	if e.Verdict != "" {
		title += " (" + phrase.Words(e.Verdict) + ")"
	}
	if e.Type == trust.EventLapsed {
		title += ", because a waiver ended"
	}
	if e.Cause != "" {
		title += ": " + visible.Cut(e.Cause, longestCause)
	}
	return title
}

const longestCause = 200

// EventSummary returns what there is to say of an event beyond its title, or "".
func EventSummary(e trust.Event) string {
	switch d := e.Decision; {
	case d != nil && d.Revoked != nil:
		return "Reason: " + d.Revoked.Reason
	case d != nil:
		return "Reason: " + d.Reason
	case e.Summary == e.Cause:
		return ""
	default:
		return e.Summary
	}
}

// deed says who made a decision or revoked it, and on what.
func deed(d trust.Decision) string {
	subject := phrase.Name(d.Server, d.Version)
	if d.Revoked != nil {
		return fmt.Sprintf("%s revoked decision %d, the %s of %s", d.Revoked.By, d.ID, phrase.Words(d.Kind), subject)
	}
	switch d.Kind {
	case trust.Approval:
		return d.By + " approved " + subject
	case trust.Denial:
		return d.By + " denied " + subject
	case trust.Waiver:
		return d.By + " waived a finding of " + subject
	default:
		return fmt.Sprintf("%s recorded a %s of %s", d.By, phrase.Words(d.Kind), subject)
	}
}

// outcome says where a decision leaves the release that an event is about.
func outcome(e trust.Event) string {
	release := phrase.Name(e.Server, e.Version)
	if e.Decision.Server == e.Server && e.Decision.Version == e.Version {
		release = "it"
	}
	return fmt.Sprintf("%s is %s (%s)", release, phrase.Allowed(*e.Allowed), e.State)
}

// Order returns what a watch gives its server, as the flags of `watch add`. It holds references, never secrets.
func Order(o store.Order) string {
	var words []string
	if o.Program != "" {
		words = append(words, "(command "+phrase.ShellWord(o.Program)+")")
	}
	for _, name := range slices.Sorted(maps.Keys(o.Env)) {
		words = append(words, "--env", phrase.ShellWord(name))
	}
	for _, name := range slices.Sorted(maps.Keys(o.Headers)) {
		words = append(words, "-H", phrase.ShellWord(name))
	}
	if len(words) > 0 && len(o.Args) > 0 {
		words = append(words, "--")
	}
	for _, arg := range o.Args {
		words = append(words, phrase.ShellWord(arg))
	}
	return strings.Join(words, " ")
}
