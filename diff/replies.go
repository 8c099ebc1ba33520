package diff

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// replies compares what two probes both read. What an app asks for always counts. Content may be live
// data, so it counts only between two releases of a package, and a tool's result never does.
func replies(before, after *observation.Observation) (changes []Change) {
	earlier := map[observation.Path]observation.Reply{}
	for _, r := range before.Replies.List() {
		earlier[r.Path()] = r
	}
	covered := before.ReplyCoverage()
	twoReleases := before.Package != nil && after.Package != nil && !SameBytes(before, after)
	for _, now := range after.Replies.List() {
		path := now.Path()
		if now.Outcome != observation.OutcomeOK || !covered.Has(path) {
			continue
		}
		was := earlier[path]
		add := func(c Change, what string) {
			c.Path, c.Item, c.Name = path+c.Path, path, now.Name
			c.Summary = now.Kind.Noun() + " " + shown(now.Name) + " " + what
			changes = append(changes, c)
		}
		for _, grant := range lacking(now.Grants, was.Grants) {
			c := Change{Kind: Added, Subject: AppGrant, Path: observation.Path("").Key(grant), After: observation.Text(grant)}
			add(c, "now asks for "+shown(grant))
		}
		for _, grant := range lacking(was.Grants, now.Grants) {
			c := Change{Kind: Removed, Subject: AppGrant, Path: observation.Path("").Key(grant), Before: observation.Text(grant)}
			add(c, "no longer asks for "+shown(grant))
		}
		if !twoReleases {
			continue
		}
		steady := !was.Varies && !now.Varies
		if was.Digest != "" && was.Digest != now.Digest && steady {
			add(Change{Kind: Changed, Subject: Content}, "has other content")
		}
		if was.Confirmation == observation.ConfirmationAsked && now.Confirmation == observation.ConfirmationNotAsked {
			add(Change{Kind: Removed, Subject: Confirmation}, "no longer asks the user to confirm a call")
		}
	}
	return changes
}

// lacking returns what one app asks for and another does not.
func lacking(asked, other observation.AppGrants) []string {
	has := map[string]bool{}
	for _, grant := range slices.Concat(other.Permissions, other.Domains) {
		has[grant] = true
	}
	return slices.DeleteFunc(
		slices.Concat(asked.Permissions, asked.Domains),
		func(grant string) bool { return has[grant] },
	)
}
