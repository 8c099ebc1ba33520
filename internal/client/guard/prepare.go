package guard

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/client/install"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// prepared is a server that is ready to be started. Its files stay until release is called.
type prepared struct {
	words, env []string
	release    func()
}

// prepare returns how to start what was probed, having installed it if need be.
func (g *Guard) prepare(ctx context.Context, c clearance) (prepared, error) {
	l := c.launch
	switch {
	case g.Audit || l == nil:
		return prepared{g.Command, forServer(g.Env), func() {}}, nil
	case l.Target.Kind() == prober.KindOCI:
		return prepared{l.Pinned(c.Version, c.Evidence.PlatformDigest), c.env, func() {}}, nil
	}
	tree, _ := l.Tree(c.Evidence) // it was cleared
	cache := g.Trees
	cache.Say = g.say
	installed, err := cache.Obtain(ctx, install.Order{
		Server: c.question.Server, Tree: tree, Program: l.Program(c.Evidence),
		Launcher: l.Launcher(), Flags: l.Flags, Env: c.env,
	})
	if err != nil {
		why := visible.Line(observation.RedactSecrets(err.Error()))
		return prepared{}, fmt.Errorf("%s@%s could not be installed as it was probed: %s", c.question.Server, c.Version, why)
	}
	return prepared{slices.Concat(installed.Command, l.Args), installed.Env, installed.Close}, nil
}

// forServer leaves out the guard's own variables, of which its token is one.
func forServer(env []string) []string {
	return slices.DeleteFunc(slices.Clone(env), func(pair string) bool {
		return strings.HasPrefix(strings.ToUpper(pair), "MCPSONDE_")
	})
}

// environment returns the variables that the launcher would have had, or says which would run other code.
func (g *Guard) environment(ctx context.Context, l *clientconfig.Launch) ([]string, error) {
	env := forServer(slices.Concat(g.Env, l.Assigned))
	if err := loadedCode(env, l); err != nil {
		return nil, err
	}
	// An audit and a container are started by the shell itself.
	if l.Shell == nil || g.Audit || l.Target.Kind() == prober.KindOCI {
		return env, nil
	}
	env, err := g.shellEnvironment(ctx, l.Shell, env)
	if err != nil {
		return nil, fmt.Errorf("its shell did not give its variables: %w", err)
	}
	env = forServer(slices.Concat(env, l.Assigned))
	return env, loadedCode(env, l)
}

func loadedCode(env []string, l *clientconfig.Launch) error {
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		if value != "" && l.LoadsCode(name) {
			return fmt.Errorf("%s is set, and could load code that was not probed", name)
		}
	}
	return nil
}

// shellEnvironment returns the variables that a shell gives a command. An entry has a
// login shell for the sake of what its profile sets, such as the PATH that has Node.
func (g *Guard) shellEnvironment(ctx context.Context, shell, env []string) ([]string, error) {
	// A profile may print too.
	const mark = "\x00variables\x00"
	const script = `printf '\000variables\000' && exec /usr/bin/env -0`
	cmd := exec.CommandContext(ctx, shell[0], shell[1], script)
	cmd.Env, cmd.Stderr, cmd.WaitDelay = env, g.Stderr, terminateLimit
	out, err := cmd.Output()
	if err != nil && !errors.Is(err, exec.ErrWaitDelay) {
		return nil, err
	}
	_, list, found := strings.Cut(string(out), mark)
	if !found {
		return nil, errors.New("it ended before it ran a command")
	}
	return strings.Split(strings.TrimSuffix(list, "\x00"), "\x00"), nil
}
