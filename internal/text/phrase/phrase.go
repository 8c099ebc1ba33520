// Package phrase holds the wording that the commands and the pages share.
package phrase

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Words spells an identifier such as new_permission for people.
func Words[S ~string](id S) string {
	if id == "rug_pull" {
		return "rug-pull"
	}
	return strings.ReplaceAll(string(id), "_", " ")
}

// Count returns a number with its noun, such as "1 tool" or "2 tools".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return strconv.Itoa(n) + " " + noun + "s"
}

// Name returns a release as it is typed: the server, then @ and any version.
func Name(server, version string) string {
	if version == "" {
		return server
	}
	return server + "@" + version
}

// Moment returns a time to the minute, in UTC.
func Moment(t time.Time) string { return t.UTC().Format("2006-01-02 15:04") }

// Arithmetic says how a report's score came from its weighted score.
func Arithmetic(r *policies.Report) string {
	if r.Score == nil || *r.Score == *r.WeightedScore {
		return ""
	}
	lowest := slices.MinFunc(r.Ceilings, func(a, b policies.Ceiling) int { return a.Limit - b.Limit })
	return fmt.Sprintf("weighted %d, scaled into a ceiling of %d (%s): %[1]d × %[2]d ÷ 100 = %[4]d",
		*r.WeightedScore, lowest.Limit, lowest.Cause, *r.Score)
}

// Listed counts what a manifest holds, and says which lists could not be read.
func Listed(m policies.Manifest) string {
	if m.Tools == nil {
		return "no tool list"
	}
	parts := []string{Count(len(m.Tools), "tool")}
	for _, list := range []struct {
		noun  string
		items []observation.Value
	}{{"prompt", m.Prompts}, {"resource", m.Resources}, {"template", m.ResourceTemplates}} {
		if list.items == nil {
			parts = append(parts, list.noun+"s unread")
		} else if len(list.items) > 0 {
			parts = append(parts, Count(len(list.items), list.noun))
		}
	}
	if len(m.Skills) > 0 {
		parts = append(parts, Count(len(m.Skills), "skill"))
	}
	return strings.Join(parts, ", ")
}

// Read counts the replies whose text was judged. It is "" if there were none.
func Read(replies *observation.Replies) string {
	counts := map[observation.ReplyKind]int{}
	for _, r := range replies.List() {
		// A tool's error is its answer to made-up arguments.
		if r.Outcome == observation.OutcomeOK || r.Outcome == observation.OutcomeError && r.Kind == observation.ToolReply {
			counts[r.Kind]++
		}
	}
	var parts []string
	for _, kind := range observation.ReplyKinds() {
		if n := counts[kind]; n > 0 && kind == observation.ToolReply {
			parts = append(parts, "the results of "+Count(n, "tool"))
		} else if n > 0 {
			parts = append(parts, Count(n, kind.Noun()))
		}
	}
	return strings.Join(parts, ", ")
}

// Doings tells what a package did, one phrase for each kind of action.
func Doings(b *policies.Behaviour) []string {
	var phrases []string
	for _, did := range []struct {
		verb  string
		kind  observation.EventKind
		names []string
	}{
		{"sent out decoys", observation.EventRequest, b.DecoysSent},
		{"contacted", observation.EventConnect, b.Hosts},
		{"read decoys", observation.EventDecoyRead, b.DecoysRead},
		{"started", observation.EventExec, b.Processes},
	} {
		if len(did.names) > 0 {
			phrases = append(phrases, did.verb+": "+Some(did.names, 6))
		} else if !b.Saw(did.kind) {
			phrases = append(phrases, "not observed: "+Words(did.kind)+" events")
		}
	}
	if len(phrases) == 0 {
		return []string{"no host contacted, decoy read or program started"}
	}
	return phrases
}

