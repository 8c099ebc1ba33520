// Package program is the source for a command that starts a server on this
// host. No part of the command runs outside a sandbox, where it sees a
// throw-away copy of its own project and nothing else of the user's.
package program

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/npm"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/pypi"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

const (
	// projectDir is where a sandbox sees the project's root, and interpreterDir
	// an interpreter that is not the system's.
	projectDir     = "/project"
	interpreterDir = "/interpreter"
)

// Source implements [source.Source]. A spec's Path is the working directory,
// and its Args the whole command.
type Source struct {
	source.Host
	NPM  *npm.Source
	PyPI *pypi.Source
	// PythonPath is that variable of the command's.
	PythonPath string
	// Hidden are mcpsonde's own folders, which may lie within a project.
	Hidden []string
}

// job is one call of Prepare.
type job struct {
	*Source
	*command
	project
	spec source.Spec
	// tree holds the copy, whose own files have this digest.
	tree         *cache.Tree
	digest       string
	dependencies []observation.Dependency
}

// Prepare implements [source.Source].
func (s *Source) Prepare(ctx context.Context, spec source.Spec) (pkg *source.Package, err error) {
	j := &job{Source: s, spec: spec}
	dir, err := filepath.EvalSymlinks(spec.Path)
	if err != nil {
		return nil, err
	}
	if j.command, err = parse(dir, spec.Args, s.PythonPath); err != nil {
		return nil, err
	}
	if j.project, err = findProject(j.command); err != nil {
		return nil, err
	}
	// A shell script starts whatever its project is written in.
	for _, language := range []observation.Ecosystem{observation.NPM, observation.PyPI} {
		if j.language == "" && j.own != "" && marked(j.own, language) {
			j.language = language
		}
	}
	if j.language == observation.NPM && j.own != "" {
		j.dependencies = j.addNodeModules()
	}
	if j.tree, err = s.Cache.Begin(); err != nil {
		return nil, err
	}
	switch err = j.copy(); {
	case err != nil:
		pkg = j.describe(source.Toolchain{})
	case j.language == observation.NPM:
		if pkg, err = s.WithToolchain(ctx, s.NPM.Node, spec, j.withNode); pkg != nil {
			pkg.Private = npm.Private(ctx, s.Host, s.NPM.Node)
			pkg.Facts.PrivateRegistry = s.NPM.HasPrivateRegistry(ctx) ||
				j.own != "" && (npm.NamesCredentials(j.own) || npm.NamesCredentials(j.root))
		}
	case j.language == observation.PyPI:
		pkg, err = s.WithToolchain(ctx, s.PyPI.Python, spec, func(t source.Toolchain) (*source.Package, error) {
			return j.withPython(ctx, t)
		})
	default:
		pkg = j.describe(source.Toolchain{})
		pkg.SetMembers(j.digest, j.tree.Files(), nil)
		j.setCommand(pkg, "")
	}
	if pkg == nil {
		j.tree.Close()
		return nil, err
	}
	pkg.AlsoClose(j.tree.Close)
	return pkg, err
}

func (j *job) copy() error {
	if j.root == "" {
		return nil
	}
	c := copier{root: j.root, entry: j.entry, sum: sha256.New()}
	for _, dir := range j.Hidden {
		dir, _ = filepath.Abs(dir) // then it matches nothing
		if real := j.locate(dir); !within(j.entry, real) {
			c.hidden = append(c.hidden, real)
		}
	}
	err := c.copy(j.tree.Files(), j.Unpacked, j.parts...)
	j.digest = "sha256:" + hex.EncodeToString(c.sum.Sum(nil))
	return err
}

// copied returns the copy of a place within the root.
func (j *job) copied(place string) string {
	return filepath.Join(j.tree.Files(), strings.TrimPrefix(place, j.root))
}

// shown returns where a sandbox sees a place, or "" if it does not.
func (j *job) shown(place string) string {
	if _, err := os.Lstat(j.copied(place)); err != nil || !within(place, j.root) {
		return ""
	}
	return path.Join(projectDir, strings.TrimPrefix(place, j.root))
}

