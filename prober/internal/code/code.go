// Package code reads what a package's source does, without running it.
//
// [Read] walks the files and hands each to the front end for its language,
// which reports to a [findings]. [ReadTree] looks through every package of an
// installed tree for the few things that package signs knows. Every file is hostile.
package code

import (
	"context"
	"encoding/json"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// Version changes when facts can no longer be compared with those of an
	// earlier reader, which blinds one step of every package's history.
	Version = "3"
	// Revision changes whenever the same files would give other facts, so that
	// cached facts are read again.
	Revision = "5"
)

// The limits are in bytes and files, never in time, so that a package always
// gives the same facts. A file past them is only searched, as a stream.
const (
	largestFile  = 12 << 20
	largestTotal = 48 << 20
	mostSearched = 1 << 30
	mostFiles    = 20000
)

// frontEnd parses one source file and reports what it holds. It returns the
// modules that the file imports, as they are written.
type frontEnd func(name string, source []byte, to *findings) (imports []string, err error)

// frontEndFor returns nil for a file that is not source code.
func frontEndFor(name string) frontEnd {
	switch path.Ext(name) {
	case ".js", ".mjs", ".cjs":
		return readJavaScript
	case ".py":
		return readPython
	case ".ts", ".mts", ".cts", ".tsx", ".jsx":
		if !strings.HasSuffix(strings.TrimSuffix(name, path.Ext(name)), ".d") {
			return readTypeScript
		}
	}
	return nil
}

// Read gathers the facts about the package unpacked in dir. Links are never followed.
func Read(ctx context.Context, dir string) (*observation.Code, error) {
	r := reader{
		code:       observation.Code{Reader: Version},
		found:      newFindings(),
		bytesLeft:  largestTotal,
		searchLeft: mostSearched,
	}
	if err := r.readPackage(ctx, dir); err != nil {
		return nil, err
	}
	if max(len(r.found.hosts), len(r.found.mail)) >= mostFacts {
		r.unparsed(fmt.Sprint("the addresses after the first ", mostFacts))
	}
	r.found.fill(&r.code)
	return &r.code, nil
}

type reader struct {
	code  observation.Code
	found *findings
	// bytesLeft is what may still be parsed, and searchLeft what may be searched.
	bytesLeft, searchLeft int64
}

// tree is one package being read.
type tree struct {
	root fs.FS
	// unread holds the size of each regular file that has not been read as code.
	unread map[string]int64
}

func (r *reader) readPackage(ctx context.Context, dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return fmt.Errorf("reading the package's code: %w", err)
	}
	defer root.Close()
	t := &tree{root: root.FS(), unread: map[string]int64{}}
	if err := r.list(ctx, t); err != nil {
		return err
	}
	for queue := t.starts(); len(queue) > 0 && ctx.Err() == nil; queue = queue[1:] {
		queue = append(queue, r.readSource(t, queue[0])...)
	}
	// What the program does not load can still give a secret away.
	for _, name := range slices.Sorted(maps.Keys(t.unread)) {
		if ctx.Err() != nil {
			break
		}
		if configuration(name) || frontEndFor(name) != nil && ancillary(name) {
			secrets := func() { r.found.plainSecrets(isEnvFile(name)) }
			if text, ok := r.load(t, name, t.unread[name]); ok {
				r.found.in(name, text)
				secrets()
			} else if !r.search(t, name, t.unread[name], secrets) {
				r.unparsed(name)
			}
		}
	}
	return ctx.Err()
}

func (r *reader) list(ctx context.Context, t *tree) error {
	return fs.WalkDir(t.root, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil:
			r.unparsed(name)
		case name == "node_modules" && entry.IsDir(),
			entry.IsDir() && slices.Contains([]string{".git", ".venv", "venv", ".tox"}, name):
			return fs.SkipDir
		case len(t.unread) == mostFiles:
			r.unparsed(name + " and the files after it")
			return fs.SkipAll
		case entry.Type().IsRegular():
			if info, err := entry.Info(); err == nil {
				t.unread[name] = info.Size()
			}
		}
		return ctx.Err()
	})
}

// starts returns the files that count as the program: its entry points, then
// all other source but tests and examples, which count only when imported.
// TypeScript counts only where no JavaScript was built from it.
func (t *tree) starts() []string {
	starts := t.entryPoints()
	var built, typed []string
	for _, name := range slices.Sorted(maps.Keys(t.unread)) {
		switch {
		case frontEndFor(name) == nil || ancillary(name):
		case path.Ext(name) == ".py":
			starts = append(starts, name)
		case strings.HasSuffix(name, "js"):
			built = append(built, name)
		default:
			typed = append(typed, name)
		}
	}
	if !slices.ContainsFunc(built, func(name string) bool { return !strings.Contains(name, ".config.") }) {
		built = append(built, typed...)
	}
	return append(starts, built...)
}

