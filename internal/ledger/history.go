package ledger

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// History is a server's releases, or a remote's distinct manifests, oldest first.
type History struct {
	Server string `json:"server"`
	// Tool is set when the history follows one tool.
	Tool      string           `json:"tool,omitempty"`
	Entries   []Entry          `json:"entries"`
	Decisions []store.Decision `json:"decisions"`
}

// Entry is one line of a history.
type Entry struct {
	Version    string               `json:"version"`
	ObservedAt time.Time            `json:"observed_at"`
	FirstSeen  time.Time            `json:"first_seen"`
	LastSeen   time.Time            `json:"last_seen"`
	State      policies.State       `json:"state"`
	Reason     *observation.Failure `json:"reason"`
	Grade      *string              `json:"grade"`
	Score      *int                 `json:"score"`
	// Verdict is nil when no complete entry comes before this one.
	Verdict  *policies.Verdict `json:"verdict"`
	Summary  string            `json:"summary"`
	Approved bool              `json:"approved"`
	Digest   string            `json:"digest"`
	Denied   bool              `json:"denied,omitempty"`
	// Outage marks a time when a remote could not be seen, which has ended.
	Outage bool `json:"outage,omitempty"`
	// Point decided the state. From and To are the step that has the verdict.
	Point int64 `json:"point"`
	From  int64 `json:"from,omitempty"`
	To    int64 `json:"to,omitempty"`
	// Changes holds the edits to the tool that is being followed.
	Changes []policies.Change `json:"changes,omitempty"`
}

// History returns a server's history, which is empty if it was never probed.
// If tool is not "", each entry's summary and changes are about that tool alone.
func (l *Ledger) History(ctx context.Context, server, tool string) (History, error) {
	h := History{Server: server, Tool: tool, Entries: []Entry{}, Decisions: []store.Decision{}}
	err := l.read(ctx, server, func(b *book) error {
		h.Decisions = b.decisions
		var lines []release
		for _, r := range b.releases {
			lines = append(lines, r.entries()...)
		}
		for _, line := range lines {
			h.Entries = append(h.Entries, line.entry())
		}
		if tool != "" {
			return l.follow(ctx, b, lines, &h)
		}
		h.Entries = withOutages(h.Entries, b)
		standings, err := b.reader.Standings(ctx, server)
		denials := byVersion(standings)
		for i, e := range h.Entries {
			// Of a remote's entries, only the last is the present.
			if denials[e.Version].Denial != 0 && !e.Outage && (e.Version != "" || i == len(h.Entries)-1) {
				h.Entries[i].State, h.Entries[i].Denied = policies.Fail, true
			}
		}
		return err
	})
	if len(h.Entries) == 0 && Is(err, Unknown) {
		h.Decisions, err = l.store.Decisions(ctx, server)
	}
	return h, err
}

// withOutages adds a line for each outage that has ended, before the list that
// was seen again after it.
func withOutages(entries []Entry, b *book) []Entry {
	for _, o := range b.server.Notes.Outages {
		i := slices.IndexFunc(entries, func(e Entry) bool { return e.Version == o.Version && e.LastSeen.After(o.To) })
		if o.Ended && i >= 0 {
			entries = slices.Insert(entries, i, Entry{
				Version:    o.Version,
				ObservedAt: o.To,
				FirstSeen:  o.From,
				LastSeen:   o.To,
				Outage:     true,
				State:      policies.Insufficient,
				Reason:     o.Reason,
				Summary:    o.Reason.Message,
				Digest:     b.bySeq[o.Point].Digest,
				Point:      o.Point,
			})
		}
	}
	return entries
}

func (r release) entry() Entry {
	p := r.deciding()
	j, last := p.Judgement, r.newest().LastSeen
	e := Entry{
		Version: r.version, ObservedAt: last, FirstSeen: r.points[0].FirstSeen, LastSeen: last,
		State: j.State, Reason: j.Reason, Grade: j.Grade, Score: j.Score,
		Approved: j.Approved, Digest: p.Digest, Point: p.Seq,
	}
	if step := r.step(); step != nil {
		e.Verdict, e.Summary = &step.Judgement.Verdict, step.Judgement.Summary
		e.From, e.To = step.Judgement.Previous, step.Seq
	}
	if j.Reason != nil && (e.Verdict == nil || *e.Verdict == policies.VerdictInsufficient) {
		e.Summary = j.Reason.Message
	}
	return e
}

// follow rewrites each entry to tell of one tool.
func (l *Ledger) follow(ctx context.Context, b *book, lines []release, h *History) error {
	var previous *observation.Observation
	everListed := false
	for i, line := range lines {
		p := line.listLike(line.newest())
		if !p.Complete {
			continue
		}
		o, err := b.reader.Observation(ctx, p) // not kept: a long history would not fit
		if err != nil {
			return err
		}
		listed := slices.ContainsFunc(
			o.Manifest().Parse().Tools.All,
			func(t observation.Item) bool { return t.Name == h.Tool },
		)
		everListed = everListed || listed
		e := &h.Entries[i]
		if previous != nil {
			e.Changes = changesTo(h.Tool, l.Policy.Compare(previous, o).Changes)
		}
		e.Summary, previous = toolSummary(e.Changes, listed, previous == nil), o
	}
	if !everListed {
		return refuse(Unknown, "%s has never listed a tool called %q", h.Server, h.Tool)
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
