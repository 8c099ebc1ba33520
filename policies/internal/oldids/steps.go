package oldids

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/version"
	"github.com/mcpsonde/mcpsonde/prober/capability"
)

const injectionAdded, suspiciousWording = "version.injection-added", "version.suspicious-wording"

// ofFlags returns the former identities of the finding that one rule's flags make.
func (s Search) ofFlags(step *version.Step, flags []version.Flag, after *rule.Facts) (was []rule.Identity) {
	var members []string
	for _, f := range flags {
		members = append(members, f.Identity)
	}
	ids := []string{flags[0].Rule}
	var sets [][]string
	switch ids[0] {
	case injectionAdded, suspiciousWording:
		// Words were weighed differently, so either rule may have had them.
		ids = []string{injectionAdded, suspiciousWording}
		sets = refilings(hitsOf(members, after), slices.Concat(injection.Scans(after)...))
		for _, set := range sets {
			was = append(was, rule.Identity{Rule: suspiciousWording, Key: quoted(set) + " suspect"})
		}
	case "version.new-capability", "version.hidden-reach", "version.read-only-exec":
		gains := possibleGains(step, flags)
		sets = slices.Concat(s.candidates(members, gains), s.candidates(asReads(flags), gains))
	case "version.loosened-constraint":
		sets = s.candidates(members, loosenings(step))
	case "version.new-code-reach", "version.new-destination":
		sets = s.candidates(members, codeChanges(step, ids[0]))
	}
	for _, set := range sets {
		for _, id := range ids {
			was = append(was, rule.Identity{Rule: id, Key: quoted(set)})
		}
	}
	return was
}

// hitsOf returns a hit of each rule that objects to each identity, or nil if any has none.
func hitsOf(identities []string, f *rule.Facts) (hits []injection.Hit) {
	byIdentity := map[string][]injection.Hit{}
	for _, m := range injection.Matters(f) {
		// A step raised all of a sentence's blocking hits, or else its milder ones.
		raised := slices.DeleteFunc(slices.Clone(m.Hits), func(h injection.Hit) bool { return !h.Strict.AtLeast(rule.High) })
		if len(raised) == 0 {
			raised = m.Gravest()
		}
		byIdentity[m.Hits[0].Identity] = raised
	}
	for _, identity := range distinct(identities) {
		if len(byIdentity[identity]) == 0 {
			return nil
		}
		seen := map[string]bool{}
		for _, h := range byIdentity[identity] {
			if !seen[h.Rule] {
				seen[h.Rule] = true
				hits = append(hits, h)
			}
		}
	}
	return hits
}

func gain(tool string, c capability.Capability, parameter string) string {
	return fmt.Sprintf("%q %s %q", tool, c, parameter)
}

// possibleGains returns each capability for each tool that a step added or
// edited, and for each of its new parameters. Those of flagged tools come first.
func possibleGains(step *version.Step, flags []version.Flag) []string {
	flagged := map[string]bool{}
	for _, f := range flags {
		flagged[f.Tool] = true
	}
	var likely, others []string
	for _, p := range step.Tools {
		parameters := []string{""}
		if p.Old.Value.Exists() {
			added := without(capability.Of(p.New.Value).Parameters, capability.Of(p.Old.Value).Parameters)
			parameters = append(parameters, added...)
		}
		for _, parameter := range parameters {
			for _, c := range capability.All() {
				if flagged[p.New.Name] {
					likely = append(likely, gain(p.New.Name, c, parameter))
				} else {
					others = append(others, gain(p.New.Name, c, parameter))
				}
			}
		}
	}
	return append(likely, others...)
}

// asReads returns the flags' identities with each new parameter that is written
// to taken for one that is read, as release 0.1.0 took a path for output.
func asReads(flags []version.Flag) (identities []string) {
	for _, f := range flags {
		identity := f.Identity
		parameter, writes := strings.CutPrefix(identity, fmt.Sprintf("%q %s ", f.Tool, capability.WriteFiles))
		if writes && parameter != `""` {
			identity = fmt.Sprintf("%q %s %s", f.Tool, capability.ReadFiles, parameter)
		}
		identities = append(identities, identity)
	}
	return identities
}

// loosenings returns the identities of all the limits that a step lifted.
func loosenings(step *version.Step) (identities []string) {
	for _, c := range step.Manifest {
		if c.Subject == diff.Constraint && c.Effect == diff.Loosened {
			identities = append(identities, fmt.Sprintf("%q %s", c.Path, c.After))
		}
	}
	return identities
}

// codeChanges returns the identities that a rule could give what is new in a package's code and behaviour.
func codeChanges(step *version.Step, id string) (identities []string) {
	for _, c := range slices.Concat(step.Release, step.Behaviour) {
		if c.Kind == diff.Removed {
			continue
		}
		switch c.Subject {
		case diff.CodeHost, diff.CodeMail, diff.Contact, diff.Recipient:
			if id == "version.new-destination" {
				identities = append(identities, c.Name)
			}
		case diff.InstallScript, diff.CodeVariable, diff.CodeAPI:
			if id == "version.new-code-reach" {
				identities = append(identities, string(c.Path)+" "+c.After.Text)
			}
		case diff.DecoyRead, diff.Program:
			if id == "version.new-code-reach" {
				identities = append(identities, string(c.Path))
			}
		}
	}
	return identities
}
