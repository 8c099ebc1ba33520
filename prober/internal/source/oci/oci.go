// Package oci is the source for container images. An image is pulled and
// unpacked by the supervisor, so both executors run it from the same folder
// and a registry's credentials reach neither.
package oci

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"os"
	"path"
	"runtime"
	"slices"
	"strings"
	"time"

	continuity "github.com/containerd/continuity/fs"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/internal/source/inside"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

const (
	// layout changes when trees made by an earlier build can no longer be used.
	layout = "oci-3"
	// toolchainFresh is how long a toolchain's tag is taken not to have moved.
	toolchainFresh = 24 * time.Hour
	largestConfig  = 8 << 20
)

// Source implements [source.Source].
type Source struct {
	source.Host
	// Untrusted is set for a name that the operator did not give.
	Untrusted bool
}

// settings is what an image says about how it is run. It is kept with its tree.
type settings struct {
	Entrypoint, Cmd, Env []string
	WorkingDir, User     string
	// Labels include the manifest's annotations.
	Labels map[string]string
	// Digest is that of this platform's manifest.
	Digest string
}

// Prepare implements [source.Source].
func (s *Source) Prepare(ctx context.Context, spec source.Spec) (*source.Package, error) {
	r, err := s.repository(spec.Name)
	if err != nil {
		return nil, err
	}
	found, err := r.resolve(ctx, spec.Version)
	if err != nil {
		return nil, err
	}
	pkg, err := s.unpack(ctx, r, spec, found)
	if err == nil {
		pkg.Facts.PrivateContents = r.keys.used.Load()
		listContents(pkg)
	}
	return pkg, err
}

// listContents adds the npm and Python packages in an unpacked image.
func listContents(pkg *source.Package) {
	files := pkg.Sandbox.Image
	var contents inside.Contents
	key := cache.Key(layout, "contents")
	if !pkg.Notes.Load(key, &contents) {
		own := "."
		if pkg.Dir != "" {
			own = pkg.Sandbox.Dir[1:]
		}
		contents = inside.List(files, ".", own)
		_ = pkg.Notes.Save(key, contents) // it only saves time
	}
	pkg.SetMembers(pkg.Facts.Integrity, files, nil)
	contents.ApplyTo(pkg, files)
}

// Toolchain unpacks the image that supplies an interpreter. Its registry is
// asked about once a day, and need not answer.
func (s *Source) Toolchain(ctx context.Context, reference string, progress func(string)) (*source.Package, error) {
	ref, err := name.ParseReference(strings.TrimPrefix(reference, "oci:"))
	if err != nil {
		return nil, err
	}
	r, err := s.repository(ref.Context().Name())
	if err != nil {
		return nil, err
	}
	var last struct {
		source.Releases
		At time.Time
	}
	key := cache.Key(layout, "toolchain", ref.Name())
	if !s.Cache.Notes().Load(key, &last) || time.Since(last.At) > toolchainFresh {
		now, err := r.resolve(ctx, ref.Identifier())
		if err != nil && last.Digest == "" {
			return nil, err
		} else if err == nil {
			last.Releases = now
		}
		last.At = time.Now()
		_ = s.Cache.Notes().Save(key, last) // it only saves time
	}
	return s.unpack(ctx, r, source.Spec{Name: r.Name(), Certain: true, Progress: progress}, last.Releases)
}

func (s *Source) unpack(
	ctx context.Context,
	r *repository,
	spec source.Spec,
	found source.Releases,
) (*source.Package, error) {
	pkg := &source.Package{
		Version: found.Latest,
		Close:   func() {},
		Facts:   observation.Package{Ecosystem: observation.OCI, Name: spec.Name, Integrity: found.Digest},
	}
	pkg.Facts.AskedAt = time.Now().UTC()
	if spec.Version == "" {
		pkg.Facts.Latest = found.Latest
	}
	var made settings
	// A digest leaves nothing to resolve afresh.
	spec.Refresh = false
	files, err := s.Obtain(
		ctx,
		cache.Key(layout, r.Name(), found.Digest),
		spec,
		pkg,
		&made,
		func(ctx context.Context, tree *cache.Tree) error {
			spec.Progress("pulling " + r.reference(found.Latest).String())
			image, err := r.image(ctx, found.Digest)
			if err == nil {
				made, err = readSettings(image)
			}
			if err == nil {
				err = newUnpacker(tree.Files(), s.Unpacked).pull(ctx, image, tree.Work())
			}
			if err == nil {
				err = moveHomeAside(tree.Files())
			}
			return explain(source.Unreadable(err, spec), "pulling "+spec.Name)
		},
	)
	made.describe(&pkg.Facts)
	if err != nil {
		return pkg, err
	}
	body, _ := json.Marshal(struct{ Digest string }{found.Digest}) // it is one string
	pkg.Answers = []observation.Answer{
		{Source: "oci", Query: r.reference(found.Latest).String(), At: time.Now().UTC(), Body: body},
	}
	made.applyTo(pkg, files, spec.Args)
	return pkg, nil
}

