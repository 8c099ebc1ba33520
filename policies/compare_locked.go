package policies

import (
	"cmp"
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Locked is what a lock file holds of a server.
type Locked struct {
	// Observation has one listing, and may have another for MCP Apps. Of a package it may have the digest, the
	// install scripts and the facts read from the code.
	Observation *observation.Observation
	// Volatile holds the places that were seen to change by themselves. A number
	// that has begun to move since then is drift.
	Volatile observation.Volatility
	// Waivers are the findings that the server was locked in spite of.
	Waivers []Waiver
}

// Verification is a server measured against a lock file.
type Verification struct {
	*Comparison
	// State is fail for drift or a blocking finding, else insufficient or pass.
	State State `json:"state"`
	// Drift is set for any verdict but unchanged and insufficient.
	Drift bool `json:"drift"`
	// Blocking are the high and critical findings that the file does not accept.
	Blocking []Finding `json:"blocking"`
}

// Blocking returns the findings that fail a report. It is never nil.
func (r *Report) Blocking() []Finding {
	return slices.DeleteFunc(append([]Finding{}, r.Findings...), func(f Finding) bool {
		return f.Waived || !f.Severity.AtLeast(High)
	})
}

// Verify says whether a server is still what was locked, and is fit to run.
func (p *Policy) Verify(locked Locked, o *observation.Observation) Verification {
	v := Verification{
		Comparison: p.drift(locked, o), State: Pass,
		Blocking: p.Judge(Case{Observation: o, Waivers: locked.Waivers}).Blocking(),
	}
	if missed := MissedMalwareCheck(o); missed != nil && v.New.Reason == nil {
		v.New.Reason = missed
		if v.Verdict == Unchanged {
			v.Verdict = VerdictInsufficient
		}
	}
	v.Drift = v.Verdict != Unchanged && v.Verdict != VerdictInsufficient
	if v.Drift || len(v.Blocking) > 0 {
		v.State = Fail
	} else if v.Verdict == VerdictInsufficient {
		v.State = Insufficient
	}
	return v
}

func (p *Policy) drift(locked Locked, o *observation.Observation) *Comparison {
	old := locked.Observation
	if !o.Complete() {
		return p.Compare(lockable(old, []observation.Manifest{old.Manifest()}), o)
	}
	was, now := locked.against(o)
	before, after := lockable(old, manifestsOf(was)), lockable(o, manifestsOf(now))
	otherCode := old.Version != o.Version || o.Package != nil && o.Package.Local
	incomparable := wasRead(o.Code) && (old.Code == nil || old.Code.Reader != o.Code.Reader)
	if incomparable {
		before.Code = nil
	}
	c := p.Compare(before, after)
	c.New.ObservedAt = &o.ObservedAt
	if incomparable && otherCode {
		c.Notes = append(c.Notes, "The code was not compared, because another release of mcpsonde locked this server: "+
			"run `mcpsonde lock` again.")
	}
	if was[0].Skills.Unasked || old.AppsListing() < 0 && hasApps(o) {
		c.Notes = append(c.Notes, "Its apps or skills were not compared, because the file does not record them: "+
			"run `mcpsonde lock` again.")
	}
	if c.Verdict == Unchanged {
		unseen := cmp.Or(unseenApps(old, o), unseenPart(was, now, otherCode && wasRead(old.Code) && !wasRead(o.Code)))
		if unseen != nil {
			c.Verdict, c.New.Reason = VerdictInsufficient, unseen
		} else if !slices.EqualFunc(was, now, sameItems) {
			c.Verdict, c.Summary = Changed, "it lists something that could not be read when it was locked"
		}
	}
	if from, to := integrityOf(old), integrityOf(o); from != "" && old.Version == o.Version && from != to {
		c.Notes = append(c.Notes, "The same version now has other bytes: "+from+" became "+to+".")
		if c.Verdict == Unchanged || c.Verdict == VerdictInsufficient {
			c.Verdict, c.Summary = Changed, "the package was replaced"
		}
	}
	return c
}

// hasApps reports whether a probe was shown a listing for clients with MCP Apps, or asked for an app.
func hasApps(o *observation.Observation) bool {
	return o.AppsListing() > 0 || o.Replies.Asked(observation.AppReply) > 0
}

// against returns the locked listings and their counterparts in o: the plain client's and, if both
// have it, that for MCP Apps. The locked ones have o's words for whatever changes by itself.
func (l Locked) against(o *observation.Observation) (was, now []observation.Surface) {
	old, pairs := l.Observation, [][2]int{{0, 0}}
	if i, j := old.AppsListing(), o.AppsListing(); i >= 0 && j >= 0 {
		pairs = append(pairs, [2]int{i, j})
	}
	for _, pair := range pairs {
		live := o.Listings[pair[1]].Manifest.Parse()
		now = append(now, live)
		was = append(was, l.Volatile.Reconcile(old.Listings[pair[0]].Manifest.Parse(), live, old.ObservedAt, o.ObservedAt))
	}
	return was, now
}

func manifestsOf(surfaces []observation.Surface) (manifests []observation.Manifest) {
	for _, s := range surfaces {
		manifests = append(manifests, s.Manifest())
	}
	return manifests
}

// sameItems leaves out skills that the locked side never asked for.
func sameItems(was, now observation.Surface) bool {
	if was.Skills.Unasked {
		now.Skills.All = nil
	}
	return was.Digest() == now.Digest()
}

// lockable cuts an observation down to the facts that a lock file holds, so that
// nothing else can seem to have changed. A second manifest is that for MCP Apps.
func lockable(o *observation.Observation, manifests []observation.Manifest) *observation.Observation {
	cut := &observation.Observation{
		Format: observation.Format, Kind: observation.KindList, Server: o.Server, Version: o.Version,
		Listings: []observation.Listing{{Manifest: manifests[0]}}, Code: o.Code,
	}
	if len(manifests) > 1 {
		cut.Listings = append(cut.Listings, observation.Listing{
			Client: observation.AppsClient, Launch: 2, Apps: true, Manifest: manifests[1],
		})
		cut.Replies = withoutExcerpts(o.Replies)
	}
	if o.Package != nil {
		cut.Package = &observation.Package{Unpacked: o.Package.Unpacked, InstallScripts: o.Package.InstallScripts}
	}
	return cut
}

// withoutExcerpts leaves flagged text to the findings, which a lock file can accept.
func withoutExcerpts(replies *observation.Replies) *observation.Replies {
	if replies == nil {
		return nil
	}
	cut := new(*replies)
	cut.All = slices.Clone(cut.All)
	for i := range cut.All {
		cut.All[i].Excerpts = nil
	}
	return cut
}

func unread(what string) *observation.Failure {
	return &observation.Failure{
		Code:    observation.ProtocolError,
		Message: what + " could not be read",
		Hint:    "Check again.",
	}
}

// unseenApps says what the lock file holds about MCP Apps and this probe could not see, or returns nil.
func unseenApps(locked, o *observation.Observation) *observation.Failure {
	if locked.AppsListing() >= 0 && o.AppsListing() < 0 {
		return unread("what it shows a client with MCP Apps")
	}
	covered := o.ReplyCoverage()
	for _, r := range locked.Replies.List() {
		if r.Kind == observation.AppReply && r.Outcome == observation.OutcomeOK && !covered.Has(r.Path()) {
			return unread("the app " + words.Clip(r.Name, 200))
		}
	}
	return nil
}

// unseenPart says what else the lock file holds and this probe could not see, or returns nil.
func unseenPart(was, now []observation.Surface, codeLost bool) *observation.Failure {
	for n, surface := range now {
		for i, list := range surface.Lists() {
			if !list.Known && was[n].Lists()[i].Known {
				return unread("the list " + string(list.Path))
			}
		}
	}
	if !codeLost {
		return nil
	}
	return &observation.Failure{
		Code: observation.Unsupported, Message: "this release's code could not be read, though the locked one's could",
		Hint: "Look at the package, and run `mcpsonde lock` if it is sound.",
	}
}

func wasRead(code *observation.Code) bool { return code != nil && code.Files > 0 }

func integrityOf(o *observation.Observation) string {
	if o.Package == nil || o.Package.Local {
		return ""
	}
	return o.Package.Integrity
}
