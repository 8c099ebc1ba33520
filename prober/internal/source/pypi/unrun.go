package pypi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// A native library has a hundred wheels with the same Python in them. Of a dependency with more than
// fewWheels, only the pure ones and one each for macOS and Windows are read, up to largestNative each.
const (
	fewWheels     = 8
	mostOwnWheels = 64
	largestNative = 8 << 20
)

// builtFromSource stands among a member's scripts for the build of its source distribution.
var builtFromSource = observation.Script{Name: "build", Command: "builds from source"}

// systemOf returns the value of sys_platform that a wheel is for, or "" if it is for any.
func systemOf(filename string) string {
	t, _ := tagsOf(filename)
	switch platforms := strings.Split(t.platforms, "."); {
	case t.platforms == "" || slices.Contains(platforms, "any"):
		return ""
	case strings.HasPrefix(t.platforms, "macosx"):
		return "darwin"
	case strings.HasPrefix(t.platforms, "win"):
		return "win32"
	}
	return "linux"
}

// systems returns those that the release has wheels for, and whether it can be installed on any.
func (r release) systems() (systems []string, everywhere bool) {
	for _, f := range r.files {
		systems = append(systems, systemOf(f.Name))
	}
	slices.Sort(systems)
	return slices.Compact(systems), slices.Contains(systems, "")
}

// mostUsedFirst returns a release's wheels: the pure ones, the likeliest for macOS and for
// Windows, and then the rest. usual is how many come before the rest.
func mostUsedFirst(files []file) (wheels []file, usual int) {
	wheels = slices.DeleteFunc(slices.Clone(files), func(f file) bool { return !isWheel(f.Name) })
	likelihood := func(f file) (score int) {
		t, _ := tagsOf(f.Name)
		if strings.Contains(t.platforms, "arm64") == (systemOf(f.Name) == "darwin") && t.platforms != "win32" {
			score += 2
		}
		if t.closeness("3.13") > 0 {
			score++
		}
		return score
	}
	slices.SortFunc(
		wheels,
		func(a, b file) int { return cmp.Or(likelihood(b)-likelihood(a), cmp.Compare(a.Name, b.Name)) },
	)
	var pure, first, rest []file
	seen := map[string]bool{"linux": true}
	for _, f := range wheels {
		switch system := systemOf(f.Name); {
		case system == "":
			pure = append(pure, f)
		case !seen[system]:
			first, seen[system] = append(first, f), true
		default:
			rest = append(rest, f)
		}
	}
	return slices.Concat(pure, first, rest), len(pure) + len(first)
}

// readRelease reads a release that only other machines install.
func (s *survey) readRelease(ctx context.Context, name string, r release) (*node, error) {
	n := &node{files: r.files, main: r.files[0], ways: map[use][]way{}}
	if wheels, _ := mostUsedFirst(r.files); len(wheels) > 0 {
		n.main = wheels[0]
	}
	n.Member = source.Member{
		Ecosystem: observation.PyPI, Name: name, Version: r.version.String(),
		NotRun: "it is for other platforms or versions of Python",
	}
	read, err := s.readFile(ctx, n.main, source.LargestUnrun, func(string, []byte) bool { return true })
	if err != nil {
		return nil, err
	}
	if isSource(n.main.Name) {
		read.scripts = []observation.Script{builtFromSource}
	}
	n.Dir, n.Scripts, n.License, n.requires = read.dir, read.scripts, read.License, parseRequirements(read.Requires)
	if n.Dir != "" {
		n.Digest = n.Sum(s.tree)
	}
	n.others = []observation.Other{read.evidence(observation.OtherPlatform, n)}
	return n, s.readOtherWheels(ctx, n)
}

// filesToRead returns those of a release that are worth their cost, and the most that each may
// weigh. It notes among the release's others that any were passed over.
func (n *node) filesToRead(own bool) (files []file, largest int64) {
	wheels, usual := mostUsedFirst(n.files)
	most, largest := mostOwnWheels, int64(source.LargestUnrun)
	if !own && len(wheels) > fewWheels {
		most, largest = min(usual, mostOwnWheels), largestNative
	}
	if len(wheels) > most {
		rest := observation.Other{
			Kind: observation.OtherWheel, Ecosystem: observation.PyPI, Name: n.Name, Version: n.Version,
			Unread: observation.UnreadMany,
		}
		// No honest release has that many pure wheels.
		if systemOf(wheels[most].Name) == "" {
			rest.File, rest.Unread = wheels[most].Name, observation.UnreadLarge
		}
		n.others, wheels = append(n.others, rest), wheels[:most]
	}
	// A system that has no wheel builds the source distribution.
	systems, anySystem := release{files: wheels}.systems()
	served := anySystem || slices.Contains(systems, "darwin") && slices.Contains(systems, "win32")
	if at := slices.IndexFunc(n.files, func(f file) bool { return isSource(f.Name) }); at >= 0 && !served {
		return append(wheels, n.files[at]), largest
	}
	return wheels, largest
}

