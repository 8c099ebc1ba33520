package pypi

import (
	"cmp"
	"context"
	"crypto/rand"
	"debug/elf"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// resolve has uv, or else pip, fill the environment in dir. It returns the
// program's name and how it ended. requirements are the end of its command line.
func (in *installer) resolve(ctx context.Context, dir string, requirements []string) (string, source.Run, error) {
	if err := in.connect(ctx); err != nil {
		return "", source.Run{}, err
	}
	uv, err := in.uvMounts()
	if err == nil {
		run, err := in.runUV(ctx, uv, dir, requirements)
		return "uv", run, err
	}
	// A uv that the operator named is not silently done without.
	if pip, program := in.pipMount(); in.UV == "" && program != "" {
		run, err := in.runPip(ctx, pip, program, dir, requirements)
		return "pip", run, err
	}
	return "", source.Run{}, fmt.Errorf(
		"%w: install one (sudo apt-get install python3-pip), or set uv in the configuration: %w", errNoInstaller, err)
}

var errNoInstaller = errors.New("a Python package with dependencies or without a wheel needs uv or pip")

// connect gives the installer its proxy, which a package that needs no index does without.
func (in *installer) connect(ctx context.Context) error {
	if in.proxy != nil {
		return nil
	}
	x, err := in.index(ctx)
	if err == nil {
		in.proxy = newProxy(x, in)
	}
	return err
}

// resolving returns a sandbox in which the environment in dir can be filled.
func (in *installer) resolving(dir string, more ...sandbox.Mount) sandbox.Config {
	c := inEnvironment(in.python, append([]sandbox.Mount{
		{Source: dir, Target: source.AppDir, Mode: sandbox.Writable},
		{Source: in.wheels(), Target: "/wheels"},
	}, more...)...)
	c.Unobserved = true
	return c
}

// online runs a step that can reach the proxy, which retries and times out by
// itself and knows whose fault that is.
func (in *installer) online(ctx context.Context, c sandbox.Config) (source.Run, error) {
	c.Serve = map[int]http.Handler{source.ProxyPort: in.proxy}
	return in.Run(ctx, c, &in.proxy.Relay)
}

func (in *installer) runUV(
	ctx context.Context,
	uv []sandbox.Mount,
	dir string,
	requirements []string,
) (source.Run, error) {
	// uv unpacks each wheel in its cache. Inside the environment, that counts towards the limits,
	// and its files can be linked and need not be copied. No wheel can guess the folder's name.
	unpacked := ".uv-" + rand.Text()
	c := in.resolving(dir, uv...)
	c.Args = append([]string{
		uv[0].Target, "pip", "install", "--no-build", "--no-config", "--no-sources", "--no-python-downloads",
		"--no-progress", "--color=never", "--link-mode=hardlink", "--python=" + Interpreter,
		"--cache-dir=" + path.Join(source.AppDir, unpacked),
		"--default-index=" + source.ProxyURL + "/simple", "--find-links=/wheels",
	}, requirements...)
	c.Env = append(c.Env,
		"UV_HTTP_RETRIES=0", "UV_HTTP_TIMEOUT=86400", "UV_CONCURRENT_INSTALLS=4", "UV_CONCURRENT_DOWNLOADS=16")
	run, err := in.online(ctx, c)
	if err != nil {
		return run, err
	}
	return run, os.RemoveAll(filepath.Join(dir, unpacked))
}

// uvMounts shows uv, with any libraries that it keeps beside it, as conda's does.
func (in *installer) uvMounts() ([]sandbox.Mount, error) {
	uv, _, err := source.Stamp(cmp.Or(in.UV, "uv"))
	if err != nil {
		return nil, err
	}
	program, err := elf.Open(uv)
	if err != nil {
		return nil, fmt.Errorf("%s is not the program itself: %w", uv, err)
	}
	defer program.Close()
	mounts := []sandbox.Mount{{Source: uv, Target: "/uv/bin/uv"}}
	libraries, _ := program.ImportedLibraries() // a static build has none
	for _, name := range libraries {
		beside := filepath.Join(uv, "../../lib", name)
		if _, err := os.Stat(beside); err == nil {
			mounts = append(mounts, sandbox.Mount{Source: beside, Target: "/uv/lib/" + name})
		}
	}
	return mounts, nil
}

// runPip downloads, and then installs with the proxy closed: pip imports
// modules as it goes, and one that it has just installed could be among them.
func (in *installer) runPip(
	ctx context.Context, pip sandbox.Mount, program, dir string, requirements []string,
) (source.Run, error) {
	scratch := sandbox.Mount{Source: filepath.Join(in.work, "cache"), Target: "/cache", Mode: sandbox.Writable}
	step := func(verb string, flags ...string) sandbox.Config {
		c := in.resolving(dir, pip, scratch)
		c.Args = slices.Concat([]string{
			Interpreter, program, "--isolated", verb, "--quiet", "--disable-pip-version-check", "--no-input",
			"--no-cache-dir", "--only-binary=:all:", "--find-links=/wheels",
		}, flags, everySpelling(requirements))
		c.Env = append(c.Env, "TMPDIR=/cache")
		return c
	}
	const downloads = "/cache/downloads"
	run, err := in.online(ctx, step("download", "--dest="+downloads, "--index-url="+source.ProxyURL+"/simple",
		"--retries=0", "--timeout=86400"))
	if err != nil || run.ExitCode != 0 {
		return run, err
	}
	return in.Run(ctx, step("install", "--no-index", "--find-links="+downloads, "--no-compile"), nil)
}

// everySpelling asks for each extra with every separator. A pip before 23.3 passes
// over one that is not spelt as in the package's metadata.
func everySpelling(requirements []string) (spelt []string) {
	extras := regexp.MustCompile(`\[([\w,]*-[\w,-]*)\]`)
	for _, r := range requirements {
		spelt = append(spelt, extras.ReplaceAllStringFunc(r, func(bracketed string) string {
			list := strings.Trim(bracketed, "[]")
			return "[" + list + "," + strings.ReplaceAll(list, "-", "_") + "," + strings.ReplaceAll(list, "-", ".") + "]"
		}))
	}
	return spelt
}

// pipMount shows the pip that belongs to the toolchain, and returns what Python
// must be given to run it, or "". A Python without pip often still has its wheel.
func (in *installer) pipMount() (mount sandbox.Mount, program string) {
	library := path.Dir(in.site())
	for _, dir := range []string{
		in.site(), "local/" + in.site(), "local/" + library + "/dist-packages", "lib/python3/dist-packages",
	} {
		if found := source.Within(in.python.Prefix, dir+"/pip"); found != "" {
			return sandbox.Mount{Source: found, Target: "/pip/pip"}, "/pip/pip"
		}
	}
	for _, dir := range []string{library + "/ensurepip/_bundled", "share/python-wheels"} {
		found := source.Within(in.python.Prefix, dir)
		entries, _ := os.ReadDir(found) // then it is not there
		for _, entry := range entries {
			if entry.Type().IsRegular() && versionIn(entry.Name(), "pip") != "" {
				return sandbox.Mount{Source: found, Target: "/pip"}, "/pip/" + entry.Name() + "/pip"
			}
		}
	}
	return mount, ""
}

// failure says whose fault a failed run of uv or pip was.
func (in *installer) failure(program string, run source.Run) error {
	says := func(texts ...string) bool {
		return slices.ContainsFunc(texts, func(text string) bool { return strings.Contains(run.Output, text) })
	}
	switch {
	case says("(os error 28)", "(os error 122)", "(os error 5)", "[Errno 28]", "[Errno 122]", "[Errno 5]"):
		return fmt.Errorf("%s could not write to the cache folder: check its free space: %s", program, run.Output)
	case run.ExitCode != 1 && run.ExitCode != 2, program == "pip" && !says("ERROR:"),
		says("unexpected argument", "Failed to inspect Python"):
		return fmt.Errorf("%s did not run (exit status %d): %s", program, run.ExitCode, run.Output)
	}
	failure := fault.New(observation.InstallFailed,
		strings.TrimSuffix(program+" could not install what the package requires: "+causeIn(run.Output), ": "),
		"See its output. Dependencies can come only from the configured index, not from git or a URL.")
	// This is how each says that a dependency has no release for this Python.
	demand := regexp.MustCompile(
		`(?:not\s+satisfy\s+Python|[Rr]equires[- ]Python\s|different Python: \S+ not in ')\s*([<>=~!][<>=~!\d.,*]*\d)`,
	)
	if match := demand.FindStringSubmatch(run.Output); match != nil && Demand(in.pkg, match[1], in.python) {
		failure = fault.New(observation.Unsupported, "a dependency does not run on Python "+in.python.Version, in.pkg.Advice)
	}
	failure.Stderr = run.Output
	return failure
}

// causeIn returns the start of what uv or pip gives as the cause of a failure, or "".
func causeIn(output string) string {
	// uv goes on to say only how git or the download failed.
	if need := regexp.MustCompile("Failed to [a-z ]+ `([^`\\s]+) @ ([^`]+)`").FindStringSubmatch(output); need != nil {
		return fmt.Sprintf("%.214s is to come from %q, which is not the index", need[1], source.Foreign(need[2]))
	}
	for _, mark := range []string{"cause:", "╰─▶", "error:", "×", "ERROR:"} {
		if _, cause, found := strings.Cut(output, mark); found {
			cause, _, _ = strings.Cut(strings.Join(strings.Fields(cause), " "), ", we can conclude")
			return fmt.Sprintf("%.300s", strings.TrimPrefix(cause, "Because "))
		}
	}
	return ""
}
