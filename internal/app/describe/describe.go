// Package describe puts decisions and events into words, for the commands, the pages and webhooks.
package describe

import (
	"cmp"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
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
		if what = "waived finding " + d.Subject; d.About != "" {
			what += " (" + strings.TrimSuffix(d.About, ".") + ")"
		}
	case trust.Denial:
		what = "denied " + cmp.Or(d.Version, "every release")
	case trust.ToolDenial:
		what = "denied the tool " + d.Subject + " in every release"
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
	if e.From != 0 {
		return phrase.DiffLink(e.Server, e.From, e.To)
	}
	if e.Point != 0 {
		return phrase.PointLink(e.Server, e.Point)
	}
	return phrase.ServerLink(e.Server, e.Version)
}

// EventTitle tells of an event in one line.
func EventTitle(e trust.Event) string {
	title := phrase.Name(e.Server, e.Version) + " is " + string(e.State)
	if e.PreviousState != "" && e.PreviousState != e.State {
		title = phrase.Name(e.Server, e.Version) + " went from " + string(e.PreviousState) + " to " + string(e.State)
	}
	if e.Verdict != "" {
		title += " (" + phrase.Words(e.Verdict) + ")"
	}
	return title
}
