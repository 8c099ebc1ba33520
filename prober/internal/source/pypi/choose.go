package pypi

import (
	"archive/zip"
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"strings"

	pep440 "github.com/aquasecurity/go-pep440-version"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// choose returns the file of a release that this host's installer takes, and whether there is one.
func (j *job) choose(ctx context.Context, r release) (file, bool, error) {
	guess, fits := r.best(j.python.Version)
	usable := r.usable(j.python.Version)
	wheels := slices.DeleteFunc(slices.Clone(usable), func(f file) bool { return !isWheel(f.Name) })
	if len(wheels) == 0 || len(wheels) == 1 && isUniversal(wheels[0].Name) {
		return guess, fits, nil
	}
	name, err := j.askInstaller(ctx, wheels)
	if errors.Is(err, errNoInstaller) {
		return guess, fits, nil
	} else if err != nil {
		return guess, false, err
	}
	at := slices.IndexFunc(usable, func(f file) bool { return f.Name == name || name == "" && isSource(f.Name) })
	if at < 0 {
		return guess, false, nil
	}
	return usable[at], true, nil
}

// askInstaller returns the name of the wheel that uv or pip takes, or "" for none. It has
// them install one of a set of empty wheels with the same names, so nothing is downloaded.
func (j *job) askInstaller(ctx context.Context, wheels []file) (chosen string, err error) {
	_, uv, _ := source.Stamp(cmp.Or(j.UV, "uv")) // without uv it is the toolchain's pip that chooses
	parts := []string{layout, "choice", uv, j.python.Key(), j.python.Prefix, j.python.Program}
	for _, f := range wheels {
		parts = append(parts, f.Name)
	}
	key := cache.Key(parts...)
	if !j.spec.Refresh && j.Cache.Notes().Load(key, &chosen) {
		return chosen, nil
	}
	scratch, err := j.Cache.Begin()
	if err != nil {
		return "", err
	}
	defer scratch.Close()
	in, err := j.installer(scratch.Work(), j.python, j.pkg, j.spec.Progress)
	if err != nil {
		return "", err
	}
	for _, f := range wheels {
		if err := writeEmptyWheel(in.wheels(), f.Name); err != nil {
			return "", err
		}
	}
	if err := in.skeleton(scratch.Files()); err != nil {
		return "", err
	}
	ctx, cancel := context.WithTimeout(ctx, j.InstallTimeout)
	defer cancel()
	wanted := j.spec.Name + "==" + versionIn(wheels[0].Name, j.spec.Name)
	program, run, err := in.resolve(ctx, scratch.Files(), []string{"--no-index", "--", wanted})
	if err != nil {
		return "", err
	}
	if run.ExitCode != 0 {
		if err := in.failure(program, run); fault.From(err) == nil {
			return "", err
		}
	}
	name, _ := os.ReadFile(filepath.Join(scratch.Files(), in.site(), choiceFile)) // it is missing if none fits
	_ = j.Cache.Notes().Save(key, string(name))                                   // it only saves time
	return string(name), nil
}

// choiceFile is the one file of an empty wheel, and holds the wheel's name.
const choiceFile = "chosen.txt"

func writeEmptyWheel(dir, filename string) error {
	parts := strings.Split(filename, "-")
	info := parts[0] + "-" + parts[1] + ".dist-info/"
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for name, content := range map[string]string{
		choiceFile:        filename,
		info + "METADATA": fmt.Sprintf("Metadata-Version: 2.1\nName: %s\nVersion: %s\n", parts[0], parts[1]),
		info + "WHEEL":    "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
		info + "RECORD":   fmt.Sprintf("%s,,\n%sMETADATA,,\n%[2]sWHEEL,,\n%[2]sRECORD,,\n", choiceFile, info),
	} {
		entry, err := w.Create(name)
		if err != nil {
			return err
		}
		_, _ = entry.Write([]byte(content)) // a buffer takes everything
	}
	if err := w.Close(); err != nil {
		return err
	}
	return source.WriteFile(filepath.Join(dir, filename), packed.Bytes())
}

// usable returns the files that an installer would weigh for a version of Python.
// It takes one that was yanked only if no other is left.
func (r release) usable(python string) []file {
	allYanked, known := r.yanked(), specifiers{}
	version, invalid := pep440.Parse(python)
	return slices.DeleteFunc(slices.Clone(r.files), func(f file) bool {
		if f.yanked() != "" && !allYanked {
			return true
		}
		return invalid == nil && !known.admit(f.RequiresPython, version)
	})
}

// best returns the file that an installer is likely to take for a version of
// Python, and whether it fits. Only the installer knows the host's C library.
func (r release) best(python string) (file, bool) {
	files := r.contenders(python)
	if len(files) == 0 {
		files = r.files
	}
	f := slices.MaxFunc(files, func(a, b file) int { return fit(a.Name, python) - fit(b.Name, python) })
	return f, fit(f.Name, python) > 0
}

// contenders returns the files that an installer could take for a version of Python, on one Linux or another.
func (r release) contenders(python string) []file {
	files := slices.DeleteFunc(r.usable(python), func(f file) bool {
		return fit(strings.ReplaceAll(f.Name, "musllinux", "manylinux"), python) == 0
	})
	return slices.DeleteFunc(slices.Clone(files), func(f file) bool {
		return slices.ContainsFunc(files, func(other file) bool { return displaces(other.Name, f.Name, python) })
	})
}

// taken returns the files that some version of Python could take. A file cannot
// be replaced, but one that is added can take its place.
func (r release) taken() []file {
	const oldest, newest = 6, 25
	var taken []file
	for minor := oldest; minor <= newest && len(taken) < len(r.files) && len(r.files) > 1; minor++ {
		for _, f := range r.contenders(fmt.Sprintf("3.%d.99", minor)) {
			if !slices.ContainsFunc(taken, func(other file) bool { return other.Name == f.Name }) {
				taken = append(taken, f)
			}
		}
	}
	if len(taken) == 0 {
		return r.files
	}
	return taken
}

// tags are the parts of a wheel's name that say where it runs. Each may list several, between dots.
type tags struct {
	interpreters, abi, platforms string
	// build is one more than the build number, or 0 for none.
	build int
}

func tagsOf(filename string) (t tags, ok bool) {
	parts := strings.Split(filename[:max(len(filename)-len(".whl"), 0)], "-")
	if !isWheel(filename) || len(parts) < 5 {
		return t, false
	}
	t = tags{interpreters: parts[len(parts)-3], abi: parts[len(parts)-2], platforms: parts[len(parts)-1]}
	if len(parts) > 5 {
		_, _ = fmt.Sscanf(parts[2], "%d", &t.build) // what follows the digits is a label
		t.build++
	}
	return t, true
}

// isUniversal holds for a wheel that fits every Python 3 on every system.
func isUniversal(filename string) bool {
	t, _ := tagsOf(filename)
	return slices.Contains(strings.Split(t.interpreters, "."), "py3") && t.abi == "none" && t.platforms == "any"
}

// displaces reports whether uv and pip both prefer a to b wherever b fits. Both fit this version of Python.
func displaces(a, b, python string) bool {
	first, aIsWheel := tagsOf(a)
	second, bIsWheel := tagsOf(b)
	switch {
	case !aIsWheel:
		return false
	case !bIsWheel:
		return first.fitsAnyLinux()
	case first.platforms != second.platforms:
		return second.platforms == "any" && first.fitsAnyLinux() && fit(a, python) > fit(b, python)
	case first.interpreters == second.interpreters && first.abi == second.abi:
		return first.build > second.build
	}
	return first.closeness(python) > second.closeness(python)
}

// fitsAnyLinux holds unless the wheel needs a C library that a host may lack.
func (t tags) fitsAnyLinux() bool {
	return slices.ContainsFunc(strings.Split(t.platforms, "."), func(platform string) bool {
		const everywhere = 17
		var glibc int
		_, _ = fmt.Sscanf(platform, "manylinux_2_%d", &glibc) // the older forms of the tag are for older libraries
		return !strings.HasPrefix(platform, "musl") && glibc <= everywhere
	})
}

// closeness is 0 if the wheel is not for this version of Python. Otherwise it rises in
// this order, for Python 3.11: py39, py310, py3, py311, cp39-abi3, cp311-cp311.
func (t tags) closeness(python string) (closest int) {
	have := source.Minor(python)
	for tag := range strings.SplitSeq(t.interpreters, ".") {
		minor, _ := strconv.Atoi(tag[min(3, len(tag)):])
		pure, native := strings.HasPrefix(tag, "py3") && t.abi == "none", strings.HasPrefix(tag, "cp3")
		switch {
		case native && minor == have && t.abi == tag:
			closest = max(closest, have+4)
		case native && t.abi == "abi3" && minor <= have, native && t.abi == "none" && minor == have:
			closest = max(closest, have+3)
		case pure && minor == have:
			closest = max(closest, have+2)
		case pure && tag == "py3":
			closest = max(closest, have+1)
		case pure && minor < have:
			closest = max(closest, minor+1)
		}
	}
	return closest
}

// ownProcessor ends the platform tags of wheels for this host's processor.
var ownProcessor = map[string]string{"amd64": "_x86_64", "arm64": "_aarch64"}[runtime.GOARCH]

// isForOtherMachines holds for a wheel whose every tag surely names another system or processor.
func isForOtherMachines(filename string) bool {
	t, _ := tagsOf(filename)
	for platform := range strings.SplitSeq(t.platforms, ".") {
		otherSystem := strings.HasPrefix(platform, "macosx") || strings.HasPrefix(platform, "win")
		otherProcessor := strings.Contains(platform, "linux") && !strings.Contains(platform, ownProcessor)
		if !otherSystem && !otherProcessor {
			return false
		}
	}
	return true
}

// fit ranks a file for this host: 0 if it is of no use, then a source
// distribution, a pure wheel, and a wheel built for this system.
func fit(filename, python string) int {
	if !isWheel(filename) {
		return 1
	}
	t, _ := tagsOf(filename)
	platforms := strings.Split(t.platforms, ".")
	switch {
	case t.closeness(python) == 0:
		return 0
	case slices.ContainsFunc(platforms, func(p string) bool {
		return strings.HasSuffix(p, ownProcessor) && strings.HasPrefix(strings.TrimPrefix(p, "many"), "linux")
	}):
		return 3
	case slices.Contains(platforms, "any"):
		return 2
	}
	return 0
}
