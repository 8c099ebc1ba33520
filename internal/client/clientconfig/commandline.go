package clientconfig

import (
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/google/shlex"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// commandLine is a command taken apart as its launcher would. A scan and a guard both go by it.
type commandLine struct {
	// assigned holds the NAME=VALUE words before the program.
	assigned []string
	// shell is the start of the command if a shell runs the rest, and inShell the words of that rest.
	shell, inShell []string
	// unguardable, if set, says what else would run. A scan looks through that, and a guard does not.
	unguardable error

	// words begin with the program that is left when all that is taken off.
	words []string
	// kind is "" unless that program is a launcher. Only then is the rest set.
	kind prober.Kind
	// flags are an npm or Python launcher's, and containerFlags a container's.
	flags          []launcherFlag
	containerFlags map[string][]string
	// spec is the index of the word that names the package, which begins with specPrefix.
	spec       int
	specPrefix string
	// bin is set if the command names a program apart from the package.
	bin  string
	args []string
}

type launcherFlag struct {
	// name is the whole word for a switch, whose value is "".
	name, value string
	effect      effect
}

func (f launcherFlag) String() string {
	if f.value == "" {
		return f.name
	}
	return f.name + "=" + f.value
}

// launchers maps the words that start a package to its kind.
var launchers = map[string]prober.Kind{
	"npx":                  prober.KindNPM,
	"bunx":                 prober.KindNPM,
	"pnpx":                 prober.KindNPM,
	"npm exec":             prober.KindNPM,
	"npm x":                prober.KindNPM,
	"pnpm dlx":             prober.KindNPM,
	"yarn dlx":             prober.KindNPM,
	"bun x":                prober.KindNPM,
	"uvx":                  prober.KindPyPI,
	"uv tool run":          prober.KindPyPI,
	"pipx run":             prober.KindPyPI,
	"docker run":           prober.KindOCI,
	"docker container run": prober.KindOCI,
	"podman run":           prober.KindOCI,
	"nerdctl run":          prober.KindOCI,
}

var linkedLaunchers = []string{"npx", "npm", "pnpm", "pnpx", "yarn"}

// Snap, Fedora and Debian install launchers under such names.
var renamedLauncher = lazy(`^(?:astral-uv\.(uvx?)|(np[mx])-?\d+|(yarn)pkg)$`)

// program names what a command runs, whatever its folder, case and extension.
func program(word string) string {
	name := strings.ToLower(path.Base(strings.ReplaceAll(strings.Trim(word, `" `), `\`, "/")))
	for _, extension := range []string{".exe", ".cmd", ".bat", ".ps1"} {
		name = strings.TrimSuffix(name, extension)
	}
	if match := renamedLauncher().FindStringSubmatch(name); match != nil {
		return strings.Join(match[1:], "")
	}
	// These are the files that the commands are links to.
	for _, ending := range []string{"-cli.js", ".cjs", ".js"} {
		stem := strings.TrimSuffix(name, ending)
		if slices.Contains(linkedLaunchers, stem) && !inWorkingFolder(inHome().ReplaceAllString(word, "/")) && word != name {
			return stem
		}
	}
	return name
}

func inWorkingFolder(program string) bool {
	return strings.Contains(program, "/") && !filepath.IsAbs(program)
}

// mayLaunch holds for a launcher, or a program with a launcher among its subcommands.
func mayLaunch(name string) bool {
	for words := range launchers {
		if strings.HasPrefix(words+" ", name+" ") {
			return true
		}
	}
	return false
}

var shells = []string{"cmd", "sh", "bash", "zsh", "dash", "powershell", "pwsh"}

var windowsPath = lazy(`\b[A-Za-z]:\\|%\\`)

// splitLine splits a line as a shell does, but keeps the backslashes in a path of Windows'.
func splitLine(line string) ([]string, error) {
	if windowsPath().MatchString(line) {
		line = strings.ReplaceAll(line, `\`, `\\`)
	}
	return shlex.Split(line)
}

// commandWords splits the whole command line that some clients allow as the
// command. A path may have spaces too.
func commandWords(command observation.Value) []string {
	if command.Type == observation.Array {
		return texts(command)
	}
	head, _, _ := strings.Cut(strings.TrimSpace(command.Text), " ")
	name := program(head)
	startsAnother := mayLaunch(name) || name == "env" || slices.Contains(shells, name)
	isLine := !strings.ContainsAny(head, `/\`) || strings.ContainsAny(head, `"'`) || startsAnother
	if words, err := splitLine(command.Text); err == nil && isLine {
		return words
	}
	return []string{command.Text}
}

var globalValueFlags = []string{
	"--context", "-c", "--host", "-H", "--config", "--log-level", "-l", "--connection", "--namespace",
}

// parseCommand takes a command apart. After an error, what was read up to it is set.
func parseCommand(words []string) (commandLine, error) {
	c := commandLine{words: words}
	if err := c.peel(); err != nil {
		return c, err
	}
	// A program's own flags may come before its subcommand, as in "pnpm --silent dlx".
	_, rest := options(c.words[1:], func(flag string) bool {
		return slices.Contains(globalValueFlags, flag) ||
			knownFlag(prober.KindNPM, flag+"=") || knownFlag(prober.KindPyPI, flag+"=")
	})
	name, start := program(c.words[0]), len(c.words)-len(rest)
	c.kind = launchers[name]
	if c.kind != "" {
		return c, c.readLauncher(1, 1)
	}
	for n := 1; n <= min(2, len(rest)) && c.words[start-1] != "--"; n++ {
		c.kind = launchers[name+" "+strings.Join(rest[:n], " ")]
		switch c.kind {
		case "":
		case prober.KindOCI:
			return c, c.readContainer(start, start+n)
		default:
			return c, c.readLauncher(start, start+n)
		}
	}
	return c, nil
}

func (c *commandLine) notBehindGuard(why error) {
	if c.unguardable == nil {
		c.unguardable = why
	}
}

func wouldRunToo(name string) error {
	return fmt.Errorf("%s would run too, and was not probed: put the guard inside it", name)
}

// peel takes off variables, and the programs that only start another.
func (c *commandLine) peel() error {
	const mostLayers = 64
	for layer := 0; layer < mostLayers && len(c.words) > 0; layer++ {
		name, rest := program(c.words[0]), c.words[1:]
		variable, _, assigns := strings.Cut(c.words[0], "=")
		switch script, launcher := scriptAt(name, rest), launcherAt(name, rest); {
		case assigns && identifier(variable):
			c.assigned, c.words = append(c.assigned, c.words[0]), rest
		case wrapperValueFlags[name] != nil:
			c.enterWrapper(name, rest)
		case script >= 0:
			if err := c.enterShell(rest[script:]); err != nil {
				return err
			}
		case launcher >= 0:
			c.notBehindGuard(wouldRunToo(name))
			c.words = rest[launcher:]
		default:
			return nil
		}
	}
	return errors.New("its command cannot be made out")
}

// A POSIX shell takes its switches in one word, as in -lic.
var scriptFlag = lazy(`^(?i:/c|/k|-c|-command)$|^-[eilux]*c[eilux]*$`)

// scriptAt returns where the command begins among a shell's arguments, or -1.
func scriptAt(name string, args []string) int {
	at := slices.IndexFunc(args, scriptFlag().MatchString)
	// After a script's name, the flags are the script's.
	if at < 0 || !slices.Contains(shells, name) ||
		slices.ContainsFunc(args[:at], func(w string) bool { return strings.Contains(w, ".") }) {
		return -1
	}
	return at + 1
}

// commandSeparators let one line of a shell run several programs.
var commandSeparators = []string{"|", ";", "`", "\n", "$(", "&&", " &", "& "}

var posixShells = []string{"sh", "bash", "zsh", "dash"}

// enterShell goes on with the command that the shell in words is given.
func (c *commandLine) enterShell(script []string) error {
	line := strings.Join(script, " ")
	if slices.ContainsFunc(commandSeparators, func(separator string) bool { return strings.Contains(line, separator) }) {
		return errors.New("it is a shell command that may run more than one program")
	}
	if len(script) == 1 {
		script, _ = splitLine(line) // a line that cannot be split has no words
		c.inShell = append(c.inShell, script...)
	}
	name := program(c.words[0])
	onlyScript := len(c.words) == 3 && (c.words[1] == "-c" || c.words[1] == "-lc")
	plain := c.shell == nil && onlyScript && !inWorkingFolder(c.words[0])
	expands := strings.ContainsAny(line, `&<>()$#\`) ||
		slices.ContainsFunc(script, func(word string) bool { return strings.HasPrefix(word, "~") })
	if !slices.Contains(posixShells, name) {
		c.notBehindGuard(wouldRunToo(name))
	} else if !plain || expands {
		c.notBehindGuard(errors.New("it is a shell command that may run or expand more than one program's arguments"))
	}
	c.shell, c.words = c.words[:2], script
	return nil
}

// readContainer reads a container's command, whose subcommand is words[start:end].
func (c *commandLine) readContainer(start, end int) error {
	if start > 1 {
		flag, _, _ := strings.Cut(c.words[1], "=")
		c.notBehindGuard(unknownFlag(flag))
	}
	flags, rest := options(c.words[end:], containerFlagTakesValue)
	c.containerFlags = flags
	if len(rest) == 0 {
		return ErrNoPackage
	}
	c.spec, c.args = len(c.words)-len(rest), rest[1:]
	return nil
}

// readLauncher reads the command of an npm or Python launcher, whose subcommand is words[start:end].
func (c *commandLine) readLauncher(start, end int) (err error) {
	i := 1
	for ; i < len(c.words); i++ {
		if i >= start && i < end {
			continue
		}
		if !strings.HasPrefix(c.words[i], "-") || c.words[i] == "--" {
			break
		}
		if i, err = c.readFlag(i); err != nil {
			return err
		}
	}
	ended := i < len(c.words) && c.words[i] == "--"
	if ended {
		i++
	}
	if i >= len(c.words) {
		return ErrNoPackage
	}
	if c.spec == 0 {
		c.spec = i
	} else {
		c.bin = c.words[i]
	}
	c.args = slices.Clone(c.words[i+1:])
	first := slices.IndexFunc(c.args, func(word string) bool { return strings.HasPrefix(word, "-") })
	if ended || first < 0 || !readsLaterFlag(program(c.words[0]), c.words[i-1], first) {
		return nil
	}
	if c.args[first] != "--" {
		return errors.New("npm would take the flags after the package for its own: put -- before them")
	}
	c.args = slices.Delete(c.args, first, first+1)
	return nil
}

var packageFlags = []string{"--package", "--from", "--spec"}

// readFlag reads the flag at an index, and returns that of its last word.
func (c *commandLine) readFlag(i int) (int, error) {
	name, value, joined := strings.Cut(c.words[i], "=")
	if e := effectOf(c.kind, c.words[i]); e != unknown && !strings.HasSuffix(c.words[i], "=") {
		c.flags = append(c.flags, launcherFlag{name: c.words[i], effect: e})
		return i, nil
	}
	e := effectOf(c.kind, name+"=")
	if e == unknown {
		return i, unknownFlag(name)
	}
	if !joined && i+1 < len(c.words) {
		i++
		value = c.words[i]
	}
	if value == "" || value[0] == '-' {
		return i, fmt.Errorf("the launcher's flag %s has no value", name)
	}
	if slices.Contains(packageFlags, name) || name == "-p" && c.kind == prober.KindNPM {
		if c.spec != 0 {
			return i, errors.New("it installs more than one package")
		}
		c.spec, c.specPrefix = i, strings.TrimSuffix(c.words[i], value)
	}
	c.flags = append(c.flags, launcherFlag{name, value, e})
	return i, nil
}

// readsLaterFlag reports whether a launcher would read the first flag among a server's arguments,
// which is at an index. npm does so up to two dashes. npx stops at the first plain word, but
// passes over one that follows a flag which it does not know to be a switch.
func readsLaterFlag(launcher, wordBefore string, index int) bool {
	passedOver := wordBefore == "--bun" || strings.HasPrefix(wordBefore, "--no") && wordBefore != "--no-install"
	if launcher == "npx" {
		return passedOver && index == 0
	}
	return launcher == "npm"
}

// packageSpec returns the package as the command names it.
func (c *commandLine) packageSpec() string { return strings.TrimPrefix(c.words[c.spec], c.specPrefix) }

// values returns the values of the flags that have one of the names.
func (c *commandLine) values(names ...string) (values []string) {
	for _, f := range c.flags {
		if slices.Contains(names, f.name) {
			values = append(values, f.value)
		}
	}
	return values
}
