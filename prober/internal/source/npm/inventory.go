package npm

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const forOtherPlatforms = "it is for other platforms"

// inventory records what a finished install holds, and what it would hold on other platforms.
type inventory struct {
	*job
	made *installed
	own  manifest
	// proxy is nil, and resolution empty, for a package that needs nothing.
	proxy      *proxy
	resolution lock
}

// item is one package of the resolution.
type item struct {
	place string
	entry locked
	// onDisk is set if npm installed it here.
	onDisk bool

	placed
	packed     manifest
	specs      map[string]string
	mismatches []observation.Mismatch
	unread     observation.Unread
}

func (s *inventory) take(ctx context.Context) error {
	items, err := s.items()
	if err != nil {
		return err
	}
	group, fetching := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	unrun := 0
	for _, it := range items {
		if !it.onDisk {
			unrun++
		}
		number := unrun
		group.Go(func() error { return s.read(fetching, it, number) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	own := home(s.made.Name)
	packages := map[string]placed{own: {needs: s.own.needs()}}
	for _, it := range items {
		packages[it.place] = it.placed
		s.record(it)
	}
	// A tarball may hold packages that it does not declare, and Node loads them all the same.
	for _, place := range source.NodePackages(s.tree.Files()) {
		if _, known := packages[place]; !known {
			stowed := placedAt(s.tree.Files(), place)
			if strings.HasPrefix(place, source.UnrunDir+"/") {
				stowed.NotRun = forOtherPlatforms
			}
			packages[place] = stowed
		}
	}
	s.recordForeign(s.own.specs(), own)
	for _, it := range items {
		s.recordForeign(it.specs, it.place)
	}
	s.pin(items, dependents(packages, own))
	s.made.Members, s.made.Others = connect(packages, own), observation.SortOthers(s.made.Others)
	slices.SortStableFunc(s.made.Dependencies, func(a, b observation.Dependency) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Version, b.Version))
	})
	s.made.Dependencies = slices.CompactFunc(s.made.Dependencies, func(a, b observation.Dependency) bool {
		return a.Name == b.Name && a.Version == b.Version
	})
	return nil
}

// items returns the dependencies in the order of their places.
func (s *inventory) items() (items []*item, _ error) {
	if s.proxy == nil {
		return nil, nil
	}
	onDisk, err := readLock(os.DirFS(s.tree.Files()), installedRecord)
	if err != nil {
		return nil, err
	}
	all := map[string]locked{}
	maps.Copy(all, s.resolution.Packages)
	maps.Copy(all, onDisk.Packages)
	for _, place := range slices.Sorted(maps.Keys(all)) {
		if place != "" && place != home(s.made.Name) && !all[place].Link {
			there := source.Within(s.tree.Files(), place) != ""
			_, listed := onDisk.Packages[place]
			items = append(items, &item{place: place, entry: all[place], onDisk: there && listed})
		}
	}
	return items, nil
}

// read fills in an item. Scripts are read from the package itself as well as from the
// registry's copy of it, as neither need admit to them. number counts those that are not on disk.
func (s *inventory) read(ctx context.Context, it *item, number int) (err error) {
	it.Member = source.Member{
		Ecosystem: observation.NPM, Name: cmp.Or(it.entry.Name, nameAt(it.place)), Version: it.entry.Version, Dir: it.place,
	}
	it.needs = slices.Sorted(maps.Keys(it.entry.edges()))
	if !it.onDisk {
		it.Dir, it.NotRun = path.Join(source.UnrunDir, strconv.Itoa(number)), forOtherPlatforms
		if it.unread, err = s.fetch(ctx, it, number); err != nil {
			return fmt.Errorf("fetching %s from %s: %w", it.ID(), s.proxy.Registry, err)
		}
	}
	if it.unread != "" {
		it.Dir = ""
		return nil
	}
	it.packed = manifestAt(filepath.Join(s.tree.Files(), it.Dir))
	it.License = it.packed.license()
	listed := manifest{files: it.packed.files}
	if name, _ := it.entry.origin(); name != "" && !it.entry.InBundle {
		// Only the whole copy says whether a binding.gyp is to be built.
		listed.Value, err = s.proxy.listed(ctx, name, it.Version, it.packed.has("binding.gyp"))
		if it.onDisk {
			it.Digest, _ = strongest(it.entry.Integrity, "")
		}
	}
	if it.Digest == "" {
		it.Digest = it.Sum(s.tree.Files())
	}
	it.Scripts, it.specs = scriptsOfBoth(listed, it.packed), asListed(listed, it.packed).specs()
	it.mismatches = mismatches(it.Name, it.Version, listed, it.packed)
	return err
}

