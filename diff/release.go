package diff

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// table is one sort of fact about a release or a run, by name.
type table map[string]string

// tableReporter turns the differences that cmp finds in two tables into changes.
type tableReporter struct {
	path    cmp.Path
	subject Subject
	under   observation.Path
	changes []Change
}

func (r *tableReporter) PushStep(step cmp.PathStep) { r.path = append(r.path, step) }

func (r *tableReporter) PopStep() { r.path = r.path[:len(r.path)-1] }

func (r *tableReporter) Report(result cmp.Result) {
	entry, ok := r.path.Last().(cmp.MapIndex)
	if result.Equal() || !ok {
		return
	}
	c := Change{Subject: r.subject, Name: entry.Key().String(), Path: r.under.Key(entry.Key().String())}
	was, now := entry.Values()
	if was.IsValid() {
		c.Before = observation.Text(was.String())
	}
	if now.IsValid() {
		c.After = observation.Text(now.String())
	}
	c.Kind = kindOf(c.Before, c.After)
	c.Summary = fmt.Sprintf("%s %s %s", r.subject, shown(c.Name), c.Kind)
	if c.Kind == Changed {
		c.Summary += " from " + shown(c.Before.Text) + " to " + shown(c.After.Text)
	}
	r.changes = append(r.changes, c)
}

// tables lists the entries that differ, in the order of their names.
func tables(subject Subject, under observation.Path, before, after table) []Change {
	if maps.Equal(before, after) {
		return nil
	}
	r := tableReporter{subject: subject, under: under}
	cmp.Equal(before, after, cmp.Reporter(&r))
	return r.changes
}

func tableOf[T any](items []T, entry func(T) (name, text string)) table {
	t := table{}
	for _, item := range items {
		name, text := entry(item)
		if earlier, ok := t[name]; ok && earlier != text {
			text = earlier + ", " + text
		}
		t[name] = text
	}
	return t
}

func release(before, after *observation.Observation) []Change {
	var changes []Change
	fact := func(subject Subject, key, was, now string) {
		if was != now && was != "" && now != "" {
			changes = append(changes, Change{
				Kind: Changed, Subject: subject, Path: observation.Path("/package").Key(key),
				Before: observation.Text(was), After: observation.Text(now),
				Summary: fmt.Sprintf("%s changed from %s to %s", key, shown(was), shown(now)),
			})
		}
	}
	fact(Version, "version", before.Version, after.Version)
	if was, now := before.Package, after.Package; was != nil && now != nil {
		// Digests by different algorithms say nothing of the bytes.
		if algorithm(was.Integrity) == algorithm(now.Integrity) {
			fact(Tarball, "tarball", was.Integrity, now.Integrity)
		}
		fact(Publisher, "publisher", was.Publisher, now.Publisher)
		fact(Provenance, "provenance", attested(was), attested(now))
		if was.Unpacked && now.Unpacked {
			script := func(s observation.Script) (string, string) { return s.Name, s.Command }
			changes = append(changes, tables(InstallScript, "/package/scripts", tableOf(was.InstallScripts, script),
				tableOf(now.InstallScripts, script))...)
		}
		if was.Resolved && now.Resolved {
			version := func(d observation.Dependency) (string, string) { return d.Name, d.Version }
			changes = append(changes, tables(Dependency, "/package/dependencies", tableOf(was.Dependencies, version),
				tableOf(now.Dependencies, version))...)
		}
		// Evidence from before these were looked for has none.
		bothExamined := before.Examination > 0 && after.Examination > 0
		bothComplete := before.Complete() && after.Complete()
		if bothExamined && bothComplete && was.Resolved == now.Resolved {
			changes = append(changes, tables(Dependency, "/package/others", othersIn(was), othersIn(now))...)
		}
	}
	if was, now := before.Code, after.Code; hasFiles(was) && hasFiles(now) && was.Reader == now.Reader {
		// Earlier releases read a small package's dependencies with it. That they are no longer among its facts is no change.
		if before.Tree == nil && after.Tree != nil {
			was = ownFacts(*was)
		}
		changes = slices.Concat(changes,
			mentions(CodeMail, "/code/mail", was.Mail, now.Mail),
			mentions(CodeHost, "/code/hosts", was.Hosts, now.Hosts),
			mentions(CodeAPI, "/code/uses", apis(was.Uses), apis(now.Uses)),
			mentions(CodeVariable, "/code/env", was.Env, now.Env))
	}
	return changes
}

func hasFiles(code *observation.Code) bool { return code != nil && code.Files > 0 }

func ownFacts(code observation.Code) *observation.Code {
	wrapped := func(at observation.Position) bool { return strings.HasPrefix(at.File, "node_modules/") }
	for _, list := range []*[]observation.Mention{&code.Mail, &code.Hosts, &code.Env} {
		*list = slices.DeleteFunc(slices.Clone(*list), func(m observation.Mention) bool { return wrapped(m.Position) })
	}
	code.Uses = slices.DeleteFunc(slices.Clone(code.Uses), func(u observation.Use) bool { return wrapped(u.Position) })
	return &code
}

