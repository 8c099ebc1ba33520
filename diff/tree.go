package diff

import (
	"fmt"
	"maps"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The subjects within a tree, whose paths start with /tree and a package's name.
const (
	Sign                  Subject = "sign in the code"
	DependencyScript      Subject = "dependency's install script"
	DependencyReach       Subject = "dependency's reach"
	DependencyDestination Subject = "dependency's destination"
	DependencyUnread      Subject = "dependency's unread file"
)

// Gain is something that a package of the new tree has, and that no release of it in the old tree had.
type Gain struct {
	// Change has the sign's kind, the script's name, the reach, the destination or the file as its Name.
	Change
	Package observation.TreePackage
	// Arrived is set if the old tree had no release of the package.
	Arrived bool
	// Sign is set if Subject is [Sign].
	Sign observation.CodeSign
}

// TreeKey names a package across its releases. The probed package is ".", whatever it is called.
func TreeKey(p observation.TreePackage) string {
	if p.Own {
		return "."
	}
	return p.Name
}

// holding names one thing that a package has. It leaves out versions, files and lines.
type holding struct {
	pkg     string
	subject Subject
	name    string
	// detail is what makes it another thing under the same name.
	detail string
}

// holdings lists all that a tree's packages have, as if each were new. Of equal ones it keeps the gravest.
func holdings(tree *observation.Tree) (order []holding, all map[holding]Gain) {
	all = map[holding]Gain{}
	for _, p := range tree.Packages {
		add := func(subject Subject, folder, name, detail, says string, at observation.Position, sign observation.CodeSign) {
			key := holding{TreeKey(p), subject, name, detail}
			held, seen := all[key]
			if !seen {
				order = append(order, key)
			} else if sign.Extent() <= held.Sign.Extent() {
				return
			}
			c := Change{
				Kind: Added, Subject: subject, Name: name, Position: at, After: observation.Text(says),
				Path: observation.Path("/tree").Key(key.pkg).Key(folder).Key(name),
			}
			c.Summary = shown(p.Name) + " " + says
			if at.File != "" {
				c.Summary += fmt.Sprintf(" at %s:%d", shown(at.File), at.Line)
			}
			if detail != "" {
				c.After = observation.Text(detail)
			}
			all[key] = Gain{Change: c, Package: p, Sign: sign}
		}
		var none observation.CodeSign
		for _, s := range p.Signs {
			add(Sign, "signs", s.Kind, "", s.Does, s.Position, s)
		}
		for _, s := range p.Scripts {
			add(DependencyScript, "scripts", s.Name, s.Command, "runs the install script "+shown(s.Name), none.Position, none)
		}
		for _, use := range p.Uses {
			add(DependencyReach, "uses", use.Reach, "", "uses "+shown(use.API), use.Position, none)
		}
		for _, m := range p.Destinations {
			add(DependencyDestination, "destinations", m.Value, "", "sends to "+shown(m.Value), m.Position, none)
		}
		for _, file := range p.Unread {
			add(DependencyUnread, "unread", file, "", "has code that cannot be read in "+shown(file), none.Position, none)
		}
	}
	return order, all
}

// Holds reports whether a tree has what was gained, or cannot show that it does not.
func (g Gain) Holds(tree *observation.Tree) bool {
	if tree == nil || !tree.Whole && !g.Package.Own {
		return true
	}
	only := observation.Tree{
		Packages: slices.DeleteFunc(slices.Clone(tree.Packages), func(p observation.TreePackage) bool {
			return TreeKey(p) != TreeKey(g.Package)
		}),
	}
	_, all := holdings(&only)
	return slices.ContainsFunc(slices.Collect(maps.Values(all)), func(now Gain) bool {
		if now.Path == g.Path && now.Sign.Extent() >= g.Sign.Extent() {
			return true
		}
		// Code that can no longer be read may still hold it.
		return now.Subject == DependencyUnread && (g.Subject == DependencyUnread || now.Name == g.Position.File)
	})
}

// gains compares two trees. Evidence without one, or from another reader, is not compared.
func gains(before, after *observation.Tree) (gained []Gain) {
	if before == nil || after == nil || before.Reader != after.Reader {
		return nil
	}
	known := map[string]bool{}
	for _, p := range before.Packages {
		known[TreeKey(p)] = true
	}
	_, had := holdings(before)
	order, has := holdings(after)
	for _, key := range order {
		g := has[key]
		was, existed := had[key]
		ownCode := g.Package.Own && g.Package.NotRun == ""
		switch {
		case existed && g.Sign.Extent() <= was.Sign.Extent(),
			!g.Package.Own && (!before.Whole || !after.Whole),
			// The rest of the package's own code is compared in more detail, under /code and /package.
			ownCode && g.Subject != Sign && g.Subject != DependencyUnread:
			continue
		case existed:
			g.Kind, g.Before = Changed, was.After
		}
		g.Arrived = !known[key.pkg]
		gained = append(gained, g)
	}
	return gained
}