func (t *tree) entryPoints() []string {
	var manifest struct {
		Main string
		Bin  observation.Value
	}
	if size, ok := t.unread["package.json"]; ok && size <= largestFile {
		// Without a readable package.json the source is still found by its names.
		text, _ := fs.ReadFile(t.root, "package.json")
		_ = json.Unmarshal(text, &manifest)
	}
	names := []string{manifest.Bin.Str(), manifest.Main}
	for _, m := range manifest.Bin.Members {
		names = append(names, m.Value.Str())
	}
	var found []string
	for _, name := range names {
		if file := t.resolve(path.Clean(name)); name != "" && file != "" {
			found = append(found, file)
		}
	}
	return found
}

// resolve finds the unread file that an import names, or returns "".
func (t *tree) resolve(name string) string {
	for _, candidate := range []string{name, name + ".js", name + ".json", name + "/index.js", strings.TrimSuffix(name, ".js") + ".ts", name + "/index.ts"} {
		if _, ok := t.unread[candidate]; ok {
			return candidate
		}
	}
	return ""
}

// readSource reads one file of the program, and returns the files that it imports.
func (r *reader) readSource(t *tree, name string) (imported []string) {
	size, ok := t.unread[name]
	if !ok || path.Base(name) == "package.json" {
		return nil
	}
	delete(t.unread, name)
	source, ok := r.load(t, name, size)
	if !ok {
		searched := r.search(t, name, size, r.found.plainText)
		// Data is never parsed, so a search loses nothing of it.
		if !searched || path.Ext(name) != ".json" {
			r.unparsed(name)
		}
		if searched {
			r.code.Files, r.code.Searched = r.code.Files+1, append(r.code.Searched, name)
		}
		return nil
	}
	parse := frontEndFor(name)
	switch {
	case path.Ext(name) == ".json":
		r.found.in(name, source).plainText()
		return nil
	case parse == nil:
		parse = readJavaScript // Node.js runs what it is given, whatever it is called
	}
	imports, err := parse(name, source, r.found.in(name, source))
	if err != nil {
		// Breaking the parser must not be a way to hide an address.
		r.unparsed(name)
		r.found.in(name, source).plainText()
		return nil
	}
	r.code.Files++
	for _, module := range imports {
		if !strings.HasPrefix(module, ".") {
			continue
		}
		if file := t.resolve(path.Join(path.Dir(name), module)); file != "" {
			imported = append(imported, file)
		}
	}
	return imported
}

func (r *reader) load(t *tree, name string, size int64) ([]byte, bool) {
	if size <= min(largestFile, r.bytesLeft) {
		if text, err := fs.ReadFile(t.root, name); err == nil {
			r.bytesLeft -= size
			return text, true
		}
	}
	return nil, false
}

func (r *reader) unparsed(name string) {
	if len(r.code.Unparsed) < mostFacts {
		r.code.Unparsed = append(r.code.Unparsed, name)
	}
}

// packageOf returns the package that a module such as "@scope/name/lib" is in.
func packageOf(module string) string {
	parts := strings.SplitN(module, "/", 3)
	if strings.HasPrefix(module, "@") && len(parts) > 1 {
		return parts[0] + "/" + parts[1]
	}
	return parts[0]
}

// ancillary reports whether a file is a test, an example or documentation.
func ancillary(name string) bool {
	base := path.Base(name)
	if path.Ext(base) == ".py" && (strings.HasPrefix(base, "test_") || strings.HasSuffix(base, "_test.py")) {
		return true
	}
	for part := range strings.FieldsFuncSeq(strings.ToLower(name), func(r rune) bool { return r == '/' || r == '.' }) {
		switch strings.Trim(part, "_") {
		case "test",
			"tests",
			"spec",
			"fixtures",
			"mocks",
			"example",
			"examples",
			"sample",
			"samples",
			"template",
			"docs",
			"coverage",
			"conftest",
			"bench",
			"benchmark",
			"benchmarks":
			return true
		}
	}
	return false
}

func configuration(name string) bool {
	return HoldsCredentials(name) ||
		slices.Contains([]string{".json", ".yaml", ".yml", ".toml", ".pem", ".key"}, path.Ext(name)) &&
			!strings.Contains(path.Base(name), "lock.")
}
