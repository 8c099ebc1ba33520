package code

import (
	"bytes"
	"context"
	"encoding/json"
	"io"
	"io/fs"
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/python"
	"github.com/mcpsonde/mcpsonde/prober/internal/code/signs"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type language uint8

const (
	notCode language = iota
	javaScript
	typeScript
	pythonCode
	pathHook
	jsonData
	shellScript
)

var languages = map[string]language{
	".js": javaScript, ".mjs": javaScript, ".cjs": javaScript, ".py": pythonCode, ".pyw": pythonCode, ".pth": pathHook,
	".ts": typeScript, ".mts": typeScript, ".cts": typeScript, ".tsx": typeScript, ".jsx": typeScript,
	".json": jsonData, ".sh": shellScript, ".bash": shellScript,
}

// selection chooses the files of a package that are worth parsing, without parsing any.
type selection struct {
	root  fs.FS
	files map[string]*candidate
	// byBase holds the files by their last names, and installs those that an install script names.
	byBase   map[string][]string
	installs map[string]bool
}

type candidate struct {
	language language
	// The rest is set once the file is found to be part of the program.
	live     bool
	size     int64
	interest signs.Interest
	imports  []string
}

func newSelection(root fs.FS, names []string) *selection {
	s := &selection{root: root, files: map[string]*candidate{}, byBase: map[string][]string{}, installs: map[string]bool{}}
	for _, name := range names {
		if languages[path.Ext(name)] == typeScript && frontEndFor(name) == nil {
			continue // it only declares types
		}
		s.files[name] = &candidate{language: languages[path.Ext(name)]}
		s.byBase[path.Base(name)] = append(s.byBase[path.Base(name)], name)
	}
	return s
}

// choose returns the files that may hold a sign, with the small ones that may hand them a value.
func (s *selection) choose(ctx context.Context, scripts []observation.Script) []string {
	const smallFile = 16 << 10
	for queue := s.starts(scripts); len(queue) > 0 && ctx.Err() == nil; queue = queue[1:] {
		if f := s.files[queue[0]]; !f.live {
			s.search(queue[0], f)
			queue = append(queue, f.imports...)
		}
	}
	// A .pth file has one line, and leaves the rest to what it imports.
	for _, f := range s.files {
		for _, imported := range f.imports {
			s.installs[imported] = s.installs[imported] || f.language == pathHook
		}
	}
	chosen := map[string]bool{}
	for name, f := range s.files {
		for _, imported := range f.imports {
			other := s.files[imported]
			if f.interest != 0 && other.size <= smallFile {
				chosen[imported] = true
			}
			if other.interest != 0 && f.size <= smallFile && f.language != jsonData {
				chosen[name] = true
			}
		}
		if f.interest != 0 && f.language != jsonData {
			chosen[name] = true
		}
	}
	return slices.Sorted(maps.Keys(chosen))
}

// starts returns the files that count as the program. Tests, examples, shell
// scripts and the source of built code count only if one of these names them.
func (s *selection) starts(scripts []observation.Script) (starts []string) {
	for _, script := range scripts {
		for word := range strings.FieldsFuncSeq(script.Command, func(r rune) bool { return strings.ContainsRune(" \t\"'();&|", r) }) {
			if name := s.resolve("", false, "./"+word); name != "" {
				s.installs[name], starts = true, append(starts, name)
			}
		}
	}
	var manifest struct{ Main, Module, Bin, Exports json.RawMessage }
	s.readManifest(&manifest)
	for _, entry := range quoted.FindAllSubmatch(slices.Concat(manifest.Main, manifest.Module, manifest.Bin, manifest.Exports), -1) {
		if name := s.resolve("", false, "./"+string(entry[1])); name != "" && s.files[name].language != typeScript &&
			path.Ext(name) != ".md" {
			starts = append(starts, name)
		}
	}
	var typed []string
	built := false
	for _, name := range slices.Sorted(maps.Keys(s.files)) {
		// The top folder of a Python package is what others import, whatever it is called.
		within := name
		if top, rest, ok := strings.Cut(
			name,
			"/",
		); ok && s.files[top+"/__init__.py"] != nil &&
			!strings.HasPrefix(top, "test") {
			within = rest
		}
		switch in := s.files[name].language; {
		case in == pathHook, name == "setup.py":
			s.installs[name], starts = true, append(starts, name)
		case ancillary(within):
		case in == typeScript:
			typed = append(typed, name)
		case in == javaScript, in == pythonCode:
			starts, built = append(starts, name), built || !strings.Contains(name, ".config.")
		}
	}
	if !built {
		starts = append(starts, typed...)
	}
	return starts
}

var quoted = regexp.MustCompile(`"([^"]+)"`)

func (s *selection) readManifest(into any) {
	if s.files["package.json"] != nil {
		// Without a readable package.json the source is still found by its names.
		text := s.head("package.json", largestFile)
		_ = json.Unmarshal(text, into)
	}
}

// head returns as much of the start of a file as can be read.
func (s *selection) head(name string, most int64) []byte {
	f, err := s.root.Open(name)
	if err != nil {
		return nil
	}
	defer f.Close()
	text, _ := io.ReadAll(io.LimitReader(f, most))
	return text
}

// summary returns what the package's metadata says that it is for.
func (s *selection) summary() string {
	const longest = 1000
	var manifest struct{ Description, Keywords json.RawMessage }
	s.readManifest(&manifest)
	said := string(manifest.Description) + " " + string(manifest.Keywords)
	for _, name := range slices.Concat(s.byBase["METADATA"], s.byBase["PKG-INFO"], s.byBase["pyproject.toml"]) {
		if strings.Count(name, "/") > 1 {
			continue
		}
		for _, m := range summaryLine.FindAllSubmatch(s.head(name, 64<<10), 2) {
			said += " " + string(m[1])
		}
	}
	return said[:min(len(said), longest)]
}

var summaryLine = regexp.MustCompile(`(?m)^(?:Summary:|Keywords:|description =|keywords =)(.*)`)

// search looks through a file for literals, and for the other files that it names.
func (s *selection) search(name string, f *candidate) {
	f.live = true
	look := func(text []byte, _ int) {
		if f.language == notCode {
			f.language = sniff(text)
		}
		if f.language == notCode || f.language == pathHook && bytes.IndexByte(text, 0) >= 0 { // a model's weights
			f.language = notCode
			return
		}
		f.interest |= signs.Search(text)
		alwaysActs := f.language == shellScript || f.language == pathHook
		if alwaysActs || f.language != jsonData && len(signs.Concealed(text)) > 0 {
			f.interest |= signs.Acts
		}
		if f.language != jsonData {
			f.imports = append(f.imports, s.named(name, f.language, text)...)
		}
	}
	info, err := fs.Stat(s.root, name)
	if err == nil {
		f.size = info.Size()
	}
	if f.size > window {
		err = eachWindow(s.root, name, look)
	} else {
		var text []byte
		text, err = fs.ReadFile(s.root, name)
		look(text, 0)
	}
	if err != nil {
		f.interest = signs.Acts // so that it is listed as unread
	}
}

// sniff tells the language of a file that is run or loaded, and whose name does not say.
func sniff(text []byte) language {
	first, _, _ := bytes.Cut(text[:min(len(text), 200)], []byte("\n"))
	switch {
	case bytes.IndexByte(text, 0) >= 0:
		return notCode
	case !bytes.HasPrefix(first, []byte("#!")):
		if bytes.Contains(text, []byte("require(")) || bytes.Contains(text, []byte("eval(")) {
			return javaScript // Node.js runs what it is given, whatever it is called
		}
		return notCode
	case bytes.Contains(first, []byte("python")):
		return pythonCode
	case bytes.Contains(first, []byte("node")):
		return javaScript
	}
	return shellScript
}

// named returns the files that a text imports, or names in a string in order to start them.
func (s *selection) named(name string, in language, text []byte) (files []string) {
	isPython := in == pythonCode || in == pathHook
	if isPython {
		for _, module := range pythonImports(text) {
			if file := s.resolve(name, true, module); file != "" {
				files = append(files, file)
			}
		}
	}
	const longestPath = 200
	for _, clue := range []string{"./", ".js", ".cjs", ".mjs", ".py", ".sh"} {
		for at := 0; ; at += len(clue) {
			i := bytes.Index(text[at:], []byte(clue))
			if i < 0 {
				break
			}
			at += i
			from, rest := max(0, at-longestPath), text[at:min(len(text), at+longestPath)]
			start, end := bytes.LastIndexAny(text[from:at], "\"'` \n"), bytes.IndexAny(rest, "\"'` \n")
			if start < 0 || end < 0 || rest[end] <= ' ' {
				continue
			}
			word := string(text[from+start+1 : at+end])
			if file := s.resolve(name, false, word); file != "" {
				if loaded := bytes.TrimRight(text[from:from+start], " ("); s.files[file].language != notCode ||
					bytes.HasSuffix(loaded, []byte("require")) {
					files = append(files, file)
				}
			} else if same := s.byBase[path.Base(word)]; len(same) == 1 && s.files[same[0]].language != notCode {
				files = append(files, same[0])
			}
		}
	}
	slices.Sort(files)
	return slices.Compact(files)
}

// pythonImports returns what the import statements of a text may mean, as dotted names.
func pythonImports(text []byte) (modules []string) {
	for line := range bytes.Lines(text) {
		line = bytes.TrimLeft(line, " \t")
		modules = append(modules, python.Imported(line[:min(len(line), 400)])...)
	}
	return modules
}

// resolve returns the file of the package that an import means, or "".
func (s *selection) resolve(from string, isPython bool, module string) string {
	var candidates []string
	if isPython {
		name := strings.TrimLeft(module, ".")
		dots := len(module) - len(name)
		name = strings.ReplaceAll(name, ".", "/")
		bases := []string{name, "src/" + name}
		if dots > 0 {
			bases = []string{path.Join(path.Dir(from), strings.Repeat("../", dots-1), name)}
		}
		for _, base := range bases {
			candidates = append(candidates, base+".py", base+"/__init__.py")
		}
	} else if strings.HasPrefix(module, ".") {
		base := path.Join(path.Dir(from), module)
		candidates = []string{base, base + ".js", base + ".json", path.Join(base, "index.js")}
		if languages[path.Ext(from)] == typeScript {
			candidates = append(candidates, strings.TrimSuffix(base, ".js")+".ts", base+"/index.ts")
		}
	}
	for _, name := range candidates {
		if s.files[name] != nil {
			return name
		}
	}
	return ""
}
