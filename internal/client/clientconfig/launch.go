package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Launch is a command that does nothing but start one published package.
type Launch struct {
	Target prober.Target
	// Range is as in [permit.Question]. Bin is set if the command names a program apart from the package.
	Range, Bin string
	// Assigned holds the NAME=VALUE words before the launcher.
	Assigned []string
	// Flags are those of an npm or Python launcher, each as one word, and Args the server's arguments.
	Flags, Args []string
	// Steered is set if a flag says where packages come from or which are taken. Only a guard makes that safe.
	Steered bool
	// Shell is the start of the command if a shell runs the rest, such as `bash -lc`.
	Shell []string

	words []string
	// platforms are those that a container's flags name.
	platforms []string
	// spec is the index of the word that names the package, which begins with specPrefix.
	spec       int
	specPrefix string
	unpinned   bool
}

// ErrNoPackage is wrapped by the error for a command that names no published package.
var ErrNoPackage = errors.New("it names no published package")

// ParseLaunch maps a command as a scan does. It refuses one that would run
// anything besides the package, where a scan looks through to what matters.
func ParseLaunch(words []string) (*Launch, error) {
	c, err := parseCommand(words)
	if c.unguardable != nil {
		return nil, c.unguardable
	}
	if err != nil {
		return nil, err
	}
	if err := c.runsOnlyItsPackage(); err != nil {
		return nil, err
	}
	s := Server{Request: prober.Request{Env: map[string]string{}}, Guarded: true}
	failure := s.mapLauncher(c)
	switch {
	case s.wrappers > 0 || s.Request.Target.Kind() == prober.KindRemote:
		return nil, errors.New("it starts a relay or a wrapper that was not probed: give the guard the server itself")
	case failure != nil && s.local.words != nil:
		return nil, fmt.Errorf("%w: it runs code on this host", ErrNoPackage)
	case failure != nil:
		return nil, errors.New(failure.Message)
	case hasVariable(c.words[c.spec]):
		return nil, errors.New("its package is named by a variable")
	}
	l := &Launch{
		Target: s.Request.Target, Range: s.rangeOrTag(), Bin: c.bin, Assigned: c.assigned, Args: c.args, Shell: c.shell,
		words: c.words, platforms: c.containerFlags["--platform"], spec: c.spec, specPrefix: c.specPrefix,
	}
	for _, f := range c.flags {
		l.Flags, l.Steered = append(l.Flags, f.String()), l.Steered || f.effect != harmless
	}
	// A tag of npm's is asked about as a range is, while an image's tag may choose a variant.
	l.unpinned = s.Unpinned && (c.kind != prober.KindOCI || l.Target.Version() == "")
	if l.unpinned {
		l.Target = l.Target.WithVersion("")
	}
	return l, nil
}

var windowsShells = []string{"cmd", "powershell", "pwsh"}

// runsOnlyItsPackage says what else the program or its flags could run, or returns nil.
func (c *commandLine) runsOnlyItsPackage() error {
	switch name := program(c.words[0]); {
	case c.kind == "" && (isWrapper(name) || slices.Contains(windowsShells, name)):
		return wouldRunToo(name)
	case c.kind == "":
		return fmt.Errorf("%w, and a program on this host cannot be known by its name", ErrNoPackage)
	case inWorkingFolder(c.words[0]):
		return errors.New("its launcher is a file in the working folder, which could be anything")
	}
	for _, f := range c.flags {
		if f.effect == onHost {
			return unknownFlag(f.name)
		}
	}
	if c.kind == prober.KindPyPI && slices.ContainsFunc(c.values("-p", "--python"), inWorkingFolder) {
		return errors.New("its Python is a file in the working folder, which could be anything")
	}
	// An unknown flag of a container's may be a switch, and the word after it the image that runs.
	for _, flag := range slices.Sorted(maps.Keys(c.containerFlags)) {
		if strings.HasPrefix(flag, "--") && !knownFlag(c.kind, flag) && !knownFlag(c.kind, flag+"=") {
			return unknownFlag(flag)
		}
	}
	for _, pair := range containerVariables(c.containerFlags) {
		if name, _, _ := strings.Cut(pair, "="); loadsCode(name) || steersLauncher(name) {
			return fmt.Errorf("%s would load code that was not probed", name)
		}
	}
	return nil
}

var codeLoadingVariables = []string{
	"NODE_OPTIONS", "BUN_OPTIONS", "LD_PRELOAD", "LD_AUDIT", "DYLD_INSERT_LIBRARIES", "BASH_ENV", "PYTHONPATH",
	"PYTHONHOME", "UV_ENV_FILE",
}

// loadsCode reports whether a variable makes a runtime run other code, or brings in variables that could.
func loadsCode(variable string) bool {
	return slices.Contains(codeLoadingVariables, strings.ToUpper(variable))
}

