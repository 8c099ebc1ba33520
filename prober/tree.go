package prober

import (
	"context"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/code"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// readTree returns what the code of a package's whole tree shows, or nil for
// unknown. Calling keep caches that, once the files are known to be intact.
func (p *Prober) readTree(
	ctx context.Context,
	pkg *source.Package,
	own probedPackage,
) (tree *observation.Tree, keep func()) {
	key := cache.Key("tree", code.TreeRevision)
	if pkg.Notes.Load(key, &tree) {
		return tree, func() {}
	}
	members := pkg.Members
	if len(members) == 0 && own.member.Dir == "" {
		return nil, func() {}
	} else if len(members) == 0 {
		members = []source.Member{own.member}
	}
	var toRead []code.Member
	for _, m := range members {
		toRead = append(toRead, code.Member{
			Name: m.Name, Version: m.Version, NotRun: m.NotRun, Own: m.Own, Scripts: m.Scripts,
			Digest: m.Digest, Dir: m.Dir, Files: m.Files, Chain: func() []string { return source.Chain(members, m) },
		})
	}
	toRead[0].Purpose = own.purpose
	tree, keepMembers, err := code.ReadTree(ctx, toRead, p.cache.Notes())
	if err != nil {
		return nil, func() {}
	}
	tree.Whole = len(pkg.Members) > 0
	return tree, func() {
		keepMembers()
		_ = pkg.Notes.Save(key, tree) // it only saves time
	}
}

// probedPackage is taken from a package before its facts can be updated beside the reading.
type probedPackage struct {
	// member stands for the tree if the install failed.
	member  source.Member
	purpose string
}

func describeProbed(pkg *source.Package) probedPackage {
	return probedPackage{
		member: source.Member{
			Ecosystem: pkg.Facts.Ecosystem, Name: pkg.Facts.Name, Version: pkg.Version, Own: true, Dir: pkg.Dir,
			Scripts: pkg.Facts.InstallScripts,
		},
		purpose: pkg.Facts.Description + " " + strings.Join(pkg.Facts.Keywords, " "),
	}
}