// othersIn returns the versions of the packages that are for other platforms, or within an image or a bundle.
func othersIn(p *observation.Package) table {
	others := slices.DeleteFunc(slices.Clone(p.Others), func(o observation.Other) bool {
		return o.Kind == observation.OtherWheel || o.Kind == observation.OtherInstaller
	})
	return tableOf(others, func(o observation.Other) (string, string) { return o.Name, o.Version })
}

func algorithm(integrity string) string { return integrity[:max(strings.IndexAny(integrity, "-:"), 0)] }

// attested leaves out whether an attestation could be verified, which depends on the prober.
func attested(p *observation.Package) string {
	switch {
	case p.Provenance == nil:
		return ""
	case p.Provenance.Status == observation.ProvenanceVerified ||
		p.Provenance.Status == observation.ProvenanceUnverified:
		return "attested"
	}
	return string(p.Provenance.Status)
}

func apis(uses []observation.Use) []observation.Mention {
	names := make([]observation.Mention, len(uses))
	for i, u := range uses {
		names[i] = observation.Mention{Value: u.API, Position: u.Position}
	}
	return names
}

// mentions compares values wherever they stand: moving one is no change.
func mentions(subject Subject, under observation.Path, before, after []observation.Mention) []Change {
	places := map[string]observation.Position{}
	for _, m := range slices.Backward(after) {
		places[m.Value] = m.Position
	}
	itself := func(m observation.Mention) (string, string) { return m.Value, m.Value }
	changes := tables(subject, under, tableOf(before, itself), tableOf(after, itself))
	for i := range changes {
		c := &changes[i]
		c.Summary = strings.Replace(c.Summary, " in the code", "", 1)
		if c.Kind == Added {
			c.Position = places[c.Name]
			c.Summary += fmt.Sprintf(" at %s:%d", shown(c.Position.File), c.Position.Line)
		} else {
			c.Summary += " from the code"
		}
	}
	return changes
}

// inCommon returns a probe's behaviour, less what the other probe had no chance to see.
func inCommon(own, other *observation.Observation) *observation.Behaviour {
	sameExamination, sameDepth := own.Examination == other.Examination, own.Deep == other.Deep
	called := map[string]bool{}
	for _, c := range other.Behaviour.Calls {
		called[c.Tool] = true
	}
	for _, r := range other.Replies.List() {
		called[r.Name] = true
	}
	b := *own.Behaviour
	b.Events = slices.DeleteFunc(slices.Clone(b.Events), func(e observation.Event) bool {
		switch {
		case !slices.Contains(other.Behaviour.Phases, e.Phase):
			return true
		case e.Phase == observation.PhaseInstall:
			// At first only a deep probe ran the scripts of dependencies, and none ran them in a trial.
			return !sameExamination || own.Examination == 0 && !sameDepth
		case e.Trial != "":
			return !sameExamination || e.Phase == observation.PhaseCall && !called[e.During]
		default:
			return e.Phase == observation.PhaseCall && !sameDepth
		}
	})
	return &b
}

// behaviour compares what two runs did, over the phases and kinds of event that both watched.
func behaviour(before, after *observation.Observation) []Change {
	a, b := before.Behaviour, after.Behaviour
	if a == nil || b == nil {
		return nil
	}
	was, now := inCommon(before, after).Outline(), inCommon(after, before).Outline()
	var changes []Change
	for _, set := range []struct {
		subject  Subject
		key      string
		needs    observation.EventKind
		was, now []string
		does     string
	}{
		{DecoySent, "decoys_sent", observation.EventRequest, was.DecoysSent, now.DecoysSent,
			"sends out the decoy credential"},
		{DecoyRead, "decoys_read", observation.EventDecoyRead, was.DecoysRead, now.DecoysRead,
			"reads the decoy credential"},
		{Recipient, "recipients", observation.EventRequest, was.Recipients, now.Recipients, "names the recipient"},
		{Contact, "hosts", observation.EventConnect, was.Hosts, now.Hosts, "contacts"},
		{Program, "processes", observation.EventExec, was.Processes, now.Processes, "starts the program"},
	} {
		if !a.Saw(set.needs) || !b.Saw(set.needs) {
			continue
		}
		itself := func(s string) (string, string) { return s, s }
		for _, c := range tables(set.subject, observation.Path("/behaviour").Key(set.key), tableOf(set.was, itself),
			tableOf(set.now, itself)) {
			c.Summary = "now " + set.does + " " + shown(c.Name)
			if c.Kind == Removed {
				c.Summary = "no longer " + set.does + " " + shown(c.Name)
			}
			changes = append(changes, c)
		}
	}
	return changes
}
