package install

import (
	"cmp"
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// python fills a virtual environment with uv, or for pipx with pip, and starts a program as uvx does.
type python struct {
	Order
	own observation.Pin
	env environment
}

// What a pin may put into a file of requirements. Anything else could be an option or an address.
var (
	pythonName    = regexp.MustCompile(`^[A-Za-z0-9][\w.-]*$`)
	pythonVersion = regexp.MustCompile(`^\w[\w.!+-]*$`)
	pythonDigest  = regexp.MustCompile(`^(sha256|sha384|sha512|md5):[0-9a-f]{32,}$`)
	pythonMarker  = regexp.MustCompile(`^([\w .,"'<>=!~()*+]|\b-)*$`)
	pythonMinor   = regexp.MustCompile(`^3\.\d+$`)
)

// requirements returns the tree as a file in which every release has its digests.
func (p python) requirements() (string, error) {
	var text strings.Builder
	for _, pin := range p.Tree.Pins {
		digests := slices.DeleteFunc(slices.Clone(pin.Digests), func(d string) bool { return !pythonDigest.MatchString(d) })
		wellFormed := pythonName.MatchString(pin.Name) && pythonVersion.MatchString(pin.Version) &&
			pythonMarker.MatchString(pin.Marker)
		if !wellFormed || len(digests) == 0 && !pin.NotRun {
			return "", fmt.Errorf("the evidence gives no release and digest for the package %.100q", pin.Name)
		}
		// With no digest, the installer refuses a release on the machines that need it.
		text.WriteString(pin.Name + "==" + pin.Version)
		if pin.Marker != "" {
			text.WriteString(" ; " + pin.Marker)
		}
		for _, digest := range digests {
			text.WriteString(" --hash=" + digest)
		}
		text.WriteString("\n")
	}
	return text.String(), nil
}

func (p python) usesPip() bool { return p.launcherName() == "pipx" }

// wanted returns the Python that the entry asks for, or "".
func (p python) wanted() string {
	if p.usesPip() {
		return cmp.Or(p.flag("--python"), p.env.get("PIPX_DEFAULT_PYTHON"))
	}
	return cmp.Or(p.flag("-p", "--python"), p.env.get("UV_PYTHON"))
}

func (p python) variant() []string { return []string{p.wanted(), p.Tree.Python} }

func interpreterIn(files string) string { return filepath.Join(files, "bin", "python") }

func (python) runnable(files string) bool { return exists(interpreterIn(files)) }

// steeringVariables would make an installer take other releases or files, or put them elsewhere.
var steeringVariables = []string{
	"UV_OVERRIDE", "UV_CONSTRAINT", "UV_EXCLUDE", "UV_EXCLUDE_NEWER", "UV_RESOLUTION", "UV_NO_VERIFY_HASHES",
	"UV_NO_BINARY", "UV_NO_BINARY_PACKAGE", "UV_TORCH_BACKEND", "UV_SYSTEM_PYTHON", "UV_VENV_SEED", "UV_LINK_MODE",
	"UV_WORKING_DIR", "UV_PROJECT", "VIRTUAL_ENV", "PIP_CONSTRAINT", "PIP_REQUIREMENT", "PIP_EDITABLE",
	"PIP_NO_BINARY", "PIP_TARGET", "PIP_PREFIX", "PIP_ROOT", "PIP_USER", "PIP_PYTHON",
}

func (p python) fill(ctx context.Context, files, work string) ([]string, error) {
	text, err := p.requirements()
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(work, "requirements.txt"), []byte(text), 0o600); err != nil {
		return nil, err
	}
	install := p.withUV
	if p.usesPip() {
		install = p.withPip
	}
	if err := install(ctx, files, work); err != nil {
		return nil, err
	}
	own := p.ownFolders(files)
	if own == nil {
		return nil, errors.New("the installer did not install the package")
	}
	return own, nil
}

func (p python) withUV(ctx context.Context, files, work string) error {
	installer := p.besideLauncher("uv")
	if installer == "" {
		return errors.New("there is no uv in PATH, which the guard installs with")
	}
	uv := func(args ...string) error {
		// uv does not check its own cache again, and the files in it are linked to every environment that it has made.
		words := slices.Concat([]string{installer}, args,
			[]string{"--quiet", "--color=never", "--cache-dir=" + filepath.Join(work, "cache")},
			p.flags("--native-tls", "--system-certs", "--no-config", "--config-file",
				"--allow-insecure-host", "--python-preference", "--managed-python",
				"--no-managed-python"))
		_, err := run(ctx, work, p.env.without(steeringVariables...), words...)
		return err
	}
	create := func(flags ...string) error { return uv(append([]string{"venv", files, "--no-project"}, flags...)...) }
	var err error
	if wanted := p.wanted(); wanted != "" || !pythonMinor.MatchString(p.Tree.Python) {
		err = create("--python=" + cmp.Or(wanted, "3"))
	} else if create("--python="+p.Tree.Python, "--no-python-downloads") != nil {
		err = create("--python=>=" + p.Tree.Python)
	}
	if err != nil {
		return err
	}
	// Every file is known by its digest, so any index that has the release will do.
	return uv(slices.Concat([]string{
		"pip", "install", "--python=" + interpreterIn(files), "--require-hashes", "--no-deps",
		"--requirement=requirements.txt", "--index-strategy=unsafe-first-match",
	}, p.flags("--index", "--index-url", "-i", "--default-index", "--extra-index-url",
		"--find-links", "--keyring-provider"))...)
}

