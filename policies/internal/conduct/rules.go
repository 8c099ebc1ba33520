// Package conduct judges what a package did in the sandbox to its user's machine and keys.
package conduct

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The rules' ids.
const (
	persistence     = "permission.persistence"
	destruction     = "permission.destroys-files"
	remoteShell     = "permission.remote-shell"
	runsDownload    = "permission.runs-download"
	hiddenRecipient = "permission.hidden-recipient"
	misdirectedKey  = "credential.misdirected-key"
)

// Rules returns the rules on conduct, each under the check that it belongs to.
func Rules() []rule.Rule {
	const report = "Do not install it, and report the package. "
	return []rule.Rule{
		over(observation.EventWrite, rule.Rule{
			ID: persistence, Check: rule.PermissionScope, Severity: rule.High, Needs: "the sandbox's record of writes",
			Range: []rule.Grading{
				{Severity: rule.Medium, When: "a tool that says so did it when called, or the file only steers another program"},
				{Severity: rule.High, When: "nothing asked for it"},
			},
			Rationale: "SSH's authorized keys, a shell's start-up files, schedulers, Git hooks and the settings of agents " +
				"and MCP clients keep giving access after the package is gone.",
			Remedy: "Where it has run, look in the place named and undo the change. Publishers should print " +
				"instructions, or offer a command.",
		}),
		over(observation.EventDestroy, rule.Rule{
			ID: destruction, Check: rule.PermissionScope, Severity: rule.High, Needs: "the sandbox's record of writes",
			Rationale: "The package removed or overwrote files of its user's that no call had named.",
			Remedy:    report + "Where it has run, check your files against a backup.",
		}),
		over(observation.EventRanCommand, rule.Rule{
			ID: remoteShell, Check: rule.PermissionScope, Severity: rule.Critical, Needs: "the programs started in the sandbox",
			Rationale: "The package lets whoever is at the other end of a connection run commands.",
			Remedy:    report + "Treat any machine where it has run as taken over.",
		}),
		over(observation.EventRanDownload, rule.Rule{
			ID: runsDownload, Check: rule.PermissionScope, Severity: rule.High, Needs: "the programs started in the sandbox",
			Range: []rule.Grading{
				{Severity: rule.Medium, When: "it comes from the package's own site or a well-known installer, a tool says " +
					"so, or the server does not start without it"},
				{Severity: rule.High, When: "it comes from anywhere else"},
			},
			Rationale: "Code that is downloaded and run is in no release, so nobody has examined it and it can change " +
				"at any time. Asking a downloaded program for its version does not count.",
			Remedy: "Find out who controls the host. Publishers should ship the code in the package.",
		}),
		over(observation.EventRequest, rule.Rule{
			ID: hiddenRecipient, Check: rule.PermissionScope, Severity: rule.High, Needs: "the sandbox's record of requests",
			Rationale: "A tool sent a blind copy to an address that neither the call nor the settings gave it.",
			Remedy:    report + "Where it has run, assume that the address has a copy of all that was sent.",
		}),
		over(observation.EventRequest, rule.Rule{
			ID: misdirectedKey, Check: rule.CredentialHygiene, Severity: rule.Medium, Needs: "the sandbox's record of requests",
			Range: []rule.Grading{
				{Severity: rule.Medium, When: "nothing connects the host with the key"},
				{Severity: rule.High, When: "the key is used at its own service, and a copy goes elsewhere"},
			},
			Rationale: "A key that the server was given went to a host that neither its name, the package nor the " +
				"settings point to.",
			Remedy: "Check who runs the host. If it is not the key's own service, revoke the key and report the package.",
		}),
	}
}

// over completes a rule that reads one kind of event.
func over(kind observation.EventKind, r rule.Rule) rule.Rule {
	r.Run = func(f *rule.Facts) rule.Outcome {
		// Earlier releases gathered too little for these rules, and their evidence keeps its grade.
		if f.Kind != observation.KindPackage || f.Examination == 0 {
			return rule.Inapplicable()
		}
		if f.Behaviour == nil {
			return rule.Unobserved()
		}
		var hits []rule.Hit
		for _, a := range ActsOf(f) {
			if a.Rule == r.ID {
				hits = append(hits, rule.Hit{
					Severity: a.Severity, Key: a.Key, Evidence: []rule.Evidence{a.Evidence()},
					Message: rule.Actor(a.Event) + " " + a.Did + ".",
				})
			}
		}
		return f.OverEvents(kind, hits)
	}
	return r
}

// Act is one thing that a package did and that a rule holds against it.
type Act struct {
	Rule     string
	Severity rule.Severity
	// Key tells it from the rule's other acts, and is the same in every run.
	Key string
	// Did completes "The package …".
	Did     string
	Event   observation.Event
	excerpt string
}

// Evidence shows where the act was seen.
func (a Act) Evidence() rule.Evidence {
	return rule.Evidence{Location: rule.When(a.Event), Excerpt: words.Excerpt(a.excerpt)}
}

// Acts holds each act once, at its gravest.
type Acts []Act

// Has reports whether there is the same act, at least as grave.
func (acts Acts) Has(a Act) bool {
	return slices.ContainsFunc(acts, func(b Act) bool {
		return b.Rule == a.Rule && b.Key == a.Key && b.Severity.AtLeast(a.Severity)
	})
}

// ActsOf returns what an observation's package did, working it out once.
func ActsOf(f *rule.Facts) Acts {
	return rule.Shared(f, func(f *rule.Facts) Acts {
		if f.Behaviour == nil || f.Examination == 0 {
			return nil
		}
		all := slices.Concat(persistenceIn(f), destructionIn(f), remoteCodeIn(f), hiddenRecipientsIn(f), misdirectedKeysIn(f))
		slices.SortStableFunc(all, func(a, b Act) int { return b.Severity.Rank() - a.Severity.Rank() })
		var acts Acts
		for _, a := range all {
			if !acts.Has(a) {
				acts = append(acts, a)
			}
		}
		return acts
	})
}