// readOtherWheels reads what a release's other wheels add to its main one: Python, and requirements.
func (s *survey) readOtherWheels(ctx context.Context, n *node) error {
	files, largest := n.filesToRead(n == s.root)
	seen, folders := map[string]bool{}, map[string]string{}
	isNew := func(name string, text []byte) bool {
		text = withoutReturns(text)
		key := fmt.Sprintf("%s %x", name, sha256.Sum256(text))
		if seen[key] {
			return false
		}
		seen[key] = true
		base, known := folders[path.Dir(name)]
		if !known {
			base = source.Within(s.tree, path.Join(n.Dir, path.Dir(name)))
			folders[path.Dir(name)] = base
		}
		return n.Dir == "" || base == "" ||
			!bytes.Equal(withoutReturns(readRegular(base, path.Base(name), s.Unpacked.Bytes)), text)
	}
	known := slices.Clone(n.requires)
	for _, f := range files {
		if f.Name == n.main.Name {
			continue
		}
		read, err := s.readFile(ctx, f, largest, isNew)
		if err != nil {
			return err
		}
		n.others = append(n.others, read.evidence(observation.OtherWheel, n))
		if read.dir != "" {
			m := source.Member{
				Ecosystem: observation.PyPI, Name: n.Name, Version: n.Version, Own: n == s.root,
				Dir: read.dir, Scripts: read.scripts, NotRun: "it is in another file of the release, " + f.Name,
			}
			m.Digest = m.Sum(s.tree)
			n.further = append(n.further, m)
		}
		for _, r := range parseRequirements(read.Requires) {
			if slices.ContainsFunc(known, func(k requirement) bool { return reflect.DeepEqual(k, r) }) {
				continue
			}
			if system := systemOf(f.Name); system != "" && r.marker == "" {
				r.marker = string(systemIs("in", []string{system}))
			}
			n.requires = append(n.requires, r)
		}
	}
	return nil
}

// withoutReturns gives a file that was packed on Windows the line ends of any other.
func withoutReturns(text []byte) []byte { return bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) }

// reading is what came of fetching a wheel or a source distribution to be read.
type reading struct {
	metadata
	file file
	// dir holds the files that were kept, within the tree. It is "" if there are none.
	dir     string
	scripts []observation.Script
	unread  observation.Unread
}

func (r reading) evidence(kind observation.OtherKind, of *node) observation.Other {
	digest, _ := r.file.digest()
	return observation.Other{
		Kind: kind, Ecosystem: observation.PyPI, Name: of.Name, Version: of.Version, Integrity: digest,
		File: r.file.Name, InstallScript: len(r.scripts) > 0, Unread: r.unread,
	}
}

// metadataFile is where a file that is only read has its metadata, as a source distribution does.
const metadataFile = "PKG-INFO"

// readFile puts those Python files of an archive that keep accepts into a folder of the tree.
func (s *survey) readFile(
	ctx context.Context, f file, largest int64, keep func(name string, text []byte) bool,
) (read reading, err error) {
	read.file = f
	if s.fetched.Add(1) > source.MostUnrun {
		read.unread = observation.UnreadLarge
		return read, nil
	}
	digest, _ := f.digest()
	shared, unread, err := s.FetchUnrun(ctx, source.Unrun{
		// A file with no digest serves this install alone.
		Key:    cache.Key(layout, "unrun", f.index.Redacted(), f.Name, cmp.Or(digest, s.work)),
		Client: s.proxy.index.client, URL: f.address(), Largest: largest,
		Save:   f.save,
		Unpack: func(packed, dir string) error { return unpackPython(packed, f.Name, dir, s.Unpacked) },
	})
	if err != nil {
		return read, fmt.Errorf("fetching %s from %s: %w", f.Name, s.proxy.Registry, err)
	}
	if shared == nil {
		read.unread = unread
		return read, nil
	}
	defer shared.Close()
	from, dir := shared.Files(), path.Join(source.UnrunDir, cache.Key(f.Name))
	read.metadata, _ = parseMetadata(readRegular(from, metadataFile, largestMetadata)) // then it requires nothing
	var kept []string
	for _, name := range (source.Member{Ecosystem: observation.PyPI, Dir: from}).Files() {
		if !isPython(name) || !keep(name, readRegular(from, name, s.Unpacked.Bytes)) {
			continue
		}
		if err := source.MkdirAll(s.tree, path.Join(dir, path.Dir(name))); err != nil {
			return read, err
		}
		if err := os.Link(filepath.Join(from, name), filepath.Join(s.tree, dir, name)); err != nil {
			return read, err
		}
		read.dir, kept = dir, append(kept, name)
	}
	// The reader takes a package's purpose from its metadata, and without one no sign is explained.
	if metadata := readRegular(from, metadataFile, largestMetadata); len(kept) > 0 && metadata != nil {
		if err := os.Link(filepath.Join(from, metadataFile), filepath.Join(s.tree, dir, metadataFile)); err != nil {
			return read, err
		}
	}
	if isWheel(f.Name) {
		read.scripts = hooksAmong(from, kept)
	}
	return read, nil
}

func isPython(name string) bool {
	return slices.Contains([]string{".py", ".pyw", ".pth"}, path.Ext(name))
}

// unpackPython unpacks a source distribution, or the Python of a wheel as it would lie in a site folder.
func unpackPython(packed, filename, dir string, limits archive.Limits) error {
	if isSource(filename) {
		named := packed + path.Ext(filename)
		if err := os.Rename(packed, named); err != nil {
			return err
		}
		return archive.Unpack(named, dir, limits)
	}
	w, err := openWheel(packed, limits)
	if err != nil {
		return err
	}
	defer w.Close()
	err = archive.Unzip(w.ReadCloser, dir, limits, func(name string) (string, bool) {
		if !isPython(name) {
			return "", false
		}
		if kind, rest := scheme(name); kind == "purelib" || kind == "platlib" {
			return rest, false
		}
		return name, false
	})
	if err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(dir, metadataFile), w.text, 0o644); err != nil {
		return malformed(err) // the wheel has a folder of that name
	}
	return nil
}
