package clientconfig

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"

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

	// plain is words less the flags that steer.
	words, plain []string
	// platforms are those that a container's flags name.
	platforms []string
	// spec is the index of the word that names the package, which begins with specPrefix.
	spec       int
	specPrefix string
	unpinned   bool
}

// ErrNoPackage is wrapped by the error for a command that names no published package.
var ErrNoPackage = errors.New("it names no published package")

// launcherFlags holds, for each kind of launcher, the flags that change nothing
// about which code runs. One that ends in = takes a value. Any other must be the
// whole word, since npm reads --yes=NAME as --yes and the package to run.
var launcherFlags = map[prober.Kind]string{
	prober.KindNPM: `-y --yes -q --quiet -s --silent --prefer-online --prefer-offline --offline --no --no-install
		--ignore-scripts --no-audit --no-fund --no-update-notifier --no-progress --loglevel= --bun -p= --package=
		--yes=true --yes=false --ignore-scripts=true`,
	prober.KindPyPI: `-q --quiet -v --verbose -n --no-cache --refresh --refresh-package= --isolated --offline
		--native-tls --system-certs --no-progress --no-config --no-env-file --color= --link-mode= -p= --python=
		--python-preference= --managed-python --from= --spec= -w= --with=`,
	// An unknown flag of a container's may be a switch, and the word after it the image that runs.
	prober.KindOCI: `--rm --interactive --tty --init --detach --privileged --read-only --quiet --publish-all
		--no-healthcheck --oom-kill-disable --sig-proxy --use-api-socket --replace --no-hosts --rmi --read-only-tmpfs
		--http-proxy --add-host= --annotation= --attach= --cap-add= --cap-drop= --cgroup-parent= --cgroupns= --cidfile=
		--cpu-period= --cpu-quota= --cpu-shares= --cpus= --cpuset-cpus= --device= --dns= --dns-option= --dns-search=
		--domainname= --entrypoint= --env= --env-file= --expose= --gpus= --group-add= --hostname= --ip= --ip6= --ipc=
		--label= --label-file= --link= --log-driver= --log-opt= --mac-address= --memory= --memory-reservation=
		--memory-swap= --mount= --name= --net= --net-alias= --network= --network-alias= --pid= --pids-limit= --platform=
		--pod= --publish= --pull= --restart= --runtime= --secret= --security-opt= --shm-size= --stop-signal=
		--stop-timeout= --sysctl= --tmpfs= --tz= --ulimit= --user= --userns= --uts= --volume= --volumes-from= --workdir=`,
}

// steeringFlags holds, as [launcherFlags] does, the flags that say where packages come from or which are taken.
var steeringFlags = map[prober.Kind]string{
	prober.KindNPM: `--registry= --userconfig= --cache= --before= --legacy-peer-deps --ignore-existing`,
	prober.KindPyPI: `--index= --index-url= --default-index= --extra-index-url= -i= --find-links= --index-strategy=
		--keyring-provider= --allow-insecure-host= --config-file= --cache-dir= --resolution= --prerelease=
		--exclude-newer= -U --upgrade -P= --upgrade-package= --reinstall --reinstall-package= --no-managed-python`,
}

var scopeRegistryFlag = lazy(`^--@[\w.~-]+:registry=$`)

func steers(kind prober.Kind, flag string) bool {
	return among(flag, steeringFlags[kind]) || kind == prober.KindNPM && scopeRegistryFlag().MatchString(flag)
}

