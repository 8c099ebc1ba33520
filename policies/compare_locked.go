package policies

import (
	"fmt"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Locked is what a lock file holds of a server.
type Locked struct {
	// Observation has one listing. Of a package it may have the digest, the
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
		return p.Compare(lockable(old, old.Manifest()), o)
	}
	now := o.Manifest().Parse()
	was := locked.Volatile.Reconcile(old.Manifest().Parse(), now, old.ObservedAt, o.ObservedAt)
	before, after := lockable(old, was.Manifest()), lockable(o, o.Manifest())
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
	if c.Verdict == Unchanged {
		if unseen := unseenPart(was, now, otherCode && wasRead(old.Code) && !wasRead(o.Code)); unseen != nil {
			c.Verdict, c.New.Reason = VerdictInsufficient, unseen
		} else if was.Digest() != now.Digest() {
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

// lockable cuts an observation down to the facts that a lock file holds, so that
// nothing else can seem to have changed.
func lockable(o *observation.Observation, m observation.Manifest) *observation.Observation {
	cut := &observation.Observation{
		Format: observation.Format, Kind: observation.KindList, Server: o.Server, Version: o.Version,
		Listings: []observation.Listing{{Manifest: m}}, Code: o.Code,
	}
	if o.Package != nil {
		cut.Package = &observation.Package{Unpacked: o.Package.Unpacked, InstallScripts: o.Package.InstallScripts}
	}
	return cut
}

// unseenPart says what the lock file holds and this probe could not see, or returns nil.
func unseenPart(was, now observation.Surface, codeLost bool) *observation.Failure {
	for i, list := range now.Lists() {
		if !list.Known && was.Lists()[i].Known {
			message := fmt.Sprintf("the list %s could not be read", list.Path)
			return &observation.Failure{Code: observation.ProtocolError, Message: message, Hint: "Check again."}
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
