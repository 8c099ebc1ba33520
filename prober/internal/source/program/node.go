package program

import (
	"cmp"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/npm"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const modules = "node_modules"

// readManifest returns a folder's package.json, or nothing if it has no valid one.
func readManifest(dir string) observation.Value {
	if !isFile(filepath.Join(dir, "package.json")) {
		return observation.Value{}
	}
	text, _ := source.Head(os.DirFS(dir), "package.json", 16<<20) // Node says what is wrong with it
	doc, _ := observation.ParseValue(bom.Trim(text), observation.MaxDepth)
	return doc.LastOfRepeats()
}

func isWorkspace(dir string) bool {
	return readManifest(dir).Get("workspaces").Exists() || isFile(filepath.Join(dir, "pnpm-workspace.yaml"))
}

// addNodeModules widens a project to the packages that Node would find for it
// outside its folder, and returns those that it depends on. In a workspace they
// are the installed ones, and those members that it names. For a package that is
// itself installed, they are only the ones that it names.
func (p *project) addNodeModules() []observation.Dependency {
	above, _, installed := strings.Cut(p.own, "/"+modules+"/")
	if installed {
		p.root = cmp.Or(above, "/")
	} else if top := upwards(filepath.Dir(p.own), isWorkspace); top != "" {
		p.root, p.parts = top, append(p.parts, filepath.Join(top, "package.json"), filepath.Join(top, modules))
	}
	var found []observation.Dependency
	for queue, seen := []string{p.own}, map[string]bool{p.own: true}; len(queue) > 0; queue = queue[1:] {
		for _, name := range required(readManifest(queue[0]), queue[0] == p.own && !installed) {
			link, real := p.resolve(queue[0], name.name)
			if real == "" {
				continue
			}
			p.add(link)
			isMember := !strings.Contains(real[len(p.root):]+"/", "/"+modules+"/")
			if seen[real] || name.development && !isMember {
				continue
			}
			p.add(real)
			seen[real], queue = true, append(queue, real)
			p.packages = append(p.packages, real)
			if !isMember {
				m := readManifest(real)
				found = append(found, observation.Dependency{
					Name: cmp.Or(m.Get("name").Str(), name.name), Version: m.Get("version").Str(), Direct: queue[0] == p.own,
				})
			}
		}
	}
	slices.SortStableFunc(found, func(a, b observation.Dependency) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Version, b.Version))
	})
	return slices.CompactFunc(found, func(a, b observation.Dependency) bool {
		return a.Name == b.Name && a.Version == b.Version
	})
}

// setMembers makes members of the packages that the project depends on.
func (j *job) setMembers(pkg *source.Package) {
	inCopy := func(dir string) string { return filepath.Clean("./" + strings.TrimPrefix(dir, j.root)) }
	var places []string
	for _, dir := range j.packages {
		if source.Within(j.tree.Files(), inCopy(dir)) != "" {
			places = append(places, inCopy(dir))
		}
	}
	pkg.SetMembers(j.digest, j.tree.Files(), npm.Members(j.tree.Files(), inCopy(j.own), places))
}

// scriptsNamed returns the scripts that npm runs for these arguments.
func scriptsNamed(manifest observation.Value, args []string) (scripts []string) {
	for _, script := range manifest.Get("scripts").Members {
		if slices.ContainsFunc(args, func(arg string) bool { return script.Key == arg || script.Key == "pre"+arg }) {
			scripts = append(scripts, script.Value.Str())
		}
	}
	return scripts
}

// emptyEnvFiles makes an empty file for each that an --env-file names and the copy
// lacks, since Node does not start without it.
func (j *job) emptyEnvFiles(commands []string) {
	root, err := os.OpenRoot(j.tree.Files())
	if err != nil {
		return
	}
	defer root.Close()
	flag := regexp.MustCompile(`--env-file[= ]["']?([^\s"']+)`)
	for _, named := range flag.FindAllStringSubmatch(strings.Join(commands, " "), -1) {
		// If it cannot be made, Node says that it is missing.
		name, _ := filepath.Rel(j.root, j.locate(named[1]))
		if f, err := root.OpenFile(name, os.O_CREATE|os.O_EXCL, 0o644); err == nil {
			_ = f.Chmod(0o644)
			_ = f.Close()
		}
	}
}

func (p *project) add(place string) {
	if !slices.ContainsFunc(p.parts, func(part string) bool { return within(place, part) }) {
		p.parts = append(slices.DeleteFunc(p.parts, func(part string) bool { return within(part, place) }), place)
	}
}

type requirement struct {
	name        string
	development bool
}

func required(manifest observation.Value, development bool) (all []requirement) {
	for _, field := range []string{"dependencies", "optionalDependencies", "peerDependencies", "devDependencies"} {
		for _, member := range manifest.Get(field).Members {
			if dev := field == "devDependencies"; filepath.IsLocal(member.Key) && (development || !dev) {
				all = append(all, requirement{member.Key, dev})
			}
		}
	}
	return all
}

// resolve finds a package from a folder as Node does: the place where it is
// found, and the one where it really is. Neither may lie outside the root, and
// the root is not itself a package, or naming it would show everything.
func (p *project) resolve(from, name string) (link, real string) {
	for dir := from; within(dir, p.root) && dir != "/"; dir = filepath.Dir(dir) {
		link = filepath.Join(dir, modules, name)
		real, err := filepath.EvalSymlinks(link)
		if err != nil {
			continue
		}
		parent, _ := filepath.EvalSymlinks(filepath.Dir(link)) // it is part of what was just resolved
		confined := parent == filepath.Dir(link) && within(real, p.root) && !within(p.own, real)
		if !confined || !isFile(filepath.Join(real, "package.json")) {
			break
		}
		return link, real
	}
	return "", ""
}
