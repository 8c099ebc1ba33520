package web

import (
	"bytes"
	"encoding/json"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	changesShown = 200
	// sharedContext is how many unchanged characters stand on each side of an edit.
	sharedContext = 200
	// wordBudget is how long a page may spend comparing words. After it, texts
	// are shown whole.
	wordBudget = 2 * time.Second
)

type change struct {
	policies.Change
	// Edits is the text word by word, and TwoSided is set if it has a before and an after.
	Edits    []phrase.Edit
	TwoSided bool
	// Whole is all of an item that came or went, where Edits has only its description.
	Whole string
}

// wordDiffer makes the changes of one page ready to be shown.
type wordDiffer struct {
	deadline time.Time
	// whole keeps all the unchanged text. Without it, abridged is set once any has been left out.
	whole, abridged bool
}

func (w *wordDiffer) diffOf(c policies.Change) change {
	before, after := phrase.Gist(c.Change)
	out := change{Change: c, TwoSided: before != "" && after != ""}
	if out.TwoSided && time.Now().Before(w.deadline) {
		out.Edits = phrase.WordDiff(before, after)
	} else {
		whole := []phrase.Edit{{Text: before, Removed: true}, {Text: after, Added: true}}
		out.Edits = slices.DeleteFunc(whole, func(e phrase.Edit) bool { return e.Text == "" })
	}
	if short := phrase.Elide(out.Edits, sharedContext); !w.whole && !slices.Equal(short, out.Edits) {
		out.Edits, w.abridged = short, true
	}
	if c.Kind == diff.Added && after != phrase.Shown(c.After) {
		out.Whole = indented(c.After)
	} else if c.Kind == diff.Removed && before != phrase.Shown(c.Before) {
		out.Whole = indented(c.Before)
	}
	return out
}

// indented lays JSON out for reading. Deep nesting would multiply its size, so
// a large or deep value stays on one line.
func indented(value observation.Value) string {
	compact := value.String()
	var out bytes.Buffer
	if len(compact) > 64<<10 || depth(value) > 20 || json.Indent(&out, []byte(compact), "", " ") != nil {
		return compact
	}
	return out.String()
}

func depth(value observation.Value) int {
	deepest := 0
	for _, item := range value.Items {
		deepest = max(deepest, depth(item))
	}
	for _, member := range value.Members {
		deepest = max(deepest, depth(member.Value))
	}
	return deepest + 1
}
