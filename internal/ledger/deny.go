package ledger

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/Masterminds/semver/v3"
	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Deny bans one release or, with no version, every release there is or will be.
// The server need not have been probed. named holds, by version, what an entry in
// the MCP registry resolves to, and may be nil.
func (l *Ledger) Deny(ctx context.Context, ref Ref, named map[string]store.Target, sig Signature) (Decided, error) {
	return l.decide(ctx, ref.Server, sig, func(b *book) ([]store.Decision, error) {
		if ref.Point = 0; len(named) > 0 {
			maps.Copy(named, b.server.Notes.Named) // an earlier denial keeps its reach
			b.server.Notes.Named = named
		}
		if !namesRelease(ref) {
			return nil, refuse(Invalid, "%.100q is a tag or a range: name one release, or none to deny them all", ref.Version)
		}
		for _, r := range b.releases {
			if sameRelease(ref, r.version) && !b.hasProbed(ref.Version) {
				ref.Version = r.version
			}
		}
		d := store.Decision{Kind: store.Denial, Subject: ref.String(), Version: ref.Version}
		if _, p, err := b.find(ref); err == nil {
			d.Point = p.Seq
		}
		return []store.Decision{d}, nil
	})
}

// namesRelease is false for a version that no release can have, which would ban nothing.
func namesRelease(ref Ref) bool {
	var err error
	switch ecosystem, _, _ := strings.Cut(ref.Server, ":"); {
	case ref.Version == "":
	case ecosystem == string(observation.NPM):
		_, err = semver.StrictNewVersion(strings.TrimPrefix(ref.Version, "v"))
	case ecosystem == string(observation.PyPI):
		_, err = pep440.Parse(ref.Version)
	}
	return err == nil
}

// sameRelease reports whether an installer would take a reference to mean a version.
func sameRelease(ref Ref, version string) bool {
	switch ecosystem, _, _ := strings.Cut(ref.Server, ":"); observation.Ecosystem(ecosystem) {
	case observation.NPM:
		return strings.TrimPrefix(ref.Version, "v") == strings.TrimPrefix(version, "v")
	case observation.PyPI:
		a, errA := pep440.Parse(ref.Version)
		b, errB := pep440.Parse(version)
		return errA == nil && errB == nil && a.Equal(b)
	}
	return ref.Version == version
}

// Revocable reports whether a kind of decision can be undone.
func Revocable(kind store.DecisionKind) bool {
	return kind == store.Approval || kind == store.Waiver || kind == store.Denial
}

// Revoke undoes an approval, a waiver or a denial. It stays on record, with who
// undid it and why.
func (l *Ledger) Revoke(ctx context.Context, id int64, sig Signature) (decided Decided, err error) {
	if err := sig.validate(); err != nil {
		return decided, err
	}
	named, err := l.store.Decision(ctx, id)
	switch {
	case errors.Is(err, store.ErrNotFound):
		return decided, refuse(Unknown, "there is no decision %d; `mcpsonde decisions` lists them", id)
	case err != nil:
		return decided, err
	case !Revocable(named.Kind):
		return decided, refuse(
			Invalid,
			"decision %d is a %s, which a later one replaces; only approvals, waivers and denials are revoked",
			id,
			named.Kind,
		)
	}
	isNamed := func(d store.Decision) bool { return d.ID == id }
	err = l.write(ctx, named.Server, change{
		edit: func(b *book) (cause, error) {
			if undone := b.decisions[slices.IndexFunc(b.decisions, isNamed)].Revoked; undone != nil {
				return cause{}, refuse(Invalid, "decision %d has already been revoked, by %s", id, undone.By)
			}
			for i, d := range b.decisions {
				// One act of approving is on record once for each way that the release was probed.
				sameAct := d.Kind == store.Approval && named.Kind == d.Kind && d.Version == named.Version &&
					d.By == named.By && d.Reason == named.Reason && d.At.Equal(named.At) &&
					!d.OfDefinition() && !named.OfDefinition()
				if isNamed(d) || sameAct && d.Revoked == nil {
					b.decisions[i].Revoked = &store.Revocation{By: sig.By, Reason: sig.Reason, At: b.now.UTC().Truncate(time.Second)}
					b.amended = append(b.amended, i)
				}
			}
			return cause{kind: store.EventDecided, point: b.bySeq[named.Point], banning: named.Kind == store.Denial}, nil
		},
		done: func(_ *store.Tx, b *book, _ outcome) error {
			decided.Decision = b.decisions[slices.IndexFunc(b.decisions, isNamed)]
			return nil
		},
	})
	if err == nil {
		decided.Status, err = l.Status(ctx, named.Server, named.Version)
	}
	return decided, err
}

