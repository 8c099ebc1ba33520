package code

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/python"
	"github.com/mcpsonde/mcpsonde/prober/internal/code/taint"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// largestProgram bounds the source that an audit holds in memory at once.
	largestProgram = 24 << 20
	// smallestBundle is the size from which a file is taken to hold libraries.
	smallestBundle = 512 << 10
)

// Audit follows tool arguments through the source in a tree of files, and notes
// the signs of its design and the secrets in it. Links are never followed. In
// a shipped package built code counts, and in a repository what it is built from.
func Audit(ctx context.Context, files fs.FS, shipped bool) (_ *observation.Audit, err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("reading the code failed: %v", cause)
		}
	}()
	r := reader{found: newFindings(), bytesLeft: largestProgram}
	t := &tree{root: files, unread: map[string]int64{}}
	if err := r.list(ctx, t); err != nil {
		return nil, err
	}
	var program []*taint.File
	parsed := map[string]bool{}
	for _, name := range t.programFiles(shipped) {
		if parsed[name] || path.Ext(name) == ".json" || ctx.Err() != nil {
			continue
		}
		parsed[name] = true
		if source, ok := r.load(t, name, t.unread[name]); ok {
			r.found.in(name, source).plainSecrets(false)
			f, err := parseFile(name, source)
			if err != nil {
				r.unparsed(name)
			}
			if f.Tree != nil {
				program = append(program, f)
			}
		}
	}
	for _, name := range slices.Sorted(maps.Keys(t.unread)) {
		if configuration(name) && t.unread[name] < smallestBundle && ctx.Err() == nil {
			if text, ok := r.load(t, name, t.unread[name]); ok {
				r.found.in(name, text).plainSecrets(isEnvFile(name))
			}
		}
	}
	r.found.fill(&r.code)
	audit := &observation.Audit{Files: len(program), Unparsed: r.code.Unparsed, Secrets: r.code.Secrets}
	taint.Analyse(ctx, program, audit)
	return audit, ctx.Err()
}

// programFiles returns the files that make up the server. One may come twice.
func (t *tree) programFiles(shipped bool) []string {
	if shipped {
		return t.starts()
	}
	var written, built []string
	for _, name := range slices.Sorted(maps.Keys(t.unread)) {
		top, _, _ := strings.Cut(name, "/")
		switch {
		case frontEndFor(name) == nil || ancillary(name) || strings.Contains(name, "/node_modules/"):
		case top == "dist" || top == "build" || strings.HasSuffix(name, ".min.js"):
			built = append(built, name)
		default:
			written = append(written, name)
		}
	}
	if !slices.ContainsFunc(written, func(name string) bool {
		return path.Ext(name) == ".ts" && strings.HasPrefix(name, "src/")
	}) {
		return slices.Concat(t.entryPoints(), written, built)
	}
	return written
}

func parseFile(name string, source []byte) (f *taint.File, err error) {
	lines := newFindings().in(name, source)
	f = &taint.File{Name: name, Python: path.Ext(name) == ".py", Bundle: len(source) >= smallestBundle,
		Place: lines.position}
	switch {
	case f.Python:
		f.Tree, err = python.Parse(source)
		return f, err
	case frontEndFor(name) != nil && !strings.HasSuffix(name, "js"):
		if source, err = stripTypes(name, source, lines); err != nil {
			return f, err
		}
	}
	f.Tree, err = lowerJavaScript(source)
	return f, err
}
