// Package sourcelines finds the line of a project on which a finding's evidence was written.
package sourcelines

import (
	"cmp"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	largestFile  = 2 << 20
	largestTotal = 64 << 20
	// shortestQuote is the least text that can be told from a chance match.
	shortestQuote = 12
)

// Project is a folder's source files, those that people edit first.
type Project struct {
	// prefix is the folder as a log should name it.
	prefix string
	files  []file
}

type file struct{ name, text string }

// Place is a line of a file, whose path is from the top of the repository if it lies in there.
type Place struct {
	Path string
	Line int
}

// Read reads a project. What cannot be read is left out, and no link is followed.
func Read(dir string) *Project {
	p, room := &Project{prefix: fromRepository(dir)}, int64(largestTotal)
	source := regexp.MustCompile(`\.(?:[cm]?[jt]sx?|py|go|rs|rb|php|sh|java|kt|cs|json|ya?ml|toml|md|txt)$`)
	_ = fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return fs.SkipDir
		}
		hidden := name != "." && strings.HasPrefix(entry.Name(), ".")
		if entry.IsDir() && (hidden || slices.Contains([]string{"node_modules", "venv", "target"}, entry.Name())) {
			return fs.SkipDir
		}
		if hidden || !source.MatchString(name) {
			return nil
		}
		if info, err := entry.Info(); err == nil && info.Mode().IsRegular() && info.Size() <= min(room, largestFile) {
			text, _ := os.ReadFile(filepath.Join(dir, name)) // then nothing is found in it
			p.files = append(p.files, file{name, string(text)})
			room -= info.Size()
		}
		return nil
	})
	derived := regexp.MustCompile(`(?i)(?:^|[/._])(?:dist|build|out|tests?|spec|examples?|docs|lock)[/._]|\.md$`)
	rank := func(f file) int { return len(derived.FindAllString(f.name, 1)) }
	slices.SortStableFunc(p.files, func(a, b file) int { return rank(a) - rank(b) })
	return p
}

// fromRepository names a folder from the top of the repository that the working
// directory is in, or from the working directory. Outside that it stays absolute.
func fromRepository(dir string) string {
	top, _ := os.Getwd() // then it stays absolute
	top, _ = filepath.EvalSymlinks(top)
	for up := top; up != filepath.Dir(up); up = filepath.Dir(up) {
		if _, err := os.Lstat(filepath.Join(up, ".git")); err == nil {
			top = up
			break
		}
	}
	real, _ := filepath.EvalSymlinks(dir) // then it stays absolute
	if inside, err := filepath.Rel(top, real); err == nil && filepath.IsLocal(inside) {
		return inside
	}
	return dir
}

func (p *Project) place(f file, offset int) Place {
	return Place{path.Join(p.prefix, f.name), 1 + strings.Count(f.text[:offset], "\n")}
}

// Find returns where evidence was written: at the line that it names, where its
// text or else its tool's name stands, or failing those in the project's manifest.
func (p *Project) Find(location, excerpt string) (Place, bool) {
	if m := regexp.MustCompile(`^([^/:][^:]*\.\w+):([1-9]\d{0,8})$`).FindStringSubmatch(location); m != nil {
		// A wheel holds a project's files without the folder, such as src, that they are kept in.
		at := slices.IndexFunc(p.files, func(f file) bool { return f.name == m[1] })
		if at < 0 {
			at = slices.IndexFunc(p.files, func(f file) bool { return strings.HasSuffix(f.name, "/"+m[1]) })
		}
		line, _ := strconv.Atoi(m[2])
		if at >= 0 {
			m[1] = p.files[at].name
		}
		return Place{path.Join(p.prefix, m[1]), line}, true
	}
	declaration := declarationOf(location)
	for _, quote := range quotesIn(excerpt) {
		if at, found := p.quoted(quote, declaration); found {
			return at, true
		}
	}
	for _, f := range p.files {
		if at := declaration(f.text); at >= 0 {
			return p.place(f, at), true
		}
	}
	for _, name := range []string{"package.json", "pyproject.toml", ""} {
		if at := slices.IndexFunc(p.files, func(f file) bool { return f.name == name || name == "" }); at >= 0 {
			return p.place(p.files[at], 0), true
		}
	}
	return Place{}, false
}

// quoted finds a text, if possible after the declaration of the item that it belongs to.
func (p *Project) quoted(quote string, declaration func(string) int) (Place, bool) {
	for _, f := range p.files {
		from := max(declaration(f.text), 0)
		if at := strings.Index(f.text[from:], quote); at >= 0 {
			return p.place(f, from+at), true
		} else if at := strings.Index(f.text, quote); at >= 0 {
			return p.place(f, at), true
		}
	}
	return Place{}, false
}

// declarationOf returns the search for the name of the tool, prompt or resource at a location. It gives -1 for none.
func declarationOf(location string) func(text string) int {
	parts := strings.Split(location, "/")
	if len(parts) < 3 || parts[0] != "" || parts[2] == "" {
		return func(string) int { return -1 }
	}
	name := observation.KeyIn(parts[2])
	forms := []string{`"` + name + `"`, "'" + name + "'", "`" + name + "`", "def " + name + "(", "fn " + name + "("}
	return func(text string) int {
		for _, form := range forms {
			if at := strings.Index(text, form); at >= 0 {
				return at
			}
		}
		return -1
	}
}

// quotesIn returns the parts of an excerpt that source code would hold as they
// are, longest first. Code also wraps a long text, so their starts come after.
func quotesIn(excerpt string) []string {
	quotes := regexp.MustCompile("⟨[^⟩]*⟩|[…\"'`\\\\\n]").Split(excerpt, 20)
	for i := range quotes {
		quotes[i] = strings.TrimSpace(quotes[i])
	}
	slices.SortStableFunc(quotes, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	for _, quote := range quotes {
		if words := strings.Fields(quote); len(words) > 4 {
			quotes = append(quotes, strings.Join(words[:4], " "), strings.Join(words[len(words)-4:], " "))
		}
	}
	return slices.DeleteFunc(quotes, func(quote string) bool { return len(quote) < shortestQuote })
}
