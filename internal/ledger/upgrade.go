package ledger

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Upgrade turns what a format before 7 stored into facts, and gives old decisions today's
// ids, once. It gives rise to no event, and goes on where it was if it is broken off.
func (l *Ledger) Upgrade(ctx context.Context) error {
	for stage, step := range []func(context.Context, *store.Tx, string) error{
		store.StageOld: l.upgradeOwnRows, store.StageFacts: l.upgradeDecisionsAndEntries,
		store.StageLinked: l.renameFindings,
	} {
		servers, err := l.store.AtStage(ctx, store.Stage(stage))
		if err != nil {
			return err
		}
		for _, server := range servers {
			err := l.locked(ctx, func(tx *store.Tx) error {
				if due, err := tx.Advance(ctx, server, store.Stage(stage)); err != nil || !due {
					return err // another process has done it meanwhile
				}
				return step(ctx, tx, server)
			})
			if err != nil {
				return fmt.Errorf("upgrading what is stored about %s: %w", server, err)
			}
		}
	}
	return nil
}

// WithOldEvidence returns the releases that may be relied on and that an earlier mcpsonde
// examined less thoroughly, the current ones first.
func (l *Ledger) WithOldEvidence(ctx context.Context) ([]trust.Ref, error) {
	var current, others []trust.Ref
	err := l.eachStanding(ctx, "", true, func(row store.Cached, c trust.Conditions) {
		// An entry's probe is filed under its package too.
		if row.OldEvidence == nil || row.Indirect || !row.WorthChecking(c) {
			return
		}
		release := trust.Ref{Server: row.Server, Version: row.Version}
		if row.Current {
			current = append(current, release)
		} else {
			others = append(others, release)
		}
	})
	return append(current, others...), err
}

// amend stores what add puts in a server's history, and caches nothing. The history is not
// judged, since damaged evidence must not keep a store from opening.
func (l *Ledger) amend(ctx context.Context, tx *store.Tx, server string, add func(*draft, *trust.History) error) error {
	d := &draft{Snapshot: l.snapshot(ctx, tx.Reader), reader: tx.Reader, causes: map[string]trust.Cause{}}
	h, err := d.Unjudged(server)
	if err != nil {
		return err
	}
	if err := add(d, h); err != nil && !errors.Is(err, trust.ErrDamaged) {
		return err
	}
	for _, changed := range d.Changed() {
		if err := tx.Invalidate(ctx, changed.Server); err != nil {
			return err
		}
	}
	return appendFacts(ctx, tx, &d.Added)
}

// upgradeOwnRows gives a server its canonical id, and puts on record what its notes and evidence say.
func (l *Ledger) upgradeOwnRows(ctx context.Context, tx *store.Tx, id string) error {
	notes, err := tx.OldNotes(ctx, id)
	if err != nil {
		return err
	}
	if err := tx.LimitEnds(ctx, id, trust.LatestEnd); err != nil {
		return err
	}
	server := prober.CanonicalServer(id)
	if server != id {
		if err := rename(ctx, tx, id, server); err != nil {
			return err
		}
	}
	return l.amend(ctx, tx, server, func(d *draft, h *trust.History) error {
		for _, f := range factsIn(notes, int64(len(h.Points))) {
			h.Add(f)
		}
		if slices.ContainsFunc(h.Decisions, func(d trust.Decision) bool { return d.Kind == trust.Denial }) {
			h.NoteSpellings()
		}
		for _, p := range h.Points {
			if err := upgradePoint(ctx, tx, d, h, p); err != nil && !errors.Is(err, trust.ErrDamaged) {
				return err
			}
		}
		return nil
	})
}

func rename(ctx context.Context, tx *store.Tx, from, to string) error {
	merged, err := tx.Rename(ctx, from, to)
	if err != nil || !merged {
		return err
	}
	points, err := tx.Points(ctx, to)
	if err != nil {
		return err
	}
	slices.SortStableFunc(points, func(a, b *trust.Point) int { return a.LastSeen.Compare(b.LastSeen) })
	for i, p := range points {
		p.Touched = int64(i + 1)
		if err := tx.PutPoint(ctx, p); err != nil {
			return err
		}
	}
	return nil
}

func factsIn(notes store.OldNotes, lastPoint int64) []trust.Fact {
	facts := []trust.Fact{{Kind: trust.Upgraded, Point: lastPoint}}
	if notes.Latest != "" {
		facts = append(facts, trust.Fact{Kind: trust.Tagged, Version: notes.Latest, At: notes.AskedAt, Point: lastPoint})
	}
	for _, version := range slices.Sorted(maps.Keys(notes.Notices)) {
		n := notes.Notices[version]
		f := trust.Fact{Kind: trust.Unreached, Version: version, At: n.At, Cause: n.Cause, Failures: n.Failures}
		if n.Withdrawn {
			f.Kind = trust.Gone
		} else if n.Replaced {
			f.Kind = trust.Replaced
		}
		facts = append(facts, f)
	}
	for _, version := range slices.Sorted(maps.Keys(notes.Named)) {
		target := notes.Named[version]
		target.Server = prober.CanonicalServer(target.Server)
		facts = append(facts, trust.Fact{Kind: trust.Names, Version: version, Target: target})
	}
	return facts
}

// upgradePoint puts a point's tree on record, with what OSV said of it.
func upgradePoint(ctx context.Context, tx *store.Tx, d *draft, h *trust.History, p *trust.Point) error {
	o, err := tx.Installation(ctx, p)
	if err != nil {
		return err
	}
	probe := &trust.Probe{Observation: o, Packages: Installed(o)}
	p.Tree = probe.Tree()
	if p.Tree == "" {
		return nil
	}
	if err := addTree(ctx, tx, p.Tree, o); err != nil {
		return err
	}
	if err := tx.PutPoint(ctx, p); err != nil {
		return err
	}
	if o.MalwareCheck() == observation.MalwareUnanswered {
		h.Add(trust.Fact{Kind: trust.Excused, Tree: p.Tree})
	}
	return d.noteMalware(ctx, o.Package, probe.Packages)
}

