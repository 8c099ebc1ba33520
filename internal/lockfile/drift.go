package lockfile

import (
	"fmt"

	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Drift compares a new observation with the entry. Both sides are cut down to
// what the file holds, so that nothing else can seem to have changed. Any verdict
// but unchanged and insufficient is drift.
func (e Entry) Drift(policy *policies.Policy, o *observation.Observation) *policies.Comparison {
	if !o.Complete() {
		return policy.Compare(e.Observation(), o)
	}
	now := NewEntry(store.Order{}, o, nil)
	before, after := e.Observation(), now.Observation()
	c := policy.Compare(before, after)
	c.New.ObservedAt = &o.ObservedAt
	if c.Verdict == policies.Unchanged {
		was, is := before.Manifest().Parse(), after.Manifest().Parse()
		for i, list := range is.Lists() {
			if !list.Known && was.Lists()[i].Known {
				c.Verdict, c.New.Reason = policies.VerdictInsufficient, &observation.Failure{
					Code: observation.ProtocolError, Message: fmt.Sprintf("the list %s could not be read", list.Path), Hint: "Check again.",
				}
			}
		}
		if c.Verdict == policies.Unchanged && was.Digest() != is.Digest() {
			c.Verdict, c.Summary = policies.Changed, "it lists something that could not be read when it was locked"
		}
	}
	if e.Integrity != "" && e.Version == now.Version && e.Integrity != now.Integrity {
		c.Notes = append(c.Notes, "The same version now has other bytes: "+e.Integrity+" became "+now.Integrity+".")
		if c.Verdict == policies.Unchanged || c.Verdict == policies.VerdictInsufficient {
			c.Verdict, c.Summary = policies.Changed, "the package was replaced"
		}
	}
	return c
}
