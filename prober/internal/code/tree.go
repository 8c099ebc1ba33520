package code

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/code/signs"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// treeVersion changes when trees can no longer be compared with those of an
// earlier reader, as when a sign is added that old packages would seem to gain.
// Older trees are then not compared until their releases are probed again.
const treeVersion = "1"

// factsRevision changes when what is cached of a package changes, apart from its signs.
const factsRevision = "2"

// TreeRevision changes whenever the same files would give another tree, so that cached ones are read again.
const TreeRevision = treeVersion + "." + factsRevision + "." + signs.Revision

// Member is one package of an installed tree. See source.Member for the meaning of its fields.
type Member struct {
	Name, Version, NotRun string
	Own                   bool
	Scripts               []observation.Script
	// Purpose is what the registry says of the probed package.
	Purpose      string
	Digest, Dir  string
	Files, Chain func() []string
}

// ReadTree reads every package of an installed tree, the probed one first, except those whose digests
// the notes know. Calling keep adds the others to the notes, which must wait until
// the files are known to be the ones that the digests stand for.
func ReadTree(ctx context.Context, members []Member, notes cache.Notes) (_ *observation.Tree, keep func(), _ error) {
	const mostWorkers = 4
	keys, facts := make([]string, len(members)), make([]memberFacts, len(members))
	var workers errgroup.Group
	workers.SetLimit(min(mostWorkers, runtime.GOMAXPROCS(0)))
	for i, m := range members {
		workers.Go(func() error {
			key := cache.Key("signs", TreeRevision, m.Digest, m.Name, fmt.Sprint(m.Own, m.Scripts))
			if m.Digest != "" && notes.Load(key, &facts[i]) {
				return nil
			}
			facts[i] = readMember(ctx, m)
			if m.Digest != "" && m.Dir != "" {
				keys[i] = key
			}
			return ctx.Err()
		})
	}
	if err := workers.Wait(); err != nil {
		return nil, nil, err
	}
	keep = func() {
		for i, key := range keys {
			if key != "" {
				_ = notes.Save(key, facts[i]) // it only saves time
			}
		}
	}
	return assemble(members, facts), keep, nil
}

// assemble adds what depends on the tree to the facts of its packages.
func assemble(members []Member, facts []memberFacts) *observation.Tree {
	tree := &observation.Tree{Reader: treeVersion}
	ofServer := facts[0].Purpose + " " + members[0].Purpose
	for i, m := range members {
		own := facts[i]
		own.Purpose += " " + m.Purpose
		p := observation.TreePackage{
			Name: m.Name, Version: m.Version, Own: m.Own, NotRun: m.NotRun, Scripts: m.Scripts,
			Signs: slices.Clone(own.Signs), Uses: own.Uses, Destinations: own.Destinations, Unread: own.Unread,
			Excerpts: own.Excerpts,
		}
		if m.Own {
			own.Purpose += " mcp" // whether or not it says so
		}
		for j, sign := range p.Signs {
			p.Signs[j].Purpose = cmp.Or(signs.Explanation(sign.Kind, own.Purpose, ofServer), sign.Purpose)
		}
		if !p.Plain() {
			p.Chain = m.Chain()
		}
		tree.Packages = append(tree.Packages, p)
	}
	return tree
}
