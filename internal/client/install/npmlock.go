package install

import (
	"crypto/sha512"
	"encoding/base64"
	"fmt"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// npmLock is a package-lock.json.
type npmLock struct {
	Version  int                  `json:"lockfileVersion"`
	Packages map[string]npmLocked `json:"packages"`
}

type npmLocked struct {
	Name      string `json:"name,omitempty"`
	Version   string `json:"version,omitempty"`
	Resolved  string `json:"resolved,omitempty"`
	Integrity string `json:"integrity,omitempty"`
	observation.LockEntry
}

// What a pin may put into a lock file. Anything else could name a folder, a URL or a repository.
const npmNamePattern = `(@[\w~-][\w.~-]*/)?[\w~-][\w.~-]*`

var (
	npmName    = regexp.MustCompile(`^` + npmNamePattern + `$`)
	npmPlace   = regexp.MustCompile(`^node_modules/` + npmNamePattern + `(/node_modules/` + npmNamePattern + `)*$`)
	npmVersion = regexp.MustCompile(`^v?\d+\.\d+\.\d+[\w.+-]*$`)
	npmDigest  = regexp.MustCompile(`^sha(1|256|384|512)-[A-Za-z0-9+/]{27,}=*$`)
)

// unmatchable is the digest of a package that must come within another's tarball, and never be fetched.
var unmatchable = "sha512-" + base64.StdEncoding.EncodeToString(make([]byte, sha512.Size))

// lockOf returns the lock file of a project that needs only the probed package. It names no
// registry, and each dependency is the very release at its place, so npm has nothing to resolve.
func lockOf(pins []observation.Pin, own observation.Pin) (npmLock, error) {
	l := npmLock{Version: 3, Packages: map[string]npmLocked{}}
	for _, pin := range pins {
		entry := npmLocked{Name: pin.Name, Version: pin.Version}
		if pin.Lock != nil {
			entry.LockEntry = *pin.Lock
		}
		digests := slices.DeleteFunc(slices.Clone(pin.Digests), func(d string) bool { return !npmDigest.MatchString(d) })
		if entry.InBundle && len(digests) == 0 {
			digests = []string{unmatchable}
		}
		entry.Integrity = strings.Join(digests, " ")
		named := npmName.MatchString(pin.Name) && npmVersion.MatchString(pin.Version) && npmPlace.MatchString(pin.Place)
		switch {
		case named && len(digests) > 0:
			l.Packages[pin.Place] = entry
		case !entry.Optional && !entry.InBundle:
			return l, fmt.Errorf("the evidence gives no release and digest for the package %.100q", pin.Name)
		}
	}
	for place, entry := range l.Packages {
		l.Packages[place] = l.withExactNeeds(place, entry)
	}
	root := npmLocked{LockEntry: observation.LockEntry{Needs: map[string]string{nameAt(own.Place): ""}}}
	l.Packages[""] = l.withExactNeeds(".", root)
	return l, nil
}

// withExactNeeds asks for just what Node would load from a place, and leaves out what the tree lacks.
func (l npmLock) withExactNeeds(place string, entry npmLocked) npmLocked {
	needs, wants := map[string]string{}, map[string]string{}
	add := func(name string, optional bool) {
		found, there := l.find(place, name)
		spec := found.Version
		if found.Name != name {
			spec = "npm:" + found.Name + "@" + spec
		}
		if there && optional {
			wants[name] = spec
		} else if there {
			needs[name] = spec
		}
	}
	for name := range entry.Peers {
		_, needed := entry.Needs[name]
		add(name, entry.PeersMeta[name].Optional && !needed)
	}
	for name := range entry.Needs {
		add(name, false)
	}
	for name := range entry.Wants {
		add(name, true)
	}
	entry.Needs, entry.Wants, entry.Peers, entry.PeersMeta = needs, wants, nil, nil
	return entry
}

// find returns the package that Node would load by a name.
func (l npmLock) find(from, name string) (npmLocked, bool) {
	for dir := from; npmName.MatchString(name); dir = path.Dir(dir) {
		if entry, there := l.Packages[path.Join(dir, "node_modules", name)]; there || dir == "." {
			return entry, there
		}
	}
	return npmLocked{}, false
}

// nameAt returns the name by which the package at a place is asked for.
func nameAt(place string) string {
	_, name, _ := strings.Cut(place[max(0, strings.LastIndex(place, "node_modules/")):], "/")
	return name
}

// weaklyPinned holds for a package that has no digest by npm's strongest algorithm. If npm looked
// such a release up, it would take the registry's stronger digest and no longer check ours.
func (p npmLocked) weaklyPinned() bool {
	return p.Integrity != "" && !strings.Contains(p.Integrity, "sha512-")
}

// locateWeak gives each weakly pinned package its tarball's address, so that npm does not look it up.
// registryOf returns the registry of a package's name.
func (l npmLock) locateWeak(registryOf func(name string) (string, error)) error {
	for place, p := range l.Packages {
		if !p.weaklyPinned() {
			continue
		}
		registry, err := registryOf(p.Name)
		if err != nil {
			return err
		}
		p.Resolved = fmt.Sprintf("%s/%s/-/%s-%s.tgz", strings.TrimSuffix(registry, "/"), p.Name, path.Base(p.Name), p.Version)
		l.Packages[place] = p
	}
	return nil
}