var (
	npmSteeringSettings     = []string{"NODE_OPTIONS", "PACKAGE", "CALL", "SCRIPT_SHELL", "ONLOAD_SCRIPT"}
	pythonSteeringVariables = []string{
		"UV_OVERRIDE", "UV_CONSTRAINT", "UV_BUILD_CONSTRAINT", "UV_FIND_LINKS", "PIP_FIND_LINKS", "PIP_CONSTRAINT",
		"PIP_REQUIREMENT",
	}
)

// steersLauncher reports whether a variable makes a launcher run other code. A guard runs no such launcher.
func steersLauncher(variable string) bool {
	name := strings.ToUpper(strings.ReplaceAll(variable, "-", "_"))
	if setting, ofNPM := strings.CutPrefix(name, "NPM_CONFIG_"); ofNPM {
		return slices.Contains(npmSteeringSettings, setting)
	}
	return slices.Contains(pythonSteeringVariables, name)
}

// Question asks about the release that the command would start.
func (l *Launch) Question() permit.Question {
	return permit.Question{Server: l.Target.Server(), Version: l.Target.Version(), Range: l.Range}
}

// Pinned returns the command with its package held to a release, which is the most that can be
// done with no guard. An image is held to its digest, if there is one, since a tag can move.
// The variables in Assigned are left to the caller.
func (l *Launch) Pinned(version, digest string) []string {
	words := slices.Clone(l.words)
	spec := strings.TrimPrefix(words[l.spec], l.specPrefix)
	switch kind := l.Target.Kind(); {
	case kind == prober.KindOCI && digest != "":
		spec = strings.TrimPrefix(l.Target.WithVersion("").String(), "oci:") + "@" + digest
	case !l.unpinned:
	case kind == prober.KindOCI:
		spec = strings.TrimPrefix(l.Target.WithVersion(version).String(), "oci:")
	case kind == prober.KindNPM:
		spec = strings.TrimPrefix(l.Target.Server(), "npm:") + "@" + version
	default:
		if end := strings.IndexAny(spec, "@=<>~!"); end >= 0 {
			spec = strings.TrimSpace(spec[:end])
		}
		if l.Bin != "" || program(words[0]) == "pipx" || strings.Contains(spec, "[") {
			spec += "==" + version
		} else {
			spec += "@" + version
		}
	}
	words[l.spec] = l.specPrefix + spec
	if l.Shell == nil {
		return words
	}
	for i, word := range words {
		words[i] = "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
	}
	return append(slices.Clone(l.Shell), "exec "+strings.Join(words, " "))
}

// Unprobed says what the command would install or start that the evidence does not cover, or returns nil.
func (l *Launch) Unprobed(e *permit.Evidence) error {
	for _, platform := range l.platforms {
		// A variant, as in linux/arm64/v8, does not choose another image than the digest does.
		if e.Platform == "" || !strings.HasPrefix(platform+"/", e.Platform+"/") {
			return fmt.Errorf("it asks for the platform %.40q, which is not known to be the one that was probed", platform)
		}
	}
	recipe := l.recipe()
	for _, extra := range recipe.Extras {
		if !slices.Contains(e.Extras, extra) {
			return fmt.Errorf("its extra %q installs packages that were not probed", extra)
		}
	}
	for _, requirement := range recipe.With {
		if !slices.Contains(e.With, requirement) {
			return fmt.Errorf("it also installs %s, which was not probed", requirement)
		}
	}
	if strings.TrimRight(l.Bin, "0123456789.") == "python" {
		return errors.New("it starts Python itself, whose arguments could name any code")
	}
	probed := e.Bins
	if len(probed) == 0 {
		_, name, _ := strings.Cut(l.Target.Server(), ":")
		probed = []string{path.Base(name)}
	}
	if l.Bin != "" && !slices.Contains(probed, l.Bin) {
		return fmt.Errorf("it starts the program %.80q, while %s was probed", l.Bin, strings.Join(probed, " and "))
	}
	return nil
}

func (l *Launch) recipe() observation.Recipe { return prober.Request{Target: l.Target}.Recipe() }

// Tree returns what a guard installs for the command, and reports whether the evidence says
// which files to run. An image needs no tree, but the digest of its platform.
func (l *Launch) Tree(e *permit.Evidence) (permit.Tree, bool) {
	if l.Target.Kind() == prober.KindOCI {
		return permit.Tree{}, e.PlatformDigest != ""
	}
	return e.TreeFor(l.recipe())
}

// Program returns the one of the probed programs that a guard starts for the command.
func (l *Launch) Program(e *permit.Evidence) string {
	if len(e.Bins) == 0 {
		return l.Bin
	}
	return cmp.Or(l.Bin, e.Command, e.Bins[0])
}

// Launcher returns the program that would install and start the package, as it is written.
func (l *Launch) Launcher() string { return l.words[0] }