func (p python) withPip(ctx context.Context, files, work string) error {
	folders, wanted := p.env.hostPath(), p.wanted()
	interpreter := cmp.Or(findIn(wanted, folders...), findIn("python"+wanted, folders...))
	if wanted == "" {
		interpreter = findIn("python3", folders...)
		if pythonMinor.MatchString(p.Tree.Python) {
			interpreter = cmp.Or(findIn("python"+p.Tree.Python, folders...), interpreter)
		}
	}
	if interpreter == "" {
		return fmt.Errorf("there is no Python %s in PATH", cmp.Or(wanted, "3"))
	}
	env := p.env.without(steeringVariables...)
	if _, err := run(ctx, work, env, interpreter, "-m", "venv", files); err != nil {
		return err
	}
	words := []string{
		interpreterIn(files), "-m", "pip", "install", "--require-hashes", "--no-deps", "--requirement=requirements.txt",
		"--quiet", "--no-input", "--no-compile", "--no-user", "--disable-pip-version-check",
	}
	if index := p.flag("--index-url", "-i"); index != "" {
		words = append(words, "--index-url="+index)
	}
	_, err := run(ctx, work, env, words...)
	return err
}

// sitesIn returns the folders of a virtual environment's packages, of which it has one.
func sitesIn(files string) []string { return glob(files, "lib/python*/site-packages") }

var nameSeparators = regexp.MustCompile(`[-_.]+`)

func normalName(name string) string {
	return nameSeparators.ReplaceAllString(strings.ToLower(name), "-")
}

// ownRecord returns the file in an environment that lists the package's files, or "".
func (p python) ownRecord(files string) string {
	for _, name := range glob(files, "lib/python*/site-packages/*.dist-info/RECORD") {
		project, _, _ := strings.Cut(path.Base(path.Dir(name)), "-")
		if normalName(project) == normalName(p.own.Name) {
			return name
		}
	}
	return ""
}

// ownFolders returns what the package has put at the top of an environment's packages.
func (p python) ownFolders(files string) (folders []string) {
	record := p.ownRecord(files)
	text, err := os.ReadFile(filepath.Join(files, record))
	if err != nil {
		return nil
	}
	rows := csv.NewReader(strings.NewReader(string(text)))
	rows.FieldsPerRecord, rows.LazyQuotes = -1, true
	for row, err := rows.Read(); err == nil; row, err = rows.Read() {
		top, _, _ := strings.Cut(row[0], "/")
		folder := path.Join(path.Dir(path.Dir(record)), top)
		if filepath.IsLocal(top) && top != "." && !slices.Contains(folders, folder) {
			folders = append(folders, folder)
		}
	}
	return folders
}

// runModule is "python -m", but that nothing is imported from the working folder.
const runModule = `import sys; sys.path[:] = filter(None, sys.path); import runpy
runpy.run_module(sys.argv.pop(1), run_name="__main__", alter_sys=True)`

func (p python) start(files string) ([]string, environment, error) {
	env := p.env.withPath(filepath.Join(files, "bin"), p.env.get("PATH"))
	if uv := p.besideLauncher("uv"); uv != "" && !p.usesPip() {
		env = env.with("UV=" + uv)
	}
	if module, found := strings.CutPrefix(p.Program, "python -m "); found {
		return []string{interpreterIn(files), "-c", runModule, module}, env, nil
	}
	file := findIn(path.Base(p.Program), filepath.Join(files, "bin"))
	if file == "" {
		return nil, nil, fmt.Errorf("the package has no program %.80q", p.Program)
	}
	return []string{file}, env, nil
}

// launcherCopies looks among the environments that uvx and pipx keep.
func (p python) launcherCopies() (copies []launcherCopy) {
	home := p.env.get("HOME")
	caches := cmp.Or(p.env.get("XDG_CACHE_HOME"), filepath.Join(home, ".cache"))
	for dir, pattern := range map[string]string{
		cmp.Or(p.flag("--cache-dir"), p.env.get("UV_CACHE_DIR"), filepath.Join(caches, "uv")): "environments-v*/*/*",

		filepath.Join(caches, "pipx"):                                      "*",
		filepath.Join(home, "Library", "Caches", "pipx"):                   "*",
		cmp.Or(p.env.get("PIPX_HOME"), filepath.Join(home, ".local/pipx")): ".cache/*",
	} {
		for _, name := range glob(dir, pattern) {
			files := filepath.Join(dir, name)
			last, err := os.Stat(filepath.Join(files, p.ownRecord(files)))
			if own := p.ownFolders(files); err == nil && own != nil {
				copies = append(copies, launcherCopy{files, own, last.ModTime()})
			}
		}
	}
	return copies
}
