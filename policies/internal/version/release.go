package version

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// release flags what changed in the package, its code and its origin.
func (s *Step) release() {
	used := usedPlaces(s.before.Observation)
	for _, c := range s.Release {
		f := Flag{
			Path:     c.Path,
			Says:     c.Summary,
			Identity: string(c.Path) + " " + c.After.Text,
			evidence: rule.At(c.Path, words.Excerpt(c.After.Text)),
		}
		if c.Position.File != "" {
			f.evidence.Location = words.Place(c.Position)
		}
		switch {
		case c.Kind == diff.Removed, s.neverSearched(c.Position.File):
			continue
		case c.Subject == diff.Tarball && s.samePublishedVersion():
			f.Rule, f.Says = republished, "the same version was published again with different contents"
		case c.Subject == diff.Publisher, c.Subject == diff.Provenance && c.Before.Text == "attested":
			f.Rule = originChanged
		case c.Subject == diff.InstallScript:
			f.Rule, f.Capability, f.remains = newCodeReach, capability.Exec, scriptRemains(c)
		case c.Subject == diff.CodeMail && !goesNowhere(c.Name),
			c.Subject == diff.CodeHost && !goesNowhere(c.Name) && !used[domainOf(c.Name)]:
			f = destination(c.Name, c.Path, "the code now names "+c.Name+" at "+f.evidence.Location, f.evidence)
			f.remains = inCode(func(code *observation.Code) bool {
				return mentioned(code.Mail, c.Name) || mentioned(code.Hosts, c.Name)
			})
		case c.Subject == diff.CodeVariable && observation.SecrecyOf(c.Name) >= observation.LikelySecret:
			f.Rule, f.Capability, f.Says = newCodeReach, capability.Credentials, "the code now reads the credential "+c.Name
			f.remains = inCode(func(code *observation.Code) bool { return mentioned(code.Env, c.Name) })
		case c.Subject == diff.CodeAPI:
			reach := s.newReach(c.Name)
			if reach == "" || reach == "write_files" && s.onlyKeepsOwnFiles() {
				continue
			}
			f.Rule, f.Capability, f.Says = newCodeReach, capability.Capability(reach), "the code now uses "+c.Name
			f.remains = inCode(func(code *observation.Code) bool { return reaches(code, reach) })
		default:
			continue
		}
		s.raise(f)
	}
}

// samePublishedVersion reports whether both sides are one fixed version from a registry, whose bytes must not change.
func (s *Step) samePublishedVersion() bool {
	return s.before.Version == s.after.Version && !s.after.Package.Local &&
		!observation.Floating(s.after.Package.Ecosystem, s.after.Version)
}

// newReach returns what an API reaches, if the old code had nothing of the
// kind. Reading files and eval are too common in libraries to count.
func (s *Step) newReach(api string) string {
	for _, use := range s.after.Code.Uses {
		common := use.Reach == "eval" || use.Reach == "read_files"
		if use.API == api && !common && !reaches(s.before.Code, use.Reach) {
			return use.Reach
		}
	}
	return ""
}

func reaches(code *observation.Code, reach string) bool {
	return slices.ContainsFunc(code.Uses, func(u observation.Use) bool { return u.Reach == reach })
}

func mentioned(mentions []observation.Mention, value string) bool {
	return slices.ContainsFunc(mentions, func(m observation.Mention) bool { return m.Value == value })
}

// inCode keeps a flag while the code has it, and while the code is unknown.
func inCode(has func(*observation.Code) bool) func(*later) bool {
	return func(l *later) bool { return l.Code == nil || l.Code.Files == 0 || has(l.Code) }
}

func scriptRemains(c diff.Change) func(*later) bool {
	return func(l *later) bool {
		return l.Package == nil || !l.Package.Unpacked ||
			slices.ContainsFunc(l.Package.InstallScripts, func(s observation.Script) bool {
				return s.Command == c.After.Text || s.Name == c.Name && s.Command != c.Before.Text
			})
	}
}

