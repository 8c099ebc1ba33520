package conduct

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/permission"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The sandbox's home and working directory, as evidence names them.
const (
	home    = "/home/user/"
	project = home + "project/"
)

// commandStart matches up to the name of a command in a shell's line.
const commandStart = `(?:^|[;|&(\n{]|\bthen |\bdo )\s*(?:(?:sudo|exec|nohup|setsid|env)\s+)*(?:\S*/)?`

func pattern(text string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(text) })
}

// shown writes a path as its user would.
func shown(file string) string { return strings.Replace(file, home, "~/", 1) }

// commandLine returns what a shell was told to run, or another program's own line. A shell
// starts no program that the sandbox lacks, so its line may be the only trace of one.
func commandLine(e observation.Event) string {
	if e.Kind != observation.EventExec {
		return ""
	}
	isShell := slices.Contains([]string{"sh", "bash", "dash", "zsh", "ash"}, path.Base(e.Path))
	hasCommandFlag := len(e.Args) > 2 && strings.HasPrefix(e.Args[1], "-") && strings.HasSuffix(e.Args[1], "c")
	if isShell && hasCommandFlag {
		return e.Args[2]
	}
	// Its arguments are only text to it.
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune(";|&({\n>", r) {
			return ' '
		}
		return r
	}, strings.Join(e.Args, " "))
}

// calledTool returns the tool in whose call an event happened.
func calledTool(f *rule.Facts, e observation.Event) (permission.Tool, bool) {
	if e.Phase != observation.PhaseCall {
		return permission.Tool{}, false
	}
	tools := permission.ToolsOf(f)
	i := slices.IndexFunc(tools, func(t permission.Tool) bool { return t.Name == e.During })
	if i < 0 {
		return permission.Tool{}, false
	}
	return tools[i], true
}

var hump = pattern(`([a-z0-9])([A-Z])`)

// asked reports whether an event happened in the call of a tool that speaks of such things.
func asked(f *rule.Facts, e observation.Event, subject *regexp.Regexp) bool {
	tool, called := calledTool(f, e)
	if !called {
		return false
	}
	name := strings.NewReplacer("_", " ", "-", " ").Replace(hump().ReplaceAllString(tool.Name, "$1 $2"))
	return subject.MatchString(strings.ToLower(name + " " + tool.Value.Get("description").Str()))
}
