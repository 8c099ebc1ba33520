package clientconfig

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func isGuard(words []string) bool {
	return len(words) > 1 && strings.HasPrefix(program(words[0]), "mcpsonde") && words[1] == "guard"
}

// HeaderVariable names the variable from which `guard --header-from-env` reads a header.
func HeaderVariable(header string) string {
	return "MCPSONDE_HEADER_" + strings.ToUpper(strings.ReplaceAll(header, "-", "_"))
}

// guardLine is what follows `mcpsonde guard`.
type guardLine struct {
	flags   map[string][]string
	address string
	command []string
}

var guardSwitches = []string{"--strict", "--audit", "--offline", "--verbose", "-v", "--quiet", "-q"}

func readGuardLine(args []string) guardLine {
	var g guardLine
	if dash := slices.Index(args, "--"); dash >= 0 {
		args, g.command = args[:dash], args[dash+1:]
	}
	for g.flags = map[string][]string{}; len(args) > 0; {
		flags, rest := options(args, func(flag string) bool {
			return !slices.Contains(guardSwitches, flag)
		})
		for flag, values := range flags {
			g.flags[flag] = append(g.flags[flag], values...)
		}
		args = rest
		if len(rest) > 0 {
			g.address, args = rest[0], rest[1:]
		}
	}
	return g
}

// mapGuarded maps the server that a guard stands before.
func (s *Server) mapGuarded(args []string) (failure *observation.Failure) {
	g, env := readGuardLine(args), s.Request.Env
	s.wrappers++
	s.Request.Env = map[string]string{}
	for name, value := range env {
		if !strings.HasPrefix(name, "MCPSONDE_") {
			s.Request.Env[name] = value
		}
	}
	s.Guarded = g.flags["--audit"] == nil
	switch {
	case len(g.command) > 0:
		failure = s.mapCommand(g.command)
	case g.address != "":
		for _, line := range slices.Concat(g.flags["-H"], g.flags["--header"]) {
			name, value, _ := strings.Cut(line, ":")
			s.addHeader(name, value)
		}
		for _, name := range g.flags["--header-from-env"] {
			s.addHeader(name, env[HeaderVariable(name)])
		}
		failure = s.mapURL(g.address)
	default:
		s.Guarded = false
		return unmapped("Give it a URL, or a command after --.", "it is a guard with no server")
	}
	if s.Guarded {
		s.Unpinned, s.installer = false, nil // the guard pins it
	}
	return failure
}

// Question asks about the release that a mapped entry would start.
func (s Server) Question() permit.Question {
	if l, err := s.Launch(); err == nil && s.Guarded {
		return l.Question()
	}
	t := s.Request.Target
	q := permit.Question{Server: t.Server(), Range: s.rangeOrTag(), Unguarded: !s.Guarded}
	npmLatest := t.Kind() == prober.KindNPM && t.Version() == "latest"
	if q.Range == "" && !npmLatest {
		q.Version = t.Version()
	}
	return q
}

// rangeOrTag returns the range or the npm tag that an entry names. It is "" for latest, which is the default.
func (s Server) rangeOrTag() string {
	t := s.Request.Target
	if t.Kind() != prober.KindNPM || s.Range != "" || t.Version() == "latest" {
		return s.Range
	}
	return permit.Question{Server: t.Server(), Range: t.Version()}.Tag()
}

// Beyond says what an entry's command would run that the evidence does not cover,
// or why its guard would refuse it. It is nil for a remote, and with no evidence.
func (s Server) Beyond(e *permit.Evidence) error {
	if e == nil || s.Request.Target.Kind() == prober.KindRemote {
		return nil
	}
	l, err := s.Launch()
	if err != nil && !s.Guarded {
		return nil // a scan looks through wrappers that a guard would not run
	} else if err != nil {
		return err
	}
	if name := s.codeLoader(l, s.Guarded); name != "" {
		return fmt.Errorf("%s is set, and could load code that was not probed", name)
	}
	if err := l.Unprobed(e); err != nil {
		return err
	}
	if _, known := l.Tree(e); !known && s.Guarded {
		return errors.New("its evidence does not say which files to run, so it must be probed again")
	}
	return nil
}

// codeLoader names a variable of the entry's that would run other code with or without a guard, or is "".
func (s Server) codeLoader(l *Launch, guarded bool) string {
	set := slices.Clone(l.Assigned)
	for _, v := range pairs(first(s.entry, envKeys)) {
		set = append(set, v.Key+"="+v.Value.Text)
	}
	for _, pair := range set {
		name, value, _ := strings.Cut(pair, "=")
		if value == "" || !l.reads(name) {
			continue
		}
		if loadsCode(name) || !guarded && steersLauncher(name) {
			return name
		}
	}
	return ""
}

// LoadsCode reports whether a variable would run other code in this launch, though a guard starts it.
func (l *Launch) LoadsCode(variable string) bool { return l.reads(variable) && loadsCode(variable) }

// reads is false for a variable that only another kind of launcher or runtime reads.
func (l *Launch) reads(variable string) bool {
	switch name := strings.ToUpper(variable); {
	case strings.HasPrefix(name, "NODE_"), strings.HasPrefix(name, "NPM_"), strings.HasPrefix(name, "BUN_"):
		return l.Target.Kind() == prober.KindNPM
	case strings.HasPrefix(name, "PYTHON"), strings.HasPrefix(name, "UV_"):
		return l.Target.Kind() == prober.KindPyPI
	case strings.HasPrefix(name, "PIP_"):
		return program(l.Launcher()) == "pipx"
	}
	return true
}

// Command returns an entry's command as it is written, secrets and all. It is nil for a remote.
func (s Server) Command() []string { return s.words }

// GuardAuthority returns the daemon or the lock file that an entry's guard asks.
// Both are empty for an entry with no guard.
func (s Server) GuardAuthority() (daemon, lock string) {
	if !isGuard(s.words) {
		return "", ""
	}
	flags := readGuardLine(s.words[2:]).flags
	if given := flags["--daemon"]; len(given) > 0 {
		daemon = given[len(given)-1]
	}
	if given := flags["--lock"]; len(given) > 0 {
		lock = given[len(given)-1]
	}
	return daemon, lock
}

// Launch reads an entry's command, or the one that its guard is given.
func (s Server) Launch() (*Launch, error) {
	if isGuard(s.words) {
		return ParseLaunch(readGuardLine(s.words[2:]).command)
	}
	return ParseLaunch(s.words)
}
