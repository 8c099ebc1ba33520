package ledger

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// History is a package's trees, or a remote's distinct manifests, oldest first.
type History struct {
	Server string `json:"server"`
	// Tool is set when the history follows one tool.
	Tool      string           `json:"tool,omitempty"`
	Entries   []trust.Entry    `json:"entries"`
	Decisions []trust.Decision `json:"decisions"`
}

// History returns a server's history, which is empty if it was never probed.
// If tool is not "", each entry's summary and changes are about that tool alone.
func (l *Ledger) History(ctx context.Context, server, tool string) (History, error) {
	history := History{Server: server, Tool: tool}
	err := l.view(ctx, server, func(h *trust.History, r store.Reader) error {
		row, err := r.Server(ctx, server)
		if err != nil && !errors.Is(err, store.ErrNotFound) {
			return err
		}
		if tool != "" {
			row.Alerts.Outages = nil
		}
		history.Entries, history.Decisions = h.Entries(row.Alerts), h.Concerning()
		if tool == "" || len(history.Entries) == 0 {
			return nil
		}
		return l.narrowToTool(ctx, r, &history)
	})
	return history, err
}

// narrowToTool rewrites each entry to tell of one tool.
func (l *Ledger) narrowToTool(ctx context.Context, r store.Reader, h *History) error {
	var previous *observation.Observation
	everListed := false
	for i := range h.Entries {
		e := &h.Entries[i]
		if e.List == nil {
			continue
		}
		o, err := r.Observation(ctx, e.List) // not kept: a long history would not fit
		if err != nil {
			return err
		}
		tools := o.Manifest().Parse().Tools.All
		listed := slices.ContainsFunc(tools, func(t observation.Item) bool { return t.Name == h.Tool })
		everListed = everListed || listed
		if previous != nil {
			e.Changes = changesTo(h.Tool, l.Policy.Compare(previous, o).Changes)
		}
		e.Summary = toolSummary(e.Changes, listed, previous == nil)
		previous = o
	}
	if !everListed {
		return trust.Refuse(trust.Unknown, "%s has never listed a tool called %q", h.Server, h.Tool)
	}
	return nil
}

func changesTo(tool string, changes []policies.Change) []policies.Change {
	root := observation.Path("/tools").Key(tool)
	within := func(p observation.Path) bool { return p == root || strings.HasPrefix(string(p), string(root)+"/") }
	var own []policies.Change
	for _, c := range changes {
		places := append([]observation.Path{c.Path}, c.Also...)
		if i := slices.IndexFunc(places, within); i >= 0 {
			c.Path, c.Also = places[i], nil
			own = append(own, c)
		} else if c.Kind == diff.Renamed && (c.Before.Str() == tool || c.After.Str() == tool) {
			own = append(own, c)
		}
	}
	return own
}

func toolSummary(changes []policies.Change, listed, first bool) string {
	switch {
	case len(changes) == 1:
		return changes[0].Summary
	case len(changes) > 1:
		return fmt.Sprintf("%s, and %d more", changes[0].Summary, len(changes)-1)
	case !listed:
		return "not listed"
	case first:
		return "listed"
	}
	return "the same"
}