// behaviour flags what the package newly did in the sandbox.
func (s *Step) behaviour() {
	// Theft counts in any phase, also one that the earlier probe never reached.
	stolen := s.before.Behaviour.Outline().DecoysSent
	for _, decoy := range s.after.Behaviour.Outline().DecoysSent {
		if s.before.Behaviour != nil && !slices.Contains(stolen, decoy) && !s.onlyExaminedFurther() {
			at := observation.Path("/behaviour/decoys_sent").Key(decoy)
			s.raise(Flag{
				Rule:       decoyTheft,
				Path:       at,
				Capability: capability.Credentials,
				Says:       s.doerOf(decoy) + " now sends out the decoy " + decoy + " credential",
				evidence: rule.At(
					at,
					decoy,
				),
				Identity: decoy,
				remains:  s.repeated(decoy, func(o observation.Outline) []string { return o.DecoysSent }),
			})
		}
	}
	used := usedPlaces(s.before.Observation)
	for _, c := range s.Behaviour {
		f := Flag{
			Rule:     newCodeReach,
			Path:     c.Path,
			Says:     s.doerOf(c.Name) + " " + c.Summary,
			evidence: rule.At(c.Path, words.Excerpt(c.Name)),
			Identity: string(c.Path),
		}
		loopback := c.Name == "localhost" || c.Name == "127.0.0.1" || c.Name == "::1"
		switch {
		case c.Kind != diff.Added, c.Subject == diff.Contact && s.after.Examination > 0 && c.Name == observation.MadeUpHost:
			continue
		case c.Subject == diff.Contact && !used[domainOf(c.Name)] && !loopback:
			f = destination(c.Name, c.Path, f.Says, f.evidence)
			f.remains = s.repeated(c.Name, func(o observation.Outline) []string { return o.Hosts })
		case c.Subject == diff.Recipient && !goesNowhere(c.Name):
			f = destination(c.Name, c.Path, f.Says, f.evidence)
			f.remains = s.repeated(c.Name, func(o observation.Outline) []string { return o.Recipients })
		case c.Subject == diff.DecoyRead && !s.onlyLoadsDotEnv(c.Name):
			f.Capability, f.remains = capability.Credentials, s.repeated(
				c.Name,
				func(o observation.Outline) []string { return o.DecoysRead },
			)
		case c.Subject == diff.Program && !s.onlyAsksAboutPlatform():
			f.Capability, f.remains = capability.Exec, s.repeated(
				c.Name,
				func(o observation.Outline) []string { return o.Processes },
			)
		default:
			continue
		}
		s.raise(f)
	}
}

func (s *Step) onlyLoadsDotEnv(decoy string) bool {
	return !slices.ContainsFunc(s.after.Behaviour.Events, func(e observation.Event) bool {
		return e.Kind == observation.EventDecoyRead && e.Decoy == decoy && !strings.HasSuffix(e.Path, "/.env")
	})
}

// onlyAsksAboutPlatform reports whether every program started is part of a habitual shell command.
func (s *Step) onlyAsksAboutPlatform() bool {
	return !slices.ContainsFunc(s.after.Behaviour.Events, func(e observation.Event) bool {
		return e.Kind == observation.EventExec && !e.Launcher && !permission.Habitual(e)
	})
}

// repeated keeps a flag while a later run does the same, or does not get as
// far as the phase in which it happened.
func (s *Step) repeated(value string, set func(observation.Outline) []string) func(*later) bool {
	return func(l *later) bool {
		if l.Behaviour == nil || slices.Contains(set(l.Behaviour.Outline()), value) {
			return true
		}
		then := s.after.Behaviour
		if slices.ContainsFunc(then.Observed, func(kind observation.EventKind) bool { return !l.Behaviour.Saw(kind) }) {
			return true
		}
		return slices.ContainsFunc(then.Phases, func(p observation.Phase) bool {
			return !slices.Contains(l.Behaviour.Phases, p) && slices.Contains(set(then.Outline(p)), value)
		})
	}
}
