package npm

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha512"
	"encoding/base64"
	"errors"
	"fmt"
	"hash"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// ruleFiles are those from which npm learns what to publish.
var ruleFiles = []string{"package.json", ".npmignore", ".gitignore"}

// bulkyFolders can be huge and are nearly always ignored, so at first one
// made-up file stands for all that is in each.
var bulkyFolders = []string{"node_modules", ".venv", "venv", ".tox"}

const (
	bulkyStandIn    = "index.js"
	largestRuleFile = 64 << 20
)

// packFolder packs the files that npm would publish from a working folder. Files
// of credentials are read for their secrets, and left out.
func (j *job) packFolder(ctx context.Context, m manifest, work, tarball string, sum hash.Hash) error {
	root, err := os.OpenRoot(j.spec.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	names, err := j.publishedFiles(ctx, root.FS(), m, work)
	if err != nil {
		return err
	}
	credentials, err := source.ReadCredentials(root.FS(), names)
	if err != nil {
		return err
	}
	j.pkg.Secrets = slices.Concat(slices.Collect(maps.Values(credentials))...)
	return credentials.Pack(root.FS(), names, nil, tarball, sum, j.Unpacked)
}

// integrityOf returns a file's digest as npm writes one.
func integrityOf(tarball string) (string, error) {
	f, err := os.Open(tarball)
	if err != nil {
		return "", err
	}
	defer f.Close()
	sum := sha512.New()
	if _, err := io.Copy(sum, f); err != nil {
		return "", err
	}
	return "sha512-" + base64.StdEncoding.EncodeToString(sum.Sum(nil)), nil
}

// publishedFiles returns the names that npm would pack, in the order of a walk through the folder.
func (j *job) publishedFiles(ctx context.Context, files fs.FS, m manifest, work string) ([]string, error) {
	bundles := m.Get("bundleDependencies").Exists() || m.Get("bundledDependencies").Exists()
	opened := map[string]bool{"node_modules": bundles}
	for {
		o, err := outlineOf(files, opened, j.Unpacked)
		if err != nil {
			return nil, err
		}
		o.rules["package.json"] = packable(m)
		chosen, err := j.askWhatIsPacked(ctx, o, work)
		if err != nil {
			return nil, err
		}
		complete := true
		for _, dir := range o.closed {
			if chosen[path.Join(dir, bulkyStandIn)] {
				opened[dir], complete = true, false
			}
		}
		if complete {
			return slices.DeleteFunc(o.names, func(name string) bool { return !chosen[name] }), nil
		}
	}
}

// outline is all that npm needs of a folder to choose among its files. Since
// it has the content of the rule files alone, no secret and no code is in it.
type outline struct {
	names []string
	rules map[string][]byte
	// closed are the bulky folders that were not looked into.
	closed []string
}

func outlineOf(files fs.FS, opened map[string]bool, limits archive.Limits) (outline, error) {
	o := outline{rules: map[string][]byte{}}
	var ruleBytes int64
	err := fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		switch {
		case errors.Is(err, fs.ErrPermission) && name != ".":
			return nil // npm could not publish it either
		case err != nil:
			return err
		case entry.IsDir() && entry.Name() == ".git":
			return fs.SkipDir
		case entry.IsDir() && slices.Contains(bulkyFolders, entry.Name()) && !opened[name]:
			o.closed, o.names = append(o.closed, name), append(o.names, path.Join(name, bulkyStandIn))
			return fs.SkipDir
		case !entry.Type().IsRegular():
			return nil // npm publishes no link
		}
		o.names = append(o.names, name)
		if slices.Contains(ruleFiles, entry.Name()) {
			if o.rules[name], err = source.Head(files, name, largestRuleFile); err != nil {
				return err
			}
			ruleBytes += int64(len(o.rules[name]))
		}
		return limits.Check(len(o.names), ruleBytes)
	})
	return o, err
}

// packable returns a package.json that npm will pack without running anything:
// some versions run "prepare" even when told to ignore scripts.
func packable(m manifest) []byte {
	doc := m.Without("scripts", "devEngines", "version")
	doc.Members = append(doc.Members, observation.Member{Key: "version", Value: observation.Text("1.0.0")})
	if !validName(doc.Get("name").Str()) {
		doc = doc.Without("name")
		doc.Members = append(doc.Members, observation.Member{Key: "name", Value: observation.Text("package")})
	}
	return []byte(doc.String())
}

