// Package diff lists what differs between two observations. It gives no verdict.
//
// [Parse] makes an observation ready to compare, and [Between] compares two. Its
// [Result] holds one [Change] for each place edited: in what the server lists, in
// the release, and in what the sandbox saw it do. [Group] folds an edit that is
// repeated in many tools into one. [Match] and [Edits] serve a caller that
// follows single tools, also across a renaming.
//
// Values are compared by meaning, so the order of keys, of tools and of an enum
// does not count, and nor does text that changes by itself, such as a clock. What
// one side does not record is never a change. Nothing here reads a file, the
// network or the time.
package diff

import (
	"strconv"
	"strings"
	"unicode"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Kind says what sort of edit a [Change] is.
type Kind string

// The kinds of change.
const (
	Added   Kind = "added"
	Removed Kind = "removed"
	Changed Kind = "changed"
	Renamed Kind = "renamed"
)

// Subject is the sort of thing that a [Change] is about. It is a singular noun.
type Subject string

// The subjects within a manifest.
const (
	Tool        Subject = "tool"
	Prompt      Subject = "prompt"
	Resource    Subject = "resource"
	Template    Subject = "resource template"
	Skill       Subject = "skill"
	Description Subject = "description" // also titles and the server's instructions
	Parameter   Subject = "parameter"
	Constraint  Subject = "constraint"
	Annotation  Subject = "annotation"
	Field       Subject = "field"    // anything else that was sent
	Spelling    Subject = "spelling" // the same meaning, written another way
)

// The subjects within replies, whose paths start with /replies.
const (
	Content      Subject = "text"
	AppGrant     Subject = "app permission"
	Confirmation Subject = "confirmation"
)

// The subjects within a release, whose paths start with /package or /code.
const (
	Version       Subject = "version"
	Tarball       Subject = "tarball"
	Publisher     Subject = "publisher"
	Provenance    Subject = "provenance"
	InstallScript Subject = "install script"
	Dependency    Subject = "dependency"
	CodeHost      Subject = "host in the code"
	CodeMail      Subject = "mail address"
	CodeAPI       Subject = "sensitive API"
	CodeVariable  Subject = "environment variable"
)

// The subjects within behaviour, whose paths start with /behaviour.
const (
	Contact   Subject = "contacted host"
	DecoyRead Subject = "decoy read"
	DecoySent Subject = "decoy theft"
	Program   Subject = "program"
	Recipient Subject = "recipient"
)

// Effect says which way a constraint moved.
type Effect string

// The effects. A change that is neither has none.
const (
	Loosened  Effect = "loosened"
	Tightened Effect = "tightened"
)

// Change is one edit.
type Change struct {
	Kind Kind             `json:"kind"`
	Path observation.Path `json:"path"`
	// Before is absent for an addition, and After for a removal.
	Before observation.Value `json:"before"`
	After  observation.Value `json:"after"`
	// Summary says in a few words what happened. It may quote a server's text.
	Summary string `json:"summary"`
	// Also lists the other places where the very same edit was made.
	Also []observation.Path `json:"also,omitempty"`

	Subject Subject `json:"subject"`
	Effect  Effect  `json:"effect,omitempty"`
	// Item is the path of the tool, prompt or resource that the edit is in.
	Item observation.Path `json:"item,omitempty"`
	// Name is that item's name, and Parameter the input that the edit is in.
	Name      string `json:"-"`
	Parameter string `json:"-"`
	// Keyword is the member that was edited, such as "enum".
	Keyword string `json:"-"`
	// Position is where the package's code has it.
	Position observation.Position `json:"position,omitzero"`

	// what is Summary without the item's name.
	what string
}

func kindOf(before, after observation.Value) Kind {
	switch {
	case !before.Exists():
		return Added
	case !after.Exists():
		return Removed
	}
	return Changed
}

// Group folds the same edit of several items into the first, keeping the order.
func Group(changes []Change) []Change {
	type edit struct{ within, what, before, after string }
	grouped := make([]Change, 0, len(changes))
	first := map[edit]int{}
	for _, c := range changes {
		if c.Item != "" && c.what != "" {
			key := edit{strings.TrimPrefix(string(c.Path), string(c.Item)), c.what, c.Before.String(), c.After.String()}
			if i, seen := first[key]; seen {
				grouped[i].Also = append(grouped[i].Also, c.Path)
				continue
			}
			first[key] = len(grouped)
		}
		grouped = append(grouped, c)
	}
	for _, i := range first {
		if c := &grouped[i]; len(c.Also) > 0 {
			c.Summary = shown(c.Name) + " and " + strconv.Itoa(len(c.Also)) + " more: " + c.what
		}
	}
	return grouped
}

// shown fits a server's text into a summary: short, with secrets redacted and
// invisible characters spelled out.
func shown(text string) string {
	const most, examined = 60, 1000
	var b strings.Builder
	count := 0
	for _, r := range observation.RedactSecrets(text[:min(len(text), examined)]) {
		count++
		switch {
		case count > most:
			return b.String() + "…"
		case unicode.IsPrint(r) && !unicode.In(r, unicode.Variation_Selector,
			unicode.Other_Default_Ignorable_Code_Point):
			b.WriteRune(r)
		default:
			b.WriteString(strings.Trim(strconv.QuoteRuneToASCII(r), "'"))
		}
	}
	return b.String()
}
