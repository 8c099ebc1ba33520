package program

import (
	"fmt"
	"os"
	"os/user"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// project is the part of the host that a program may see.
type project struct {
	// own is the program's folder. It is "" for a program that has none to itself.
	own string
	// parts are the files and folders to show, all within root.
	root  string
	parts []string
	// packages are the folders of the npm packages that it depends on.
	packages []string
}

// within reports whether a clean path is dir or lies under it.
func within(name, dir string) bool {
	return dir != "" && (name == dir || strings.HasPrefix(name, strings.TrimSuffix(dir, "/")+"/"))
}

// homes returns the home folders of whoever may be running this.
func homes() (all []string) {
	dirs := []string{os.Getenv("HOME"), "/root"}
	if u, err := user.Current(); err == nil {
		dirs = append(dirs, u.HomeDir)
	}
	if u, err := user.Lookup(os.Getenv("SUDO_USER")); err == nil {
		dirs = append(dirs, u.HomeDir)
	}
	for _, dir := range dirs {
		if real, err := filepath.EvalSymlinks(dir); err == nil && dir != "" {
			all = append(all, real)
		}
	}
	return all
}

var (
	homeParents   = []string{"/home", "/Users", "/var/home"}
	systemFolders = []string{
		"/", "/home", "/tmp", "/var", "/var/tmp", "/var/lib", "/etc", "/opt", "/srv", "/mnt", "/media", "/run",
		"/dev/shm", "/usr", "/usr/local",
	}
	// personalFolders and codeFolders are names in a home, in lower case.
	personalFolders = []string{"desktop", "documents", "downloads", ".config", ".local", ".cache", ".ssh"}
	codeFolders     = []string{"src", "code", "dev", "git", "work", "projects", "repos", "scripts"}
	// moduleFolders may have a package.json that only sets the kind of module.
	moduleFolders = []string{"dist", "build", "lib", "out", "esm", "cjs"}
	// entryFolders hold a project's entry point, one level below its top.
	entryFolders = []string{"dist", "build", "out", "src"}
)

// shared reports whether a folder holds more than one project, whatever files
// lie in it: a home, what is above one, and the places where things collect.
func shared(dir string) bool {
	parent, name := filepath.Dir(dir), filepath.Base(dir)
	if dir == filepath.Clean(os.TempDir()) || slices.Contains(homeParents, parent) || slices.Contains(systemFolders, dir) {
		return true
	}
	return slices.ContainsFunc(homes(), func(home string) bool {
		return within(home, dir) || parent == home && slices.Contains(personalFolders, strings.ToLower(name))
	})
}

// collects reports whether a folder that is not marked as a project is likely to hold other things.
func collects(dir string) bool {
	name := strings.ToLower(filepath.Base(dir))
	if shared(dir) || name == "bin" || name == "sbin" {
		return true
	}
	inHome := slices.Contains(homes(), filepath.Dir(dir))
	return inHome && (strings.HasPrefix(name, ".") || slices.Contains(codeFolders, name))
}

// marked reports whether a folder is the top of a project in a language, or for "" in any.
func marked(dir string, language observation.Ecosystem) bool {
	hasAny := func(names ...string) bool {
		return slices.ContainsFunc(names, func(name string) bool { return isFile(filepath.Join(dir, name)) })
	}
	node := hasAny("package.json")
	if node && slices.Contains(moduleFolders, filepath.Base(dir)) {
		node = len(readManifest(dir).Without("type", "sideEffects").Members) > 0
	}
	python := hasAny("pyproject.toml", "setup.py", "requirements.txt", ".venv/pyvenv.cfg", "venv/pyvenv.cfg")
	switch language {
	case observation.NPM:
		return node
	case observation.PyPI:
		return python
	default:
		return node || python || hasAny("go.mod", "Cargo.toml", "Gemfile", "composer.json", "deno.json")
	}
}

// upwards returns the nearest folder, from dir up, that is wanted, or "". It stops at a shared one.
func upwards(dir string, wanted func(string) bool) string {
	for ; !shared(dir); dir = filepath.Dir(dir) {
		if wanted(dir) {
			return dir
		}
	}
	return ""
}

// findProject decides what is shown of the place where a command's program lies.
func findProject(c *command) (project, error) {
	isTop := func(dir string) bool { return marked(dir, c.language) }
	if c.entry == "" {
		// An installed program may still be that of the project around its environment.
		if dir := filepath.Dir(c.venv); c.venv != "" && !shared(dir) && isTop(dir) {
			return project{own: dir, root: dir, parts: []string{dir}}, nil
		}
		return project{}, nil
	}
	dir, isModule := c.entry, c.name != ""
	if isFile(c.entry) || isModule && c.entry != c.dir {
		dir = filepath.Dir(c.entry)
	}
	own := upwards(dir, isTop)
	switch {
	case own != "":
	case dir == c.entry && collects(dir):
		return project{}, fmt.Errorf("%s holds more than a project, and is never shown to a program: "+
			"run the command in its project's folder", dir)
	case dir == c.entry && !isFile(filepath.Join(dir, "index.js")) && !isFile(filepath.Join(dir, "__main__.py")):
		// Being the working directory does not make a folder the program's.
		c.name = filepath.Base(c.words[0])
		return project{}, nil
	case collects(dir):
		return project{root: dir, parts: []string{c.entry}}, nil
	case slices.Contains(entryFolders, filepath.Base(dir)) && !collects(filepath.Dir(dir)):
		own = filepath.Dir(dir)
	default:
		own = dir
	}
	return project{own: own, root: own, parts: []string{own}}, nil
}