// translate rewrites the paths into the project that an argument or a variable holds.
func (j *job) translate(text string) string {
	if flag, value, ok := strings.Cut(text, "="); ok && strings.HasPrefix(flag, "-") {
		return flag + "=" + j.translate(value)
	}
	parts := strings.Split(text, ":")
	for i, part := range parts {
		// A relative path holds as it is, if the working directory does.
		if filepath.IsAbs(part) || strings.Contains(part, "/") && j.shown(j.dir) == "" {
			parts[i] = cmp.Or(j.shown(j.locate(part)), part)
		}
	}
	return strings.Join(parts, ":")
}

// describe returns a package with what the project says of itself.
func (j *job) describe(t source.Toolchain) *source.Package {
	file := filepath.Base(j.entry)
	name := cmp.Or(j.name, strings.TrimSuffix(file, filepath.Ext(file)))
	pkg := &source.Package{Close: func() {}, Facts: observation.Package{
		Ecosystem: j.language, Name: name, Local: true, Integrity: j.digest, Toolchain: strings.TrimSpace(t.String()),
	}}
	if j.root != "" {
		pkg.Dir = j.copied(cmp.Or(j.own, j.root))
	}
	if j.own == "" {
		return pkg
	}
	pkg.Facts.Name, pkg.Facts.Folder, pkg.Facts.Unpacked = filepath.Base(j.own), j.own, true
	if j.language == observation.NPM {
		m := readManifest(j.own)
		npm.Describe(m, &pkg.Facts)
		pkg.Facts.Name, pkg.Version = cmp.Or(m.Get("name").Str(), pkg.Facts.Name), m.Get("version").Str()
		// They were run, or not, when the project was installed.
		pkg.Facts.InstallScripts = nil
	} else if p, err := pypi.ReadProject(os.DirFS(pkg.Dir)); err == nil {
		p.Describe(pkg)
	}
	return pkg
}

// setCommand makes pkg start the command, with bin first in its PATH.
func (j *job) setCommand(pkg *source.Package, bin string) {
	c := &pkg.Sandbox
	c.Mounts = append(c.Mounts, sandbox.Mount{Source: j.tree.Files(), Target: projectDir, Mode: sandbox.Layered})
	if j.interpreter != "" {
		c.Mounts = append(c.Mounts, sandbox.Mount{Source: j.interpreter, Target: path.Join(interpreterDir, j.words[0])})
	}
	c.Env = append(c.Env, "PATH="+bin+interpreterDir+":"+sandbox.ToolchainDir+"/bin:/usr/local/bin:/usr/bin:/bin")
	c.Dir = j.shown(j.dir)
	words := make([]string, len(j.words))
	for i, word := range j.words {
		words[i] = j.translate(word)
	}
	pkg.Commands = []source.Command{{Name: filepath.Base(j.spec.Args[0]), Args: words}}
	// What is noted about the files holds for this copy alone.
	pkg.Translate, pkg.Notes = j.translate, ""
}

// npxFlags may stand before the program that npx starts, and do not change which it is.
var npxFlags = []string{"-y", "--yes", "--no", "--no-install", "--"}

func (j *job) withNode(node source.Toolchain) (*source.Package, error) {
	pkg := j.describe(node)
	pkg.Advice = node.NodeAdvice(readManifest(pkg.Dir).Get("engines").Get("node").Str())
	pkg.Facts.Resolved, pkg.Facts.Dependencies = j.own != "", j.dependencies
	j.setMembers(pkg)
	pkg.Sandbox = node.In(sandbox.Config{Env: npm.Environment()})
	var bin string
	for _, dir := range slices.Compact([]string{j.own, j.root}) {
		if place := j.shown(filepath.Join(dir, modules, ".bin")); place != "" {
			bin += place + ":"
		}
	}
	if j.words[0] == "npx" {
		// Offline, npx could only start a program of the project's own.
		j.words = j.words[1:]
		for len(j.words) > 1 && slices.Contains(npxFlags, j.words[0]) {
			j.words = j.words[1:]
		}
		installed := func(dir string) bool { return isFile(filepath.Join(dir, modules, ".bin", j.words[0])) }
		if len(j.words) == 0 || !installed(j.own) && !installed(j.root) {
			return nil, fmt.Errorf("npx would download what it starts: probe that as npm:NAME, or install it in %s", j.root)
		}
	}
	if j.words[0] == "npm" {
		pkg.Launchers = scriptsNamed(readManifest(pkg.Dir), j.words[1:])
	}
	j.emptyEnvFiles(slices.Concat(j.words, pkg.Launchers))
	j.setCommand(pkg, bin)
	return pkg, nil
}
