package pypi

import (
	"archive/zip"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// wheel is an open wheel.
type wheel struct {
	*zip.ReadCloser
	metadata
	text   []byte
	points []entryPoint
}

func malformed(err error) error { return fmt.Errorf("%w: %w", archive.ErrMalformed, err) }

func openWheel(file string, limits archive.Limits) (_ *wheel, err error) {
	w := &wheel{}
	if w.ReadCloser, err = archive.OpenZip(file, limits); err != nil {
		return nil, err
	}
	found, _ := fs.Glob(w, "*.dist-info/METADATA") // the pattern is valid
	if len(found) != 1 {
		err = errors.New("a wheel has exactly one .dist-info/METADATA")
	} else if w.text, err = source.Head(w, found[0], largestMetadata); err == nil {
		w.metadata, err = parseMetadata(w.text)
		points, _ := source.Head(w, path.Dir(found[0])+"/entry_points.txt", largestMetadata) // a library has none
		w.points = parseEntryPoints(string(points))
	}
	if err != nil {
		w.Close()
		return nil, malformed(err)
	}
	return w, nil
}

// scheme splits the name of an entry into the kind of place that it is
// installed in, and its name there.
func scheme(name string) (kind, rest string) {
	if parts := strings.SplitN(name, "/", 3); len(parts) == 3 && strings.HasSuffix(parts[0], ".data") {
		return parts[1], parts[2]
	}
	return "purelib", name
}

// extractOwnFiles writes the wheel's own files to a new folder, for their code to be read.
func (w *wheel) extractOwnFiles(dir string, limits archive.Limits) error {
	if err := source.Mkdir(dir); err != nil {
		return err
	}
	err := archive.Unzip(w.ReadCloser, dir, limits, func(name string) (string, bool) { return name, false })
	_ = os.WriteFile(filepath.Join(dir, "METADATA"), w.text, 0o644) // it is only the README, for hints
	return err
}

// install puts a wheel in an environment without the help of uv.
func (w *wheel) install(dir, site string, limits archive.Limits) error {
	var scripts []string
	err := archive.Unzip(w.ReadCloser, dir, limits, func(name string) (string, bool) {
		kind, rest := scheme(name)
		switch kind {
		case "purelib", "platlib":
			return path.Join(site, rest), false
		case "scripts":
			scripts = append(scripts, rest)
		case "data":
			return path.Join("share/data", rest), false
		}
		return "", false
	})
	if err != nil {
		return err
	}
	bin, err := archive.NewWriter(filepath.Join(dir, "bin"), limits)
	if err != nil {
		return err
	}
	defer bin.Close()
	for _, f := range w.File {
		if _, name := scheme(f.Name); slices.Contains(scripts, name) && isScript(f.Name) && err == nil {
			err = w.installScript(bin, f.Name, name, limits)
		}
	}
	for _, point := range w.points {
		if err == nil && !isInterpreter(point.name) {
			err = bin.File(point.name, true, strings.NewReader(point.script()))
		}
	}
	return err
}

func isInterpreter(name string) bool { return name == "python" || name == "python3" }

func isScript(entry string) bool {
	kind, name := scheme(entry)
	isBareName := name != "" && !strings.Contains(name, "/")
	return kind == "scripts" && isBareName && !isInterpreter(name)
}

func (w *wheel) installScript(bin *archive.Writer, entry, name string, limits archive.Limits) error {
	text, err := source.Head(w, entry, limits.Bytes)
	if err != nil {
		return malformed(err)
	}
	if bytes.HasPrefix(text, []byte("#!python")) {
		_, rest, _ := bytes.Cut(text, []byte("\n"))
		text = append([]byte("#!"+Interpreter+"\n"), rest...)
	}
	return bin.File(name, true, bytes.NewReader(text))
}

// commands returns the wheel's programs. As with uvx, the one named after the
// package comes first. One with none is started as a module.
func (w *wheel) commands() (commands []source.Command) {
	add := func(name string, args ...string) { commands = append(commands, source.Command{Name: name, Args: args}) }
	for _, point := range w.points {
		add(point.name, source.AppDir+"/bin/"+point.name)
	}
	for _, f := range w.File {
		if isScript(f.Name) {
			add(path.Base(f.Name), source.AppDir+"/bin/"+path.Base(f.Name))
		}
	}
	rank := func(c source.Command) int {
		name := normalise(c.Name)
		return slices.Index(
			[]bool{name == w.Name, strings.Contains(name, "mcp"), strings.Contains(name, "server"), true},
			true,
		)
	}
	slices.SortStableFunc(commands, func(a, b source.Command) int { return cmp.Compare(rank(a), rank(b)) })
	mains, _ := fs.Glob(w, "*/__main__.py") // the pattern is valid
	for _, main := range mains {
		add("python -m "+path.Dir(main), Interpreter, "-m", path.Dir(main))
	}
	return commands
}

// filename is a name under which uv accepts the wheel.
func (w *wheel) filename() string {
	plain := strings.NewReplacer("-", "_", "/", "_")
	return plain.Replace(w.Name) + "-" + plain.Replace(w.Version) + "-py3-none-any.whl"
}
