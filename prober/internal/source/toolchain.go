package source

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"

	"github.com/Masterminds/semver/v3"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// Runtime is a language's interpreter, and where the operator says to find it.
type Runtime struct {
	// name is also that of its setting, and title is what people call it.
	name, title    string
	program, image string
	// query has it print its version and its real path.
	query []string
	// others, if set, finds further versions on the host.
	others func() []string
}

// Node is Node.js at a path or in an image. Either may be "".
func Node(program, image string) Runtime {
	return Runtime{
		name: "node", title: "Node.js", program: cmp.Or(program, "node"), image: image,
		query: []string{"-p", "process.versions.node + ' ' + process.execPath"},
	}
}

// Python is Python at a path or in an image. Either may be "".
func Python(program, image string) Runtime {
	r := Runtime{name: "python", title: "Python", program: cmp.Or(program, "python3"), image: image}
	r.query = []string{"-I", "-c", "import os, sys; print('%d.%d.%d' % sys.version_info[:3], " +
		"os.path.realpath(getattr(sys, '_base_executable', sys.executable)))"}
	if program == "" {
		r.others = otherPythons
	}
	return r
}

// Named reports whether the operator has said which Python to use.
func (r Runtime) Named() bool { return r.others == nil }

// Toolchain is an interpreter that a sandbox sees under [sandbox.ToolchainDir].
type Toolchain struct {
	Name, Version string
	// Prefix is the host folder above its bin, and Program its name in there.
	Prefix, Program string
	// image is the unpacked image that holds it, unless it is the host's.
	image *Package
}

func (t Toolchain) String() string { return t.Name + " " + t.Version }

// Key tells apart the toolchains that cannot share an installed tree.
func (t Toolchain) Key() string {
	if t.image == nil {
		return t.Version
	}
	return t.Version + " " + t.image.Facts.Integrity
}

// Path is the interpreter as a sandbox sees it.
func (t Toolchain) Path() string { return path.Join(sandbox.ToolchainDir, "bin", t.Program) }

// In returns a sandbox's configuration with the toolchain added.
func (t Toolchain) In(c sandbox.Config) sandbox.Config {
	c.Toolchain = t.Prefix
	if t.image != nil {
		c.Image = t.image.Sandbox.Image
	}
	return c
}

// NodeAdvice says what to do if Node is outside a range of versions, or is "".
func (t Toolchain) NodeAdvice(wanted string) string {
	allowed, err := semver.NewConstraint(wanted)
	if have, invalid := semver.NewVersion(t.Version); err != nil || invalid != nil || allowed.Check(have) {
		return ""
	}
	return fmt.Sprintf("The package asks for Node %.40s, and this is %s: "+
		"set node or node_image in the configuration to one that fits.", wanted, t.Version)
}

// WithToolchain prepares a package with the host's interpreter. If the package
// has [Package.Advice] against that, another of the host's is tried. The
// runtime's image is the last resort.
func (h Host) WithToolchain(
	ctx context.Context,
	r Runtime,
	spec Spec,
	prepare func(Toolchain) (*Package, error),
) (*Package, error) {
	t, err := h.Toolchain(ctx, r)
	if err != nil && r.image == "" {
		return nil, fmt.Errorf(
			"this package needs %s: install it, or set %s (a path) or %[2]s_image (an OCI image) in the configuration: %w",
			r.title,
			r.name,
			err,
		)
	} else if err == nil {
		pkg, err := prepare(t)
		// The package may accept one version, and then a dependency ask for a later.
		for tries := 0; pkg != nil && pkg.Advice != "" && tries < 2; tries++ {
			other, found := h.alternative(ctx, r, t, pkg)
			if !found {
				break
			}
			pkg.Close()
			spec.Progress("using " + other.String() + ", as the package does not run on " + t.Version)
			t = other
			pkg, err = prepare(t)
		}
		if pkg == nil || pkg.Advice == "" || r.image == "" {
			return pkg, err
		}
		pkg.Close()
	}
	image, err := h.Image(ctx, r.image, spec.Progress)
	if err == nil {
		t, err = h.imageToolchain(ctx, r, image)
	}
	var pkg *Package
	if err == nil {
		pkg, err = prepare(t)
	} else {
		// Not wrapped: whatever is wrong with the image is no fault of the package's.
		err = fmt.Errorf("%s_image %s: %s", r.name, r.image, err.Error())
	}
	if image != nil && pkg != nil {
		pkg.AlsoClose(image.Close)
	} else if image != nil {
		image.Close()
	}
	return pkg, err
}

