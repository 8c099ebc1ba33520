package pypi

import (
	"cmp"
	"encoding/csv"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Distribution is a package that is installed in a site folder.
type Distribution struct {
	// Member lacks its Digest and NeededBy.
	source.Member
	// Direct is set if it was installed from a folder or an address, and not from an index.
	Direct   bool
	requires []requirement
}

// readRegular reads the start of a file, or nothing if it is missing or is a link.
func readRegular(dir, name string, most int64) []byte {
	info, err := os.Lstat(filepath.Join(dir, name))
	if err != nil || !info.Mode().IsRegular() {
		return nil
	}
	f, err := os.DirFS(dir).Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	text := make([]byte, min(info.Size(), most))
	n, _ := io.ReadFull(f, text) // Python too passes over what it cannot read
	return text[:n]
}

// ReadSite returns the distributions in a folder of a tree, by name, and the paths in it that none claims.
func ReadSite(tree, site string) (all []Distribution, unclaimed []string) {
	dir := filepath.Join(tree, site)
	entries, _ := os.ReadDir(dir) // then there are none
	claims := map[string][]int{}
	for _, entry := range entries {
		stem, isInfo := strings.CutSuffix(entry.Name(), ".dist-info")
		at := strings.LastIndex(stem, "-")
		if !isInfo || !entry.IsDir() || at < 1 {
			continue
		}
		m, _ := parseMetadata(readRegular(dir, entry.Name()+"/METADATA", largestMetadata)) // the folder names it
		for _, name := range append(recorded(dir, entry.Name()), entry.Name()) {
			for ; name != "." && !slices.Contains(claims[name], len(all)); name = path.Dir(name) {
				claims[name] = append(claims[name], len(all))
			}
		}
		all = append(all, Distribution{
			Member: source.Member{
				Ecosystem: observation.PyPI, Name: normalise(stem[:at]), Version: stem[at+1:], Dir: site, Paths: []string{},
				License: m.License,
			},
			requires: parseRequirements(m.Requires),
			Direct:   readRegular(dir, entry.Name()+"/direct_url.json", 1) != nil,
		})
	}
	// A folder that one distribution writes to is all its own, whatever its list leaves out.
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, _ error) error {
		owners := claims[name]
		switch {
		case name == ".", entry.IsDir() && len(owners) > 1 && entry.Name() != "__pycache__":
			return nil
		case len(owners) == 0:
			unclaimed = append(unclaimed, name)
		}
		for _, owner := range owners {
			all[owner].Paths = append(all[owner].Paths, name)
		}
		if entry.IsDir() {
			return fs.SkipDir
		}
		return nil
	})
	for i := range all {
		all[i].Scripts = hooksAmong(dir, all[i].Paths)
	}
	slices.SortStableFunc(all, func(a, b Distribution) int { return cmp.Compare(a.Name, b.Name) })
	return all, unclaimed
}

// recorded returns the files within a site folder that a distribution says it installed.
func recorded(site, info string) (names []string) {
	rows := csv.NewReader(strings.NewReader(string(readRegular(site, info+"/RECORD", 16*largestMetadata))))
	rows.FieldsPerRecord, rows.LazyQuotes = -1, true
	for row, err := rows.Read(); err == nil; row, err = rows.Read() {
		const longestPath = 4096
		if filepath.IsLocal(row[0]) && len(row[0]) < longestPath {
			names = append(names, path.Clean(row[0]))
		}
	}
	return names
}

// hooksAmong returns the .pth files that run code, among some names in a site folder.
func hooksAmong(site string, names []string) (hooks []observation.Script) {
	for _, name := range names {
		if path.Ext(name) != ".pth" || strings.Contains(name, "/") {
			continue
		}
		if script, runs := hook(name, readRegular(site, name, largestMetadata)); runs {
			hooks = append(hooks, script)
		}
	}
	return hooks
}

// Members returns distributions as members of a tree that somebody else installed.
// direct names those that the probed package asks for.
func Members(tree string, all []Distribution, direct []string) (members []source.Member) {
	neededBy := map[string][]string{}
	for _, name := range direct {
		neededBy[name] = append(neededBy[name], source.Probed)
	}
	for _, d := range all {
		for _, r := range d.requires {
			if r.when(newestPython, "") != never || r.when(oldestPython, "") != never {
				neededBy[r.name] = append(neededBy[r.name], d.ID())
			}
		}
	}
	for _, d := range all {
		d.Digest, d.NeededBy = d.Sum(tree), neededBy[d.Name]
		members = append(members, d.Member)
	}
	return members
}