// fetch puts the files of a package for another platform where they can be read.
func (s *inventory) fetch(ctx context.Context, it *item, number int) (observation.Unread, error) {
	name, file := it.entry.origin()
	digest, algorithm := strongest(it.entry.Integrity, "")
	switch {
	case name == "" && it.entry.Resolved != "":
		return observation.UnreadForeign, nil
	case name == "":
		return observation.UnreadMissing, nil
	case digest == "":
		return observation.UnreadMalformed, nil
	case number > source.MostUnrun:
		return observation.UnreadLarge, nil
	}
	shared, unread, err := s.FetchUnrun(ctx, source.Unrun{
		Key:    cache.Key(layout, "unrun", s.proxy.remote.of(name).String(), name, file, digest),
		Client: s.proxy.remote.client, URL: s.proxy.tarballAt(ctx, name, file), Largest: it.largest(),
		Save: func(response *http.Response, to string, limits archive.Limits) error {
			sum := algorithm()
			err := source.Save(to, sum, response.Body, limits)
			if err == nil && !strings.HasSuffix(digest, "-"+base64.StdEncoding.EncodeToString(sum.Sum(nil))) {
				return fmt.Errorf("it does not match the registry's own digest %.140s", digest)
			}
			return err
		},
		Unpack: func(packed, dir string) error { return archive.Unpack(packed, dir, s.Unpacked) },
	})
	if shared == nil {
		return unread, err
	}
	defer shared.Close()
	if err := source.MkdirAll(s.tree.Files(), it.Dir); err != nil {
		return "", err
	}
	return "", source.Link(shared.Files(), filepath.Join(s.tree.Files(), it.Dir))
}

// largest bounds the download of a package for another platform. A compiler
// has a native program for each of two dozen, on most of which no client runs.
func (it *item) largest() int64 {
	const largestRare = 1 << 20
	admitsAny := func(list []string, values ...string) bool {
		return slices.ContainsFunc(values, func(value string) bool { return admits(list, value) })
	}
	common := admitsAny(it.entry.OS, "darwin", "win32", "linux") && admitsAny(it.entry.CPU, "x64", "arm64")
	if common || it.entry.Scripted {
		return source.LargestUnrun
	}
	return largestRare
}

// record adds an item to the evidence.
func (s *inventory) record(it *item) {
	made := s.made
	for _, m := range it.mismatches {
		if !slices.Contains(made.Mismatches, m) {
			made.Mismatches = append(made.Mismatches, m)
		}
	}
	if !it.onDisk {
		made.Others = append(made.Others, observation.Other{
			Kind: observation.OtherPlatform, Ecosystem: observation.NPM, Name: it.Name, Version: it.Version,
			Integrity: it.entry.Integrity, Unread: it.unread,
			InstallScript: len(it.Scripts) > 0 || it.unread != "" && it.entry.Scripted,
		})
		return
	}
	name := nameAt(it.place)
	made.Scripts = append(made.Scripts, it.packed.runnable(it.Scripts, it.place, it.Name)...)
	made.Dependencies = append(made.Dependencies, observation.Dependency{
		Name: it.Name, Version: it.Version, Integrity: it.entry.Integrity, InstallScript: len(it.Scripts) > 0,
		Direct: slices.Contains(s.own.needs(), name) &&
			(it.place == home(name) || it.place == path.Join(home(made.Name), home(name))),
	})
}

// pin records every package that "npm ci" would have to know of.
func (s *inventory) pin(items []*item, neededBy map[string][]string) {
	own := home(s.made.Name)
	entry := s.resolution.Packages[own].LockEntry
	// The resolution may have been made for another release with the same needs.
	entry.Bin, entry.Scripted = s.own.bins(), len(s.pkg.Facts.InstallScripts) > 0
	s.made.Pins = []observation.Pin{
		{Own: true, Digests: []string{s.pkg.Facts.Integrity}, Place: own, Lock: portable(entry)},
	}
	for _, it := range items {
		entry := it.entry.LockEntry
		entry.Scripted = entry.Scripted || len(it.Scripts) > 0
		s.made.Pins = append(s.made.Pins, observation.Pin{
			Name: it.Name, Version: it.Version, Digests: strings.Fields(it.entry.Integrity), License: it.License,
			NeededBy: neededBy[it.place], NotRun: !it.onDisk, Place: it.place, Lock: portable(entry),
		})
	}
}

// portable returns an entry with no secret in the address of a dependency.
func portable(entry observation.LockEntry) *observation.LockEntry {
	for _, specs := range []*map[string]string{&entry.Needs, &entry.Wants, &entry.Peers} {
		*specs = maps.Clone(*specs)
		for name, spec := range *specs {
			if isForeign(spec) {
				(*specs)[name] = source.Foreign(spec)
			}
		}
	}
	return &entry
}

// recordForeign notes what a package takes from git or a URL. If that is optional, npm
// drops it here without a word, and installs it wherever there is a network.
func (s *inventory) recordForeign(specs map[string]string, from string) {
	for name, spec := range specs {
		if !isForeign(spec) || strings.HasPrefix(spec, "file:") || strings.HasPrefix(spec, "workspace:") {
			continue
		}
		if s.resolution.Packages[path.Join(from, "node_modules", name)].InBundle {
			continue
		}
		s.made.Others = append(s.made.Others, observation.Other{
			Kind: observation.OtherPlatform, Ecosystem: observation.NPM, Name: fmt.Sprintf("%.214s", name),
			File: source.Foreign(spec), Unread: observation.UnreadForeign,
		})
	}
}