// ParseLaunch maps a command as a scan does. It refuses one that would run
// anything besides the package, where a scan looks through to what matters.
func ParseLaunch(words []string) (*Launch, error) {
	l := &Launch{words: words}
	if err := l.peel(); err != nil {
		return nil, err
	}
	name, kind, n := program(l.words[0]), prober.Kind(""), 0
	for ; kind == "" && n < min(3, len(l.words)); n++ {
		kind = launchers[strings.Join(append([]string{name}, l.words[1:n+1]...), " ")]
	}
	switch {
	case kind == "" && (isWrapper(name) || among(name, "sudo wsl cmd powershell pwsh")):
		return nil, fmt.Errorf("%s would run too, and was not probed: put the guard inside it", name)
	case kind == "":
		return nil, fmt.Errorf("%w, and a program on this host cannot be known by its name", ErrNoPackage)
	case inWorkingFolder(l.words[0]):
		return nil, errors.New("its launcher is a file in the working folder, which could be anything")
	}
	var err error
	if l.plain, err = l.readFlags(kind, n); err != nil {
		return nil, err
	}
	s := Server{Request: prober.Request{Env: map[string]string{}}}
	failure := s.mapCommand(l.plain)
	switch {
	case s.wrappers > 0 || s.Request.Target.Kind() == prober.KindRemote:
		return nil, errors.New("it starts a relay or a wrapper that was not probed: give the guard the server itself")
	case failure != nil && s.local.words != nil:
		return nil, fmt.Errorf("%w: it runs code on this host", ErrNoPackage)
	case failure != nil:
		return nil, errors.New(failure.Message)
	case hasVariable(l.words[l.spec]):
		return nil, errors.New("its package is named by a variable")
	}
	// A tag of npm's is asked about as a range is, while an image's tag may choose a variant.
	l.Target, l.Range = s.Request.Target, s.rangeOrTag()
	if l.unpinned = s.Unpinned && (kind != prober.KindOCI || l.Target.Version() == ""); l.unpinned {
		l.Target = l.Target.WithVersion("")
	}
	return l, nil
}

func inWorkingFolder(program string) bool {
	return strings.Contains(program, "/") && !filepath.IsAbs(program)
}

// peel takes off variables, env, and a shell that runs one plain command.
func (l *Launch) peel() error {
	for len(l.words) > 0 {
		variable, _, assigns := strings.Cut(l.words[0], "=")
		switch name := program(l.words[0]); {
		case assigns && identifier(variable):
			l.Assigned, l.words = append(l.Assigned, l.words[0]), l.words[1:]
		case among(name, "env exec"):
			l.words = l.words[1:]
		case among(name, "sh bash zsh dash") && len(l.words) > 2 && among(l.words[1], "-c -lc"):
			words, err := shlex.Split(l.words[2])
			if l.Shell != nil || len(l.words) > 3 || err != nil || strings.ContainsAny(l.words[2], "|;&<>()`$#\\\n") ||
				inWorkingFolder(l.words[0]) ||
				slices.ContainsFunc(words, func(word string) bool { return strings.HasPrefix(word, "~") }) {
				return errors.New("it is a shell command that may run or expand more than one program's arguments")
			}
			l.Shell, l.words = l.words[:2], words
		default:
			return nil
		}
	}
	return errors.New("it is empty")
}