// Decisions returns the approvals, waivers and denials of one server or, if
// server is "", of all, oldest first. Those that have ended or were revoked are among them.
func (l *Ledger) Decisions(ctx context.Context, server string, after int64, limit int) ([]store.Decision, error) {
	return l.store.DecisionsAfter(ctx, "", server, after, limit)
}

// bans returns the server's denials under its own id, and under the ids of the
// packages that they resolve to. The reverse is looked up when a state is read.
func (b *book) bans(standings []store.Standing) []store.Ban {
	var bans []store.Ban
	for _, d := range b.decisions {
		if d.Kind != store.Denial || d.Revoked != nil {
			continue
		}
		bans = append(bans, store.Ban{Server: d.Server, Version: d.Version, Decision: d.ID})
		for version, target := range b.server.Notes.Named {
			if d.Version == "" {
				bans = append(bans, store.Ban{Server: target.Server, Decision: d.ID})
			} else if d.Version == version && target.Version != "" {
				bans = append(bans, store.Ban{Server: target.Server, Version: target.Version, Decision: d.ID})
			}
		}
		denied, bytes := Ref{Server: d.Server, Version: d.Version}, b.bytesDenied(d)
		for _, s := range standings {
			switch {
			case d.Version != "" && d.Version != s.Version && (sameRelease(denied, s.Version) || s.Integrity == bytes):
				bans = append(bans, store.Ban{Server: d.Server, Version: s.Version, Decision: d.ID})
			case s.Target.Server == "", strings.HasPrefix(d.Server, s.Target.Server+"+"):
				// The denial of a package with others beside it leaves the package alone.
			case d.Version == "":
				bans = append(bans, store.Ban{Server: s.Target.Server, Decision: d.ID})
			case d.Version == s.Version && s.Seq != 0:
				bans = append(bans, store.Ban{Server: s.Target.Server, Version: s.Target.Version, Decision: d.ID})
			}
		}
	}
	return bans
}

// bytesDenied returns the digest that a denial's version stood for when it was
// made, or at its first probe. An image has the same under each of its tags.
func (b *book) bytesDenied(d store.Decision) string {
	for _, p := range b.points {
		if p.Version == d.Version && p.Seq >= d.Point && p.Ecosystem == observation.OCI && p.Integrity != "" {
			return p.Integrity
		}
	}
	return d.Version // which may be a digest itself
}

func (b *book) denialOf(ctx context.Context, p *store.Point) (*policies.Statement, error) {
	id, err := b.reader.DenialOf(ctx, p.Server, p.Version, p.Judgement.Facts.Target)
	// A probe is judged before its bans are stored, and a tag may have moved off a denied image.
	own := slices.ContainsFunc(b.decisions, func(d store.Decision) bool { return d.ID == id })
	if own && p.Ecosystem == observation.OCI && p.Judgement.Facts.Target.Server == "" {
		id = 0
	}
	for _, ban := range b.bans([]store.Standing{{Version: p.Version, Integrity: p.Integrity}}) {
		if ban.Server == p.Server && (ban.Version == p.Version || ban.Version == "") {
			id = cmp.Or(id, ban.Decision)
		}
	}
	if id == 0 || err != nil {
		return nil, err
	}
	d, err := b.reader.Decision(ctx, id)
	return &policies.Statement{By: d.By, Text: d.Reason, At: d.At}, err
}
