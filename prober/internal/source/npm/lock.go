package npm

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// errUnusual is for a tree that only npm itself can be trusted to build.
var errUnusual = errors.New("it takes npm to build this tree")

// lock is npm's resolution: each package by its place in the tree.
type lock struct {
	Packages map[string]locked `json:"packages"`
}

type locked struct {
	Name      string `json:"name,omitempty"`
	Version   string `json:"version,omitempty"`
	Resolved  string `json:"resolved,omitempty"`
	Integrity string `json:"integrity,omitempty"`
	observation.LockEntry

	Link       bool `json:"link,omitempty"`
	Shrinkwrap bool `json:"hasShrinkwrap,omitempty"`
}

// readLock reads a lock that npm wrote.
func readLock(files fs.FS, name string) (l lock, err error) {
	text, err := source.Head(files, name, 64<<20)
	if err == nil {
		err = decodeAsNode(text, &l)
	}
	if err != nil {
		return l, fmt.Errorf("reading what npm installed (version 7 or later is needed): %w", err)
	}
	return l, nil
}

// nameAt returns the name by which the package at a place is asked for.
func nameAt(place string) string {
	_, name, _ := strings.Cut(place[max(0, strings.LastIndex(place, "node_modules/")):], "/")
	return name
}

// origin returns the registry's name for a package and for its tarball, or "" if it is not from the registry.
func (p locked) origin() (name, file string) {
	at, fromProxy := strings.CutPrefix(p.Resolved, source.ProxyURL+"/")
	name, file, _ = strings.Cut(at, "/-/")
	if !fromProxy || !validName(name) || !isTarball(file) {
		return "", ""
	}
	return name, file
}

// edges returns what a package asks for, and whether it can do without each.
func (p locked) edges() map[string]bool {
	optional := map[string]bool{}
	for name := range p.Peers {
		optional[name] = p.PeersMeta[name].Optional
	}
	for name := range p.Needs {
		optional[name] = false
	}
	for name := range p.Wants {
		optional[name] = true
	}
	return optional
}

// find returns the place that Node would load a name from, or "".
func (l lock) find(from, name string) string {
	for dir := from; ; dir = path.Dir(dir) {
		place := path.Join(dir, "node_modules", name)
		if _, there := l.Packages[place]; there {
			return place
		}
		if dir == "." || dir == "/" {
			return ""
		}
	}
}

// asksFor reports whether a package of the tree needs another, by its name or under an alias.
func (l lock) asksFor(name string) bool {
	for place, p := range l.Packages {
		for edge := range p.edges() {
			spec := cmp.Or(p.Wants[edge], p.Needs[edge], p.Peers[edge])
			if place != "" && (edge == name || strings.HasPrefix(spec+"@", "npm:"+name+"@")) {
				return true
			}
		}
	}
	return false
}

// platform is what decides whether an optional package is installed, in npm's words.
type platform struct {
	os, cpu string
	// libc is "" if it is not known.
	libc string
	node *semver.Version
}

func platformOf(node source.Toolchain) platform {
	p := platform{os: "linux", cpu: map[string]string{"amd64": "x64", "arm64": "arm64"}[runtime.GOARCH]}
	p.node, _ = semver.NewVersion(node.Version)
	if musl, _ := filepath.Glob("/lib/ld-musl-*"); !node.InImage() && musl == nil {
		p.libc = "glibc"
	}
	return p
}

// admits reads a list such as ["linux", "darwin"] or ["!win32"].
func admits(list []string, value string) bool {
	if slices.Equal(list, []string{"any"}) {
		return true
	}
	named := slices.ContainsFunc(list, func(entry string) bool { return !strings.HasPrefix(entry, "!") })
	return !slices.Contains(list, "!"+value) && (!named || slices.Contains(list, value))
}

// fits reports whether npm would keep an optional package.
func (on platform) fits(p locked) (bool, error) {
	if on.cpu == "" || on.libc == "" && p.Libc != nil {
		return false, errUnusual
	}
	if !admits(p.OS, on.os) || !admits(p.CPU, on.cpu) || !admits(p.Libc, on.libc) {
		return false, nil
	}
	var engines struct{ Node, NPM string }
	var unreadable error
	if p.Engines.Exists() {
		unreadable = json.Unmarshal([]byte(p.Engines.String()), &engines)
	}
	wanted, err := semver.NewConstraint(cmp.Or(engines.Node, "*"))
	onlyNamesNode := unreadable == nil && err == nil && engines.NPM == ""
	if !onlyNamesNode || on.node == nil || !wanted.Check(on.node) {
		return false, errUnusual
	}
	return true, nil
}

// installable returns the packages that npm would put on disk: all but the
// optional ones for other platforms, and what only they need.
func (l lock) installable(on platform) (map[string]locked, error) {
	dropped := map[string]bool{}
	for place, p := range l.Packages {
		bringsOwnTree := p.InBundle || p.Shrinkwrap || p.Bundles != nil
		outsideModules := place != "" && (!filepath.IsLocal(place) || !strings.HasPrefix(place, "node_modules/"))
		if p.Link || bringsOwnTree || outsideModules {
			return nil, errUnusual
		}
		if p.Optional {
			fits, err := on.fits(p)
			dropped[place] = !fits
			if err != nil {
				return nil, err
			}
		}
	}
	kept := map[string]locked{}
	for queue := []string{""}; len(queue) > 0; queue = queue[1:] {
		for name, optional := range l.Packages[queue[0]].edges() {
			place := l.find(cmp.Or(queue[0], "."), name)
			if (place == "" || dropped[place]) && !optional {
				return nil, errUnusual // npm would go on to drop whatever needs it
			}
			if _, seen := kept[place]; place != "" && !dropped[place] && !seen {
				kept[place], queue = l.Packages[place], append(queue, place)
			}
		}
	}
	// Versions of npm differ on a package that only dropped ones want, unless just one of them requires it.
	claims := map[string]int{}
	for from, p := range l.Packages {
		for name, optional := range p.edges() {
			place := l.find(cmp.Or(from, "."), name)
			claims[place]++
			if optional {
				claims[place]++
			}
		}
	}
	for place := range l.Packages {
		_, isKept := kept[place]
		orphaned := place != "" && !isKept && !dropped[place]
		if orphaned && claims[place] != 1 {
			return nil, errUnusual
		}
	}
	return kept, nil
}