func readSettings(image v1.Image) (s settings, err error) {
	manifest, err := image.Manifest()
	if err != nil {
		return s, malformed(err)
	}
	if !manifest.Config.MediaType.IsConfig() || manifest.Config.Size > largestConfig || manifest.Config.Size < 0 {
		return s, unsupported(
			fmt.Sprintf(
				"it is not a runnable image: its configuration is %d bytes of %.100s",
				manifest.Config.Size,
				manifest.Config.MediaType,
			),
		)
	}
	raw, err := image.RawConfigFile()
	if err != nil {
		return s, err
	}
	var config struct {
		OS, Architecture string
		Config           settings
	}
	if err := json.Unmarshal(raw, &config); err != nil {
		return s, malformed(err)
	}
	digest, err := image.Digest()
	if err != nil {
		return s, err
	}
	s = config.Config
	s.Digest = digest.String()
	s.Labels = map[string]string{}
	maps.Copy(s.Labels, manifest.Annotations)
	maps.Copy(s.Labels, config.Config.Labels)
	if strings.ContainsRune(strings.Join(slices.Concat(s.Entrypoint, s.Cmd, s.Env), s.WorkingDir), 0) {
		return s, malformed(errors.New("its configuration holds a zero byte"))
	}
	if !runsHere(v1.Platform{OS: config.OS, Architecture: config.Architecture}) {
		return s, unsupported(
			fmt.Sprintf(
				"the image is for %.20s/%.20s, and this host is linux/%s",
				config.OS,
				config.Architecture,
				runtime.GOARCH,
			),
		)
	}
	return s, nil
}

func (s settings) describe(f *observation.Package) {
	label := func(name string) string { return s.Labels["org.opencontainers.image."+name] }
	f.Description, f.License, f.Homepage = label("description"), label("licenses"), label("url")
	f.Repository, f.Commit = label("source"), label("revision")
	f.RegistryName = s.Labels["io.modelcontextprotocol.server.name"]
	if s.Digest != "" {
		f.Platform, f.PlatformDigest = "linux/"+runtime.GOARCH, s.Digest
	}
}

// applyTo makes pkg run as "docker run" would with the given arguments.
func (s settings) applyTo(pkg *source.Package, files string, args []string) {
	pkg.Facts.Unpacked = true
	// The decoys are in the sandbox's home, where they must be found.
	pkg.Sandbox = sandbox.Config{
		Image: files,
		Dir:   "/",
		Env: slices.DeleteFunc(append([]string{source.FixedHashes}, s.Env...), func(pair string) bool {
			return strings.HasPrefix(pair, "HOME=") || strings.Index(pair, "=") < 1
		}),
	}
	pkg.Sandbox.ImageWritable, pkg.Sandbox.ImageHome = true, s.home(files)
	// A runtime looks for the program before the home has its links.
	for i, pair := range pkg.Sandbox.Env {
		if list, ok := strings.CutPrefix(pair, "PATH="); ok {
			dirs := strings.Split(list, ":")
			for j := range dirs {
				dirs[j] = moved(files, dirs[j])
			}
			pkg.Sandbox.Env[i] = "PATH=" + strings.Join(dirs, ":")
		}
	}
	switch dir := moved(files, path.Clean("/"+s.WorkingDir)); {
	case dir == "/":
	case slices.ContainsFunc([]string{"/tmp/", "/dev/", "/proc/", "/sys/", sandbox.Home + "/"}, func(own string) bool { return strings.HasPrefix(dir+"/", own) }),
		!exists(files, dir):
		pkg.Sandbox.Dir = sandbox.WorkDir
	default:
		pkg.Sandbox.Dir, pkg.Dir = dir, source.Within(files, dir[1:])
	}
	command := slices.Concat(s.Entrypoint, s.Cmd)
	if len(command) == 0 && len(args) == 0 {
		return
	}
	program := path.Base(slices.Concat(command, args)[0])
	// Arguments replace the image's command, unless that would leave no program.
	if len(args) > 0 && (len(s.Entrypoint) > 0 || !strings.HasPrefix(args[0], "-")) {
		command = append([]string{}, s.Entrypoint...)
	}
	if len(command) > 0 {
		command[0] = moved(files, command[0])
	}
	pkg.Commands = []source.Command{{Name: program, Args: command}}
}

// exists reports whether a path in an image is a folder, following its links as a sandbox would.
func exists(files, dir string) bool {
	resolved, err := continuity.RootPath(files, dir)
	if err != nil {
		return false
	}
	info, err := os.Stat(resolved)
	return err == nil && info.IsDir()
}
