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

// shared reports whether a folder holds more than one project, whatever files
// lie in it: a home, what is above one, and the places where things collect.
func shared(dir string) bool {
	parent, name := filepath.Dir(dir), filepath.Base(dir)
	return dir == filepath.Clean(os.TempDir()) || among(parent, "/home /Users /var/home") ||
		among(dir, "/ /home /tmp /var /var/tmp /var/lib /etc /opt /srv /mnt /media /run /dev/shm /usr /usr/local") ||
		slices.ContainsFunc(homes(), func(home string) bool {
			return within(home, dir) || parent == home &&
				among(strings.ToLower(name), "desktop documents downloads .config .local .cache .ssh")
		})
}

// collects reports whether a folder that is not marked as a project is likely to hold other things.
func collects(dir string) bool {
	name := strings.ToLower(filepath.Base(dir))
	return shared(dir) || among(name, "bin sbin") || slices.Contains(homes(), filepath.Dir(dir)) &&
		(strings.HasPrefix(name, ".") || among(name, "src code dev git work projects repos scripts"))
}

// marked reports whether a folder is the top of a project in a language, or for "" in any.
func marked(dir string, language observation.Ecosystem) bool {
	has := func(names string) bool {
		return slices.ContainsFunc(strings.Fields(names), func(name string) bool { return isFile(filepath.Join(dir, name)) })
	}
	// A build's folder may have a package.json that only sets the kind of module.
	node := has("package.json") && len(readManifest(dir).Without("type", "sideEffects").Members) > 0 ||
		has("package.json") && !among(filepath.Base(dir), "dist build lib out esm cjs")
	python := has("pyproject.toml setup.py requirements.txt .venv/pyvenv.cfg venv/pyvenv.cfg")
	switch language {
	case observation.NPM:
		return node
	case observation.PyPI:
		return python
	default:
		return node || python || has("go.mod Cargo.toml Gemfile composer.json deno.json")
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
	case among(filepath.Base(dir), "dist build out src") && !collects(filepath.Dir(dir)):
		own = filepath.Dir(dir)
	default:
		own = dir
	}
	return project{own: own, root: own, parts: []string{own}}, nil
}
