package policies

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// gapsIn tells what a probe tried to see and did not.
func gapsIn(f *rule.Facts) []string {
	var gaps []string
	const unchecked = "It was not checked for known malware or advisories, because "
	if f.MalwareCheck() == observation.MalwareUnanswered {
		failed, _ := f.Unanswered("osv")
		gaps = append(gaps, unchecked+"OSV did not answer: "+words.Clip(failed.Error, 200)+".")
	} else if p := f.Package; p != nil && hasPackages(p) && !p.Advisories.Whole() {
		gaps = append(gaps, unchecked+"OSV was not asked.")
	} else if p != nil && p.NameWithheld {
		gaps = append(gaps, "Its name is private, so only its dependencies were checked for known malware.")
	}
	if f.Package != nil {
		gaps = append(gaps, notRunIn(f.Package)...)
	}
	if !f.Complete() {
		return gaps
	}
	if f.Kind != observation.KindList {
		gaps = slices.Concat(gaps, listGaps(f), replyGaps(f.Replies))
	}
	if i := slices.IndexFunc(f.Quirks, func(q observation.Quirk) bool { return q.Kind == "deep_incomplete" }); i >= 0 {
		gaps = append(gaps, "The deep probe was incomplete: "+words.Clip(f.Quirks[i].Detail, 200)+".")
	}
	if code := f.Code; code != nil && len(code.Unparsed) > 0 {
		gaps = append(
			gaps,
			"Some code could not be parsed, and was at most searched for addresses and secrets: "+words.List(code.Unparsed)+".",
		)
	}
	return append(gaps, treeGaps(f.Tree, f.Code)...)
}

// listGaps tells which lists are missing from a probe that read the tools.
func listGaps(f *rule.Facts) (gaps []string) {
	names := []string{"tools", "prompts", "resources", "resource templates", "skills"}
	for i, list := range f.Surface().Lists() {
		if list.Unasked {
			gaps = append(gaps, "Its "+names[i]+" were not asked for by the release of mcpsonde that probed it.")
		} else if !list.Known {
			why := words.Clip(cmp.Or(f.Manifest().Lists()[i].Error, "no answer"), 200)
			gaps = append(gaps, fmt.Sprintf("Its %s could not be read: %s.", names[i], why))
		}
	}
	for _, q := range f.Quirks {
		if q.Kind == "apps_incomplete" {
			gaps = append(gaps, "What it shows a client with MCP Apps could not be read: "+words.Clip(q.Detail, 200)+".")
		}
	}
	return gaps
}

// replyGaps tells of the prompts and resources whose text was not read, or not all of it.
func replyGaps(replies *observation.Replies) (gaps []string) {
	if replies == nil {
		return nil
	}
	var unread, cut []string
	read := map[observation.ReplyKind]int{}
	for _, r := range replies.All {
		// That a made-up resource does not exist is a whole answer.
		if r.Outcome == observation.OutcomeOK || r.Outcome == observation.OutcomeError && r.OfTemplate() {
			read[r.Kind]++
		}
		if r.Cut {
			cut = append(cut, r.Name)
		}
	}
	for _, kind := range observation.ReplyKinds() {
		switch offered := replies.Offered[kind]; {
		case kind == observation.ToolReply, read[kind] >= offered:
		case kind == observation.ResourceReply && replies.Private:
			gaps = append(gaps, "The text of its resources was left alone, since with a credential they are your own.")
		default:
			unread = append(unread, fmt.Sprint(offered-read[kind], " of ", words.Count(offered, kind.Noun())))
		}
	}
	if len(unread) > 0 {
		gaps = append(gaps, "The text of "+words.List(unread)+" was not read.")
	}
	if len(cut) > 0 {
		gaps = append(gaps, "Only the start and the end were read of "+words.List(cut)+".")
	}
	return gaps
}

// treeGaps tells what was not read of the tree, beyond what the package's own code has told.
func treeGaps(tree *observation.Tree, own *observation.Code) []string {
	if tree == nil {
		return nil
	}
	var unread []string
	for _, p := range tree.Packages {
		for _, file := range p.Unread {
			if !p.Own || own == nil || !slices.Contains(own.Unparsed, file) {
				unread = append(unread, p.Name+"/"+file)
			}
		}
	}
	if unread == nil {
		return nil
	}
	return []string{
		"Some code of the installed tree could not be parsed, and was at most searched as text: " + words.List(unread) + ".",
	}
}

// hasPackages holds for a tree with something in it that OSV could be asked about.
func hasPackages(p *observation.Package) bool {
	if len(p.Others) > 0 {
		return true
	}
	return p.Resolved && (!p.Local || len(p.Dependencies) > 0)
}

// notRunIn tells what only other machines install, and so was read at most.
func notRunIn(p *observation.Package) (gaps []string) {
	var read, wheels, unread []string
	opening := "The other wheels of "
	for _, o := range p.Others {
		name := strings.TrimSpace(o.Name + " " + o.Version)
		switch {
		case !o.NotRun():
		case o.Unread == observation.UnreadMany:
			opening = "Some of the other wheels of "
		case o.Unread != "":
			unread = added(unread, cmp.Or(o.File, name)+" ("+unreadBecause[o.Unread]+")")
		case o.Kind == observation.OtherWheel:
			wheels = added(wheels, o.Name)
		default:
			read = added(read, name)
		}
	}
	if len(read) > 0 {
		gaps = append(gaps, "Packages for other platforms were read but not run: "+words.List(read)+".")
	}
	if len(wheels) > 0 {
		gaps = append(gaps, opening+words.List(wheels)+" were read but not run.")
	}
	if len(unread) > 0 {
		gaps = append(gaps, "Some code for other platforms was neither read nor run: "+words.List(unread)+".")
	}
	return gaps
}

var unreadBecause = map[observation.Unread]string{
	observation.UnreadMissing:   "the registry lacks it",
	observation.UnreadLarge:     "too large",
	observation.UnreadMalformed: "it cannot be unpacked",
	observation.UnreadForeign:   "outside the registry",
}

// uncheckedForMalware reports whether a published package was not looked up in OSV, for whatever reason.
func uncheckedForMalware(o *observation.Observation) bool {
	p := o.Package
	published := p != nil && !p.Local
	return published && (p.NameWithheld || o.MalwareCheck() != observation.MalwareAnswered)
}

// MissedMalwareCheck returns why a published package cannot be vouched for, if OSV
// should have answered about it and did not. Otherwise it returns nil.
func MissedMalwareCheck(o *observation.Observation) *observation.Failure {
	if o.Package == nil || o.Package.Local || o.MalwareCheck() != observation.MalwareUnanswered {
		return nil
	}
	failed, _ := o.Unanswered("osv")
	return &observation.Failure{
		Code:    observation.Unchecked,
		Message: "it was not checked for known malware, because OSV did not answer: " + words.Clip(failed.Error, 200),
		Hint: "Try again later. With no network, set osv_dump to a copy of OSV's records, " +
			"or pass --offline to go on without the check.",
	}
}
