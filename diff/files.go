package diff

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// FileChange is one of a package's own files that differs.
type FileChange struct {
	Kind Kind
	// Old is the zero value for a file that was added, and New for one that was removed.
	Old, New observation.File
}

// Path is the file's latest name.
func (c FileChange) Path() string {
	if c.Kind == Removed {
		return c.Old.Path
	}
	return c.New.Path
}

// OnlyVersions reports whether the file differs in nothing but version numbers.
func (c FileChange) OnlyVersions() bool {
	if c.Kind == Renamed && !isReleaseRecord(c.Old.Path, c.New.Path) {
		return false
	}
	return c.Old.Digest == c.New.Digest || c.Old.Unversioned != "" && c.Old.Unversioned == c.New.Unversioned
}

// isReleaseRecord holds for a file in the folder of a wheel that is named after the release.
func isReleaseRecord(was, now string) bool {
	_, oldName, _ := strings.Cut(was, "/")
	top, newName, _ := strings.Cut(now, "/")
	versioned := strings.HasSuffix(top, ".dist-info") || strings.HasSuffix(top, ".data")
	return versioned && oldName == newName && observation.Stem(was) == observation.Stem(now)
}

// Files lists the files that differ, by their paths. It reads no text. Evidence
// that holds no files is not compared.
func Files(before, after *observation.Observation) []FileChange {
	if before.Files == nil || after.Files == nil || SameBytes(before, after) {
		return nil
	}
	left := map[string]observation.File{}
	for _, f := range before.Files.List {
		left[f.Path] = f
	}
	var changes []FileChange
	var added []observation.File
	for _, f := range after.Files.List {
		old, existed := left[f.Path]
		delete(left, f.Path)
		if !existed {
			added = append(added, f)
		} else if old.Digest != f.Digest {
			changes = append(changes, FileChange{Changed, old, f})
		}
	}
	for _, keyOf := range []func(observation.File) string{
		func(f observation.File) string { return observation.Stem(f.Path) + " " + f.Digest },
		func(f observation.File) string { return observation.Stem(f.Path) },
		func(f observation.File) string { return f.Digest },
	} {
		gone := bySize(left, keyOf)
		added = slices.DeleteFunc(added, func(f observation.File) bool {
			old, found := takeClosest(gone, keyOf(f), f.Size)
			if found {
				delete(left, old.Path)
				changes = append(changes, FileChange{Renamed, old, f})
			}
			return found
		})
	}
	for _, f := range added {
		changes = append(changes, FileChange{Kind: Added, New: f})
	}
	for _, f := range left {
		changes = append(changes, FileChange{Kind: Removed, Old: f})
	}
	slices.SortFunc(changes, func(a, b FileChange) int { return strings.Compare(a.Path(), b.Path()) })
	return changes
}

// SameBytes reports whether two probes ran the very same package.
func SameBytes(before, after *observation.Observation) bool {
	was, now := before.Package, after.Package
	if was == nil || now == nil {
		return false
	}
	return was.Integrity != "" && was.Integrity == now.Integrity
}

// bySize groups files under a key, the smallest first.
func bySize(files map[string]observation.File, keyOf func(observation.File) string) map[string][]observation.File {
	groups := map[string][]observation.File{}
	for _, f := range files {
		key := keyOf(f)
		groups[key] = append(groups[key], f)
	}
	for _, group := range groups {
		slices.SortFunc(group, func(a, b observation.File) int {
			return cmp.Or(cmp.Compare(a.Size, b.Size), strings.Compare(a.Path, b.Path))
		})
	}
	return groups
}

// takeClosest removes the file of a group that is nearest to a size. A bundler's chunks all have one stem.
func takeClosest(groups map[string][]observation.File, key string, size int64) (observation.File, bool) {
	group := groups[key]
	if len(group) == 0 {
		return observation.File{}, false
	}
	i, _ := slices.BinarySearchFunc(
		group,
		size,
		func(f observation.File, size int64) int { return cmp.Compare(f.Size, size) },
	)
	if i == len(group) || i > 0 && size-group[i-1].Size < group[i].Size-size {
		i--
	}
	closest := group[i]
	groups[key] = slices.Delete(group, i, i+1)
	return closest, true
}