// Toolchain finds the host's own interpreter.
func (h Host) Toolchain(ctx context.Context, r Runtime) (t Toolchain, err error) {
	program := r.program
	resolved, key, err := Stamp(program)
	key = cache.Key(key, r.name)
	if err != nil || h.Cache.Notes().Load(key, &t) {
		return t, err
	}
	if strings.Contains(program, "/") {
		program, _ = filepath.Abs(program) // Stamp has just done the same
	}
	out, err := Ask(ctx, program, r.query...)
	if err != nil {
		return t, fmt.Errorf("%s does not work as %s: %w", resolved, r.title, err)
	}
	// A version manager's shim can change its answer without changing itself.
	if t, err = r.parse(out); err == nil && filepath.Join(t.Prefix, "bin", t.Program) == resolved {
		_ = h.Cache.Notes().Save(key, t) // it only saves time
	}
	return t, err
}

func (r Runtime) parse(out string) (Toolchain, error) {
	version, actual, _ := strings.Cut(out, " ")
	if strings.Count(version, ".") < 2 || !path.IsAbs(actual) {
		return Toolchain{}, fmt.Errorf("it does not work as %s: it printed %.200q", r.title, out)
	} else if path.Base(path.Dir(actual)) != "bin" {
		return Toolchain{}, fmt.Errorf("the sandbox needs %s in a folder called bin, but it is at %s", r.title, actual)
	}
	return Toolchain{Name: r.name, Version: version, Prefix: path.Dir(path.Dir(actual)), Program: path.Base(actual)}, nil
}

func (h Host) imageToolchain(ctx context.Context, r Runtime, image *Package) (t Toolchain, err error) {
	if key := cache.Key("toolchain", r.name); !image.Notes.Load(key, &t) {
		c := image.Sandbox
		c.ImageWritable = false
		program := map[string]string{"node": "node", "python": "python3"}[r.name]
		c.Args, c.Unobserved = append([]string{program}, r.query...), true
		ctx, cancel := context.WithTimeout(ctx, h.InstallTimeout)
		defer cancel()
		run, err := h.Run(ctx, c, nil)
		if err != nil {
			return t, err
		}
		if t, err = r.parse(run.Output); err != nil {
			return t, err
		}
		_ = image.Notes.Save(key, t) // it only saves time
	}
	t.Prefix = Within(image.Sandbox.Image, "."+t.Prefix)
	t.image = image
	if t.Prefix == "" {
		return t, errors.New("its interpreter is not among its files")
	}
	return t, nil
}

// Stamp identifies a program closely enough to notice an upgrade.
func Stamp(program string) (resolved, key string, err error) {
	if resolved, err = exec.LookPath(program); err != nil {
		return "", "", err
	}
	if resolved, err = filepath.EvalSymlinks(resolved); err != nil {
		return "", "", err
	}
	if resolved, err = filepath.Abs(resolved); err != nil {
		return "", "", err
	}
	info, err := os.Stat(resolved)
	if err != nil {
		return "", "", err
	}
	return resolved, cache.Key("program", resolved, fmt.Sprint(info.Size(), info.ModTime().UnixNano())), nil
}

// Ask runs a program of the host's, away from any project's own settings.
func Ask(ctx context.Context, program string, args ...string) (string, error) {
	command := exec.CommandContext(ctx, program, args...)
	command.Dir = "/"
	out, err := command.Output()
	return string(bytes.TrimSpace(out)), err
}

// InImage reports whether it comes from an image rather than from the host.
func (t Toolchain) InImage() bool { return t.image != nil }

// CompilerMounts shows a sandbox what the host's compiler needs beyond its programs and libraries.
func CompilerMounts(c sandbox.Config) (mounts []sandbox.Mount) {
	for _, dir := range []string{"/usr/include", "/usr/libexec/gcc", "/usr/share/pkgconfig"} {
		if _, err := os.Stat(dir); err == nil && c.Image == "" {
			mounts = append(mounts, sandbox.Mount{Source: dir, Target: dir})
		}
	}
	return mounts
}
