package pypi

import (
	"archive/tar"
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/textproto"
	"os"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"

	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const largestMetadata = 4 << 20

// metadata is what a METADATA or PKG-INFO file says.
type metadata struct {
	Name, Version, Summary, License, Homepage, Repository, RegistryName, RequiresPython string
	Keywords, Requires                                                                  []string
}

func parseMetadata(text []byte) (metadata, error) {
	// The fields before a line that is not one still stand.
	header, _ := textproto.NewReader(bufio.NewReader(bytes.NewReader(text))).ReadMIMEHeader()
	m := metadata{
		Name:           normalise(header.Get("Name")),
		Version:        header.Get("Version"),
		Summary:        header.Get("Summary"),
		Homepage:       header.Get("Home-Page"),
		RequiresPython: header.Get("Requires-Python"),
		Requires:       header.Values("Requires-Dist"),
		Keywords:       strings.FieldsFunc(header.Get("Keywords"), func(r rune) bool { return r == ',' || r == ' ' }),
		// The older field may hold a licence's whole text.
		License: fmt.Sprintf("%.100s", cmp.Or(header.Get("License-Expression"), header.Get("License"), classified(header))),
	}
	if !validName(m.Name) || m.Version == "" {
		return m, errors.New("its metadata gives no valid name and version")
	}
	m.readLinks(header.Values("Project-Url"))
	if proof := regexp.MustCompile(`mcp-name:[ \t]*([\w.-]+/[\w.-]*\w)`).FindSubmatch(text); proof != nil {
		m.RegistryName = string(proof[1])
	}
	return m, nil
}

// classified returns the licence that a classifier names, or "".
func classified(header textproto.MIMEHeader) string {
	for _, classifier := range header.Values("Classifier") {
		if parts := strings.Split(classifier, " :: "); parts[0] == "License" {
			return parts[len(parts)-1]
		}
	}
	return ""
}

// readLinks takes the home page and repository from lines of the form LABEL, URL.
func (m *metadata) readLinks(lines []string) {
	links := map[string]string{}
	for _, link := range lines {
		label, address, _ := strings.Cut(link, ",")
		links[strings.NewReplacer(" ", "", "-", "").Replace(normalise(label))] = strings.TrimSpace(address)
	}
	m.Homepage = cmp.Or(m.Homepage, links["homepage"])
	m.Repository = cmp.Or(
		links["repository"],
		links["source"],
		links["sourcecode"],
		links["code"],
		links["github"],
		links["gitlab"],
	)
	const onForge = `^https://(www\.)?(github\.com|gitlab\.com|codeberg\.org|bitbucket\.org)/[^/]+/.`
	if m.Repository == "" && regexp.MustCompile(onForge).MatchString(m.Homepage) {
		m.Repository = m.Homepage
	}
}

func (m metadata) describe(p *source.Package) {
	f := &p.Facts
	f.Description, f.Keywords, f.License = m.Summary, m.Keywords, m.License
	f.Homepage, f.Repository, f.RegistryName = m.Homepage, m.Repository, m.RegistryName
	f.Unpacked = true
	if f.Local {
		f.Name, p.Version = m.Name, m.Version
	}
}

// needs returns the requirements that hold with the given extras.
func (m metadata) needs(extras ...string) []string {
	extra := regexp.MustCompile(`\bextra\s*==\s*['"]([^'"]*)`)
	return slices.DeleteFunc(slices.Clone(m.Requires), func(r string) bool {
		named := extra.FindAllStringSubmatch(r, -1)
		if slices.ContainsFunc(named, func(m []string) bool { return slices.Contains(extras, normalise(m[1])) }) {
			return false
		}
		// An alternative outside any brackets may hold without the extra.
		_, marker, _ := strings.Cut(r, ";")
		return len(named) > 0 && (!strings.Contains(marker, " or ") || strings.Contains(marker, ") and extra"))
	})
}

// required returns the project that a requirement names.
func required(requirement string) string {
	name, _, _ := strings.Cut(strings.Map(func(r rune) rune {
		if strings.ContainsRune("<>=!~;[(@\t", r) {
			return ' '
		}
		return r
	}, strings.TrimSpace(requirement)), " ")
	return normalise(name)
}

// entryPoint is a console script.
type entryPoint struct{ name, module, function string }

func parseEntryPoints(text string) (points []entryPoint) {
	form, section := regexp.MustCompile(`^(\w[\w.+-]*)\s*=\s*([\pL\w.]+)\s*:\s*([\pL\w.]+)`), ""
	for line := range strings.Lines(text) {
		line = strings.TrimSpace(line)
		if strings.HasPrefix(line, "[") {
			section = strings.Trim(line, "[] ")
		} else if m := form.FindStringSubmatch(line); m != nil && (section == "console_scripts" || section == "gui_scripts") {
			points = append(points, entryPoint{m[1], m[2], m[3]})
		}
	}
	return points
}

func (e entryPoint) script() string {
	first, _, _ := strings.Cut(e.function, ".")
	return fmt.Sprintf(
		"#!%s\nimport sys\nfrom %s import %s\nif __name__ == \"__main__\":\n    sys.exit(%s())\n",
		Interpreter,
		e.module,
		first,
		e.function,
	)
}

// Project is what a pyproject.toml says.
type Project struct {
	Build struct {
		Requires []string
		Backend  string   `toml:"build-backend"`
		Path     []string `toml:"backend-path"`
	} `toml:"build-system"`
	Project struct {
		Name, Version, Description string
		Dependencies               []string
		Optional                   map[string][]string `toml:"optional-dependencies"`
		RequiresPython             string              `toml:"requires-python"`
		URLs                       map[string]string
	}
	Tool struct{ UV uvSettings }
	// editableAt, if set, asks for a wheel that only points to the source, which a sandbox sees there.
	editableAt string
}

// Describe gives pkg what the project says of itself.
func (p Project) Describe(pkg *source.Package) {
	m := metadata{
		Name:    cmp.Or(normalise(p.Project.Name), pkg.Facts.Name),
		Version: p.Project.Version,
		Summary: p.Project.Description,
	}
	var links []string
	for _, label := range slices.Sorted(maps.Keys(p.Project.URLs)) {
		links = append(links, label+","+p.Project.URLs[label])
	}
	m.readLinks(links)
	m.describe(pkg)
}

// ReadProject reads pyproject.toml. The error for a missing one wraps [fs.ErrNotExist].
func ReadProject(files fs.FS) (p Project, err error) {
	text, err := source.Head(files, "pyproject.toml", largestMetadata)
	if err != nil {
		return p, err
	}
	if err := toml.Unmarshal(bom.Trim(text), &p); err != nil {
		return p, fmt.Errorf("pyproject.toml is not valid: %w", err)
	}
	return p, nil
}

// Holds reports whether a folder or tarball is a Python project and not an npm
// package. One that is both is npm's, unless it is a source distribution.
func Holds(local string) bool {
	isProject := func(has func(string) bool) bool {
		if has("PKG-INFO") {
			return true
		}
		return !has("package.json") && (has("pyproject.toml") || has("setup.py"))
	}
	if info, err := os.Stat(local); err != nil || info.IsDir() {
		return isProject(func(name string) bool { _, err := os.Stat(path.Join(local, name)); return err == nil })
	}
	f, err := os.Open(local)
	if err != nil {
		return false
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if err != nil {
		return false
	}
	top := map[string]bool{}
	for entries := tar.NewReader(io.LimitReader(unzipped, 256<<20)); !top["PKG-INFO"]; {
		h, err := entries.Next()
		// That folder is how npm packs, which spares reading the rest.
		if err != nil || h.Name == "package/package.json" {
			return err != nil && isProject(func(name string) bool { return top[name] })
		}
		if _, name, _ := strings.Cut(strings.TrimPrefix(h.Name, "./"), "/"); !strings.Contains(name, "/") {
			top[name] = true
		}
	}
	return true
}

// hook returns what a .pth file runs whenever Python starts, if anything.
func hook(name string, text []byte) (observation.Script, bool) {
	var code []string
	// Python splits these files in more places than at a line feed.
	for line := range strings.FieldsFuncSeq(bom.Trim(string(text)), func(r rune) bool {
		return strings.ContainsRune("\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029", r)
	}) {
		if strings.HasPrefix(line, "import ") || strings.HasPrefix(line, "import\t") {
			code = append(code, line)
		}
	}
	return observation.Script{Name: name, Command: fmt.Sprintf("%.2000s", strings.Join(code, "\n"))}, len(code) > 0
}
