package clientconfig

import (
	"slices"
	"strings"
)

// wrapperValueFlags has the programs that start the command after their own flags, with those that take a value.
var wrapperValueFlags = map[string][]string{
	"env":  {"-u", "--unset", "-C", "--chdir"},
	"exec": {"-a"},
	"sudo": {"-u", "--user", "-g", "--group", "-D", "--chdir"},
	"doas": {"-u"},
	"wsl":  {"-u", "--user", "-d", "--distribution", "--cd", "--shell-type"},
}

// enterWrapper goes on with the command that one of those programs starts.
func (c *commandLine) enterWrapper(name string, args []string) {
	if name != "env" && name != "exec" {
		c.notBehindGuard(wouldRunToo(name))
	}
	if name == "env" && len(args) > 1 && args[0] == "-S" {
		c.notBehindGuard(unknownFlag("-S"))
		split, _ := splitLine(args[1]) // a line that cannot be split has no words
		c.inShell = append(c.inShell, split...)
		args = slices.Concat(split, args[2:])
	}
	_, c.words = options(args, func(flag string) bool { return slices.Contains(wrapperValueFlags[name], flag) })
	if len(c.words) < len(args) {
		flag, _, _ := strings.Cut(args[0], "=")
		c.notBehindGuard(unknownFlag(flag))
	}
}

// These flags of Node and Python load no code.
var interpreterSwitch = lazy(`^(?:--(?:no|use|max)-[\w=-]+|-[BEIsu]+|-3[\d.]*)$`)

var inHome = lazy(`^(?:~|\$\{(?:env:)?(?:HOME|userHome|APPDATA)\}|\$HOME|%(?:APPDATA|USERPROFILE)%)[/\\]`)

var versionWord = lazy(`^(v?\d[\w.]*|lts\S*|default|\.)$`)

var (
	pythonCommands  = []string{"python", "py"}
	launcherModules = []string{"uv", "pipx"}
	runtimeChoosers = []string{
		"asdf", "fnm", "nvm", "nvm-exec", "volta", "nodenv", "pyenv", "corepack", "conda", "mamba", "micromamba",
		"direnv", "devbox", "pkgx", "arch", "nice", "nohup", "timeout", "stdbuf", "caffeinate", "flatpak-spawn",
	}
	chooserValueFlags = []string{"-n", "--name", "--node", "--npm", "--using"}
)

// launcherAt returns where a launcher begins among the arguments of a program that only
// chooses its runtime or how it is scheduled. It is -1 for any other command.
func launcherAt(name string, args []string) int {
	at := slices.IndexFunc(args, func(word string) bool { return !interpreterSwitch().MatchString(word) })
	switch {
	case at < 0 || len(args) < at+2:
	case (name == "node" || name == "nodejs") && isLauncherPath(args[at]):
		return at
	case slices.Contains(pythonCommands, strings.TrimRight(name, "0123456789.")) && args[at] == "-m" &&
		slices.Contains(launcherModules, args[at+1]):
		return at + 1
	case slices.Contains(runtimeChoosers, name):
		for i, word := range args {
			isValue := i > 0 && slices.Contains(chooserValueFlags, args[i-1])
			switch {
			case isValue, strings.HasPrefix(word, "-"), word == "exec", word == "run", versionWord().MatchString(word):
			case mayLaunch(program(word)):
				return i
			default:
				return -1
			}
		}
	}
	return -1
}

// isLauncherPath holds for the path of a launcher that does not depend on the working folder.
func isLauncherPath(word string) bool {
	word = inHome().ReplaceAllString(word, "/")
	return isPath(word) && !strings.HasPrefix(word, ".") && mayLaunch(program(word))
}