// upgradeDecisionsAndEntries rewrites what old decisions accept, and files an entry's
// evidence in its packages' histories.
func (l *Ledger) upgradeDecisionsAndEntries(ctx context.Context, tx *store.Tx, server string) error {
	// An old approval accepts what was not waived, and nothing that an entry is about to get from its package.
	for _, step := range []func(context.Context, *store.Tx, *draft, *trust.History) error{
		l.upgradeWaivers, upgradeApprovals, upgradeEvidence,
	} {
		err := l.amend(ctx, tx, server, func(d *draft, h *trust.History) error { return step(ctx, tx, d, h) })
		if err != nil {
			return err
		}
	}
	return nil
}

// renameFindings has a server's waivers and approvals name their findings by today's ids too.
func (l *Ledger) renameFindings(ctx context.Context, tx *store.Tx, server string) error {
	return l.amend(ctx, tx, server, func(_ *draft, h *trust.History) error {
		return l.renameIn(ctx, tx, h, trust.Waiver, trust.Approval)
	})
}

func (l *Ledger) upgradeWaivers(ctx context.Context, tx *store.Tx, _ *draft, h *trust.History) error {
	return l.renameIn(ctx, tx, h, trust.Waiver)
}

// renameIn adds today's ids to what some kinds of decision accept. A waiver holds for
// all of a server's evidence, and an approval accepts the findings of its own.
func (l *Ledger) renameIn(ctx context.Context, tx *store.Tx, h *trust.History, kinds ...trust.DecisionKind) error {
	decisions := slices.DeleteFunc(slices.Clone(h.Decisions), func(d trust.Decision) bool {
		acceptsNothing := d.Kind == trust.Approval && len(d.Accepts) == 0
		return !slices.Contains(kinds, d.Kind) || d.Server != h.Server || acceptsNothing
	})
	if len(decisions) == 0 {
		return nil
	}
	if err := h.Judge(); err != nil {
		return err
	}
	found := make([][]string, len(decisions))
	for _, p := range h.Points {
		renamed := map[policies.MadeOn]map[string][]string{}
		for i, d := range decisions {
			if d.Kind == trust.Approval && d.Point != p.Seq {
				continue
			}
			madeOn := policies.MadeOn(d.Point == p.Seq)
			if renamed[madeOn] == nil {
				c, err := h.Case(p)
				if err != nil {
					return err
				}
				renamed[madeOn] = l.Policy.RenamedFindings(c, madeOn)
			}
			for _, id := range append([]string{d.Subject}, d.Accepts...) {
				found[i] = append(found[i], renamed[madeOn][id]...)
			}
		}
	}
	for i, d := range decisions {
		if len(found[i]) == 0 {
			continue
		}
		d.Accepts = distinct(slices.Concat(d.Accepts, found[i]))
		if err := tx.PutAccepts(ctx, &d); err != nil {
			return err
		}
	}
	return nil
}

// upgradeApprovals gives each approval from before findings were kept with it those that count now.
func upgradeApprovals(ctx context.Context, tx *store.Tx, _ *draft, h *trust.History) error {
	for _, d := range h.Decisions {
		approvesRelease := d.Kind == trust.Approval && !d.OfDefinition()
		if d.Server != h.Server || !approvesRelease || d.Accepts != nil {
			continue
		}
		if err := h.Judge(); err != nil {
			return err
		}
		p, err := h.Find(trust.Ref{Point: d.Point})
		if err != nil {
			return err
		}
		d.Accepts = trust.Acceptable(p)
		if err := tx.PutAccepts(ctx, &d); err != nil {
			return err
		}
	}
	return nil
}

// upgradeEvidence lets a later answer from OSV withdraw a malware record that another server's
// evidence had, and links each point to the package that it ran.
func upgradeEvidence(ctx context.Context, tx *store.Tx, d *draft, h *trust.History) error {
	for _, p := range h.InOrderOfVersions() {
		o, err := tx.Installation(ctx, p)
		if errors.Is(err, trust.ErrDamaged) {
			continue
		}
		if err != nil {
			return err
		}
		if err := d.noteMalware(ctx, o.Package, h.Installed[p.Tree]); err != nil {
			return err
		}
		target := namedBy(o)
		if target.Server == "" || p.ThroughEntry() {
			continue
		}
		if target.Point, err = fileUnderPackage(ctx, tx, d, p, target); err != nil && !errors.Is(err, trust.ErrDamaged) {
			return err
		}
		if err := d.NoteProbedName(p, target); err != nil {
			return err
		}
	}
	return nil
}

// fileUnderPackage copies an entry's point to the history of its package, and returns its number there, or 0.
func fileUnderPackage(ctx context.Context, tx *store.Tx, d *draft, p *trust.Point, target trust.Ref) (int64, error) {
	o, err := tx.Observation(ctx, p)
	if err != nil {
		return 0, err
	}
	probe := (&trust.Probe{Observation: o, Packages: Installed(o)}).AsPackage(target)
	if probe == nil {
		return 0, nil
	}
	pkg, err := d.History(target.Server)
	if err != nil {
		return 0, err
	}
	copied, err := pkg.ObserveEarlier(probe, p)
	if err != nil {
		return 0, err
	}
	if o.MalwareCheck() == observation.MalwareUnanswered {
		pkg.Add(trust.Fact{Kind: trust.Excused, Tree: p.Tree})
	}
	return copied.Seq, nil
}