// readFlags checks the launcher's own flags, which begin at words[from], and finds
// the package among them. It returns the command less the flags that steer.
func (l *Launch) readFlags(kind prober.Kind, from int) ([]string, error) {
	plain := slices.Clone(l.words[:from])
	if kind == prober.KindOCI {
		flags, rest := options(l.words[from:], containerFlagTakesValue)
		for _, flag := range slices.Sorted(maps.Keys(flags)) {
			if strings.HasPrefix(flag, "--") && !knownFlag(kind, flag) && !knownFlag(kind, flag+"=") {
				return nil, unknownFlag(flag)
			}
		}
		for _, pair := range containerVariables(flags) {
			if name, _, _ := strings.Cut(pair, "="); loadsCode(name) || steersLauncher(name) {
				return nil, fmt.Errorf("%s would load code that was not probed", name)
			}
		}
		l.platforms = flags["--platform"]
		l.spec = min(len(l.words)-len(rest), len(l.words)-1)
		return l.words, nil
	}
	i := from
	for ; i < len(l.words) && strings.HasPrefix(l.words[i], "-") && l.words[i] != "--"; i++ {
		start := i
		flag, value, joined := strings.Cut(l.words[i], "=")
		takesValue := among(flag+"=", launcherFlags[kind]) || steers(kind, flag+"=")
		if !takesValue && !among(l.words[i], launcherFlags[kind]) && !steers(kind, l.words[i]) {
			return nil, unknownFlag(flag)
		}
		if takesValue && !joined && i+1 < len(l.words) {
			i++
			value = l.words[i]
		}
		if takesValue {
			l.Flags = append(l.Flags, flag+"="+value)
		} else {
			l.Flags = append(l.Flags, l.words[i])
		}
		switch {
		case takesValue && (value == "" || value[0] == '-'):
			return nil, fmt.Errorf("the launcher's flag %s has no value", flag)
		case steers(kind, flag) || steers(kind, flag+"="):
			l.Steered = true
			continue
		case among(flag, "--package --from --spec") || flag == "-p" && kind == prober.KindNPM:
			if l.spec != 0 {
				return nil, errors.New("it installs more than one package")
			}
			l.spec, l.specPrefix = i, strings.TrimSuffix(l.words[i], value)
		case among(flag, "-p --python") && inWorkingFolder(value):
			return nil, errors.New("its Python is a file in the working folder, which could be anything")
		}
		plain = append(plain, l.words[start:i+1]...)
	}
	plain = append(plain, l.words[i:]...)
	ended := i < len(l.words) && l.words[i] == "--"
	if ended {
		i++
	}
	if i >= len(l.words) {
		return nil, ErrNoPackage
	}
	if l.spec == 0 {
		l.spec = i
	} else {
		l.Bin = l.words[i]
	}
	l.Args = slices.Clone(l.words[i+1:])
	first := slices.IndexFunc(l.Args, func(word string) bool { return strings.HasPrefix(word, "-") })
	if ended || first < 0 || !readsLaterFlag(program(l.words[0]), l.words[i-1], first) {
		return plain, nil
	}
	if l.Args[first] != "--" {
		return nil, errors.New("npm would take the flags after the package for its own: put -- before them")
	}
	l.Args = slices.Delete(l.Args, first, first+1)
	return plain, nil
}

func unknownFlag(flag string) error {
	// It may be the quoted value of another, which could hold a secret.
	flag, _, _ = strings.Cut(flag, " ")
	return fmt.Errorf("the launcher's flag %.40s may change what would run", flag)
}

// readsLaterFlag reports whether a launcher would read the first flag among a server's arguments,
// which is at an index. npm does so up to two dashes. npx stops at the first plain word, but
// passes over one that follows a flag which it does not know to be a switch.
func readsLaterFlag(launcher, wordBefore string, index int) bool {
	passedOver := wordBefore == "--bun" || strings.HasPrefix(wordBefore, "--no") && wordBefore != "--no-install"
	return launcher == "npm" || launcher == "npx" && passedOver && index == 0
}

// loadsCode reports whether a variable makes a runtime run other code, or brings in variables that could.
func loadsCode(variable string) bool {
	return among(strings.ToUpper(variable),
		"NODE_OPTIONS BUN_OPTIONS LD_PRELOAD LD_AUDIT DYLD_INSERT_LIBRARIES BASH_ENV PYTHONPATH PYTHONHOME UV_ENV_FILE")
}

// steersLauncher reports whether a variable makes a launcher run other code. A guard runs no such launcher.
func steersLauncher(variable string) bool {
	name := strings.ToUpper(strings.ReplaceAll(variable, "-", "_"))
	if setting, ofNPM := strings.CutPrefix(name, "NPM_CONFIG_"); ofNPM {
		return among(setting, "NODE_OPTIONS PACKAGE CALL SCRIPT_SHELL ONLOAD_SCRIPT")
	}
	return among(name,
		"UV_OVERRIDE UV_CONSTRAINT UV_BUILD_CONSTRAINT UV_FIND_LINKS PIP_FIND_LINKS PIP_CONSTRAINT PIP_REQUIREMENT")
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
	if words[l.spec] = l.specPrefix + spec; l.Shell == nil {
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
	if _, name, _ := strings.Cut(l.Target.Server(), ":"); len(probed) == 0 {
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