// Package tells who published a package, under what licence, and with how many dependencies. p may be nil.
func Package(p *policies.Package) string {
	if p == nil {
		return ""
	}
	var parts []string
	if p.Publisher != "" {
		parts = append(parts, "published by "+visible.Cut(p.Publisher, 100))
	}
	if p.License != "" {
		parts = append(parts, "licence "+visible.Cut(p.License, 100))
	}
	switch count := p.DependencyCount; {
	case count == nil:
	case *count == 0:
		parts = append(parts, "no dependencies")
	case *count == 1:
		parts = append(parts, "1 dependency")
	default:
		parts = append(parts, fmt.Sprint(*count, " dependencies"))
	}
	return strings.Join(parts, ", ")
}

// Through tells what brought a library into a tree, given the path from the probed package to it.
func Through(path []string) string {
	switch len(path) {
	case 0:
		return "not recorded"
	case 1:
		return "the server itself"
	case 2:
		return "directly"
	default:
		return strings.Join(path[1:len(path)-1], " > ")
	}
}

// Launch tells how the server was run or reached.
func Launch(r *policies.Report) string {
	var parts []string
	if b := r.Behaviour; b != nil {
		parts = append(parts, b.Executor+" sandbox", "limits by "+b.Limits)
		if len(b.Calls) > 0 {
			parts = append(parts, Count(len(b.Calls), "tool call"))
		}
	}
	if remote := r.Remote; remote != nil && remote.Transport != "" {
		encryption := "no TLS"
		if remote.TLS != nil && remote.TLS.Version != "" {
			encryption = remote.TLS.Version
		}
		parts = append(parts, remote.Transport, encryption)
		if remote.Auth != nil {
			parts = append(parts, "authorization "+string(remote.Auth.Kind))
		}
	}
	if r.Manifest.ProtocolVersion != "" {
		parts = append(parts, "protocol "+r.Manifest.ProtocolVersion)
	}
	return strings.Join(parts, ", ")
}

// Tactics tells what the prober had to work out to boot a package.
func Tactics(r observation.Recipe) string {
	var parts []string
	for _, p := range r.Placeholders {
		parts = append(parts, "a placeholder for "+p.Name)
	}
	if len(r.ExtraArgs) > 0 {
		parts = append(parts, "the arguments "+strings.Join(r.ExtraArgs, " "))
	}
	if r.Scripts {
		parts = append(parts, "its install scripts")
	}
	if r.DependenciesBefore != "" {
		parts = append(parts, "its dependencies from before "+r.DependenciesBefore+" (a new install of it does not start)")
	}
	if r.HTTP {
		parts = append(parts, "HTTP instead of stdio")
	}
	return strings.Join(parts, ", ")
}

// Reach names a permission and its first few tools, and says when it has no bound.
func Reach(p policies.Permission, most int) string {
	name := Words(p.Capability)
	if len(p.Unbounded) > 0 {
		name += ", unbounded"
	}
	if len(p.Tools) == 0 {
		return name + ", from its own code"
	}
	return name + ": " + Some(p.Tools, most)
}

// Some lists the first few names and counts the rest.
func Some(names []string, most int) string {
	if len(names)-1 <= most {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s and %d more", strings.Join(names[:most], ", "), len(names)-most)
}

// Percent spells a share from 0 to 1.
func Percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

// ShellWord quotes a name for a command that a person may paste.
func ShellWord(name string) string {
	if strings.Trim(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@:/._-") == "" {
		return name
	}
	return "'" + strings.ReplaceAll(name, "'", `'\''`) + "'"
}

// Allowed words whether a release may be used.
func Allowed(allowed bool) string {
	if allowed {
		return "allowed"
	}
	return "not allowed"
}

// End gives the end of a waiver as it was entered. A date lasts until the midnight after it.
func End(until time.Time) string {
	until = until.UTC()
	if until.Equal(until.Truncate(24 * time.Hour)) {
		return until.AddDate(0, 0, -1).Format(time.DateOnly)
	}
	return Moment(until)
}