// workspaceRules returns the rule files from the top of the workspace that a folder
// lies in down to its parent, since npm obeys those too, and the folder's place in it.
func workspaceRules(dir string) (rules map[string][]byte, place string) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return nil, "."
	}
	for top := filepath.Dir(dir); top != filepath.Dir(top); top = filepath.Dir(top) {
		m, err := readManifest(os.DirFS(top))
		if err != nil || !m.Get("workspaces").Exists() {
			continue
		}
		place = strings.TrimPrefix(dir, top+"/")
		rules = map[string][]byte{"package.json": packable(m)}
		for above := place; above != "."; {
			above = path.Dir(above)
			for _, name := range []string{path.Join(above, ".npmignore"), path.Join(above, ".gitignore")} {
				if text, err := source.Head(os.DirFS(top), name, largestRuleFile); err == nil {
					rules[name] = text
				}
			}
		}
		return rules, place
	}
	return nil, "."
}

// askWhatIsPacked has npm itself choose, as its rules are intricate and vary with its version.
func (j *job) askWhatIsPacked(ctx context.Context, o outline, work string) (map[string]bool, error) {
	above, place := workspaceRules(j.spec.Path)
	files := map[string][]byte{}
	maps.Copy(files, above)
	for _, name := range o.names {
		files[path.Join(place, name)] = o.rules[name]
	}
	_, npm, _ := source.Stamp(filepath.Join(j.node.Prefix, "bin", "npm")) // running it says that it is missing
	parts := []string{layout, "packed", j.node.Key(), npm, place}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		parts = append(parts, name, cache.Key(string(files[name])))
	}
	var chosen map[string]bool
	key := cache.Key(parts...)
	if j.Cache.Notes().Load(key, &chosen) {
		return chosen, nil
	}
	tarball, err := j.packOutline(ctx, files, place, work)
	if err != nil {
		return nil, err
	}
	if chosen, err = entriesOf(tarball); err != nil {
		return nil, fmt.Errorf("reading what npm would publish: %w", err)
	}
	_ = j.Cache.Notes().Save(key, chosen) // it only saves time
	return chosen, nil
}

// packOutline runs npm pack in a sandbox, at a place among the files, and returns the tarball's path.
func (j *job) packOutline(ctx context.Context, files map[string][]byte, place, work string) (string, error) {
	dir, err := os.MkdirTemp(work, "outline")
	if err != nil {
		return "", err
	}
	project, out := filepath.Join(dir, "project"), filepath.Join(dir, "out")
	if err := source.Mkdir(project, out); err != nil {
		return "", err
	}
	if err := writeAll(project, files, j.Unpacked); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, j.InstallTimeout)
	defer cancel()
	run, err := j.Run(ctx, j.node.In(sandbox.Config{
		Args: append(j.npmCommand(), "pack", "--ignore-scripts", "--offline", "--no-update-notifier",
			"--loglevel=error", "--logs-max=0", "--pack-destination=/out"),
		Dir:        path.Join(source.AppDir, place),
		Unobserved: true,
		Mounts: []sandbox.Mount{
			{Source: out, Target: "/out", Mode: sandbox.Writable},
			{Source: project, Target: source.AppDir},
		},
	}), nil)
	if errors.Is(err, sandbox.ErrExec) {
		return "", fmt.Errorf("npm is needed beside Node.js in %s: %w", j.node.Prefix, err)
	} else if err != nil {
		return "", err
	}
	made, err := os.ReadDir(out)
	if err != nil {
		return "", err
	}
	if run.ExitCode != 0 || len(made) != 1 {
		return "", fmt.Errorf("npm cannot pack %s: %s", j.spec.Path, strings.TrimSpace(run.Output))
	}
	return filepath.Join(out, made[0].Name()), nil
}

func writeAll(dir string, files map[string][]byte, limits archive.Limits) error {
	w, err := archive.NewWriter(dir, limits)
	if err != nil {
		return err
	}
	defer w.Close()
	for name, content := range files {
		if err := w.File(name, false, bytes.NewReader(content)); err != nil {
			return err
		}
	}
	return nil
}

// entriesOf returns the names in one of npm's tarballs.
func entriesOf(tarball string) (map[string]bool, error) {
	f, err := os.Open(tarball)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	unzipped, err := gzip.NewReader(f)
	if err != nil {
		return nil, err
	}
	names := map[string]bool{}
	for entries := tar.NewReader(unzipped); ; {
		h, err := entries.Next()
		if errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return nil, err
		}
		names[strings.TrimPrefix(path.Clean(h.Name), "package/")] = true
	}
}
