// Package boot starts a prepared package in a sandbox, whatever its source, and
// records what it lists and does.
package boot

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// mostAttempts bounds the search for a recipe.
const mostAttempts = 14

// Probe is one probe of a package.
type Probe struct {
	source.Host
	Executor string
	Package  *source.Package
	// Name is the package's. Its Facts may be changing, and are not read here.
	Name    string
	Session recorder.Config
	// Args and Env are the operator's, and Secrets the secrets in them.
	Args    []string
	Env     map[string]string
	Secrets *mask.Set
	Deep    bool
	// Clients are those that a deep probe poses as besides its usual one.
	Clients []recorder.Client
	Timeout time.Duration
	Known   *observation.Recipe
	// Code waits for the facts read from the package's source. It may give nil.
	Code      func() *observation.Code
	Progress  func(string)
	Excerpter observation.Excerpter

	built  *builtTree
	readme func() string
}

// Observe fills in o's recipe, listings, quirks and behaviour. The package's
// failure is returned as a [fault.Error].
func (p *Probe) Observe(ctx context.Context, o *observation.Observation) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	p.readme = sync.OnceValue(func() string { return readme(p.Package.Dir) })
	var scripts *observation.Behaviour
	scriptsDone := make(chan error, 1)
	go func() {
		var err error
		scripts, err = p.installScripts(ctx)
		scriptsDone <- err
	}()

	log := &recorder.Log{Observation: o, Values: p.Session.Limits.Values}
	seen := cmp.Or(Built(p.Executor, p.Package), &observation.Behaviour{Executor: p.Executor})
	err := p.boot(ctx, log, seen)
	if err != nil && fault.From(err) == nil {
		cancel()
		<-scriptsDone //nolint:errcheck // they were cancelled, so err is the cause
		return err
	}
	if err := <-scriptsDone; err != nil {
		return err
	}
	Merge(seen, scripts)
	if p.built != nil && o.Recipe.Scripts {
		Merge(seen, p.built.behaviour)
	}
	if len(seen.Phases) > 0 {
		o.Behaviour = seen
	}
	return err
}

func (p *Probe) boot(ctx context.Context, log *recorder.Log, seen *observation.Behaviour) error {
	if len(p.Package.Commands) == 0 {
		return fault.New(observation.BootFailed, "the package has no program to start",
			"It may be a library rather than a server. If it is yours, declare its entry point (for npm, \"bin\").")
	}
	defer func() {
		if p.built != nil {
			p.built.tree.Close()
		}
	}()
	attempts, err := p.search(ctx)
	if err != nil {
		return err
	}
	l := attempts[len(attempts)-1]
	if l.err != nil {
		l, err = p.diagnose(attempts)
	}
	if l.opened {
		log.Add(observation.Listing{Client: p.Session.Client.Name, Launch: 1, Manifest: l.manifest})
	}
	if err == nil {
		defer l.close()
		// A package's lists seldom move by themselves, and then mostly in _meta.
		if slices.ContainsFunc(
			l.manifest.Tools.Pages,
			func(page observation.Raw) bool { return bytes.Contains(page, []byte(`"_meta"`)) },
		) {
			log.Repeat(ctx, l.session)
		}
		l.finish(ctx)
	}
	// A wrong guess may make an honest package do odd things, such as run its
	// set-up. Of those attempts only a theft counts.
	for _, a := range attempts {
		if a == l || a == attempts[0] || a.sentDecoy() {
			Merge(seen, a.behaviour())
		}
	}
	r := &log.Observation.Recipe
	r.Bin, r.ExtraArgs = l.recipe.Bin, slices.Clone(l.recipe.ExtraArgs)
	r.Placeholders, r.Scripts, r.HTTP = l.recipe.Placeholders, l.recipe.Scripts, l.recipe.HTTP
	log.Note(l.quirks()...)
	if err != nil {
		return err
	}
	return p.runLaterLaunches(ctx, l, log, seen)
}

// runLaterLaunches runs the trials of a server that has listed, beside a deep probe's further sessions.
func (p *Probe) runLaterLaunches(
	ctx context.Context,
	first *launch,
	log *recorder.Log,
	seen *observation.Behaviour,
) error {
	var tried trials
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() (err error) {
		tried, err = p.cachedTrials(ctx, first)
		return err
	})
	if p.Deep {
		group.Go(func() error { return p.asOtherClients(ctx, first, log, seen) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	tried.record(log, seen)
	return nil
}

func (p *Probe) asOtherClients(
	ctx context.Context,
	first *launch,
	log *recorder.Log,
	seen *observation.Behaviour,
) error {
	for i, client := range append(recorder.Popular()[:1], p.Clients...) {
		if err := p.launchAgain(ctx, first, client, 2+i, log, seen); err != nil {
			return err
		}
	}
	return nil
}

// candidate is a recipe to try, with the attempt that suggested it.
type candidate struct {
	recipe observation.Recipe
	parent *launch
	// doubt is how much guesswork has gone into it.
	doubt int
	// asked is as in a launch.
	asked bool
}

// search tries recipes until one lists its tools, and returns the attempts. The
// least doubtful comes first, and among equals the one that builds on the latest.
// Only a successful attempt, which is the last, is still running.
func (p *Probe) search(ctx context.Context) (attempts []*launch, err error) {
	queue := []candidate{{recipe: observation.Recipe{Bin: p.Package.Commands[0].Name}}}
	if k := p.Known; k != nil && p.command(k.Bin) != nil {
		known := observation.Recipe{
			Bin:          k.Bin,
			ExtraArgs:    k.ExtraArgs,
			Placeholders: k.Placeholders,
			Scripts:      k.Scripts && len(p.Package.Scripts) > 0,
			HTTP:         k.HTTP,
		}
		queue = slices.Insert(queue, 0, candidate{recipe: known})
	}
	tried := map[string]bool{}
	deadline := time.Now().Add(p.Timeout)
	for len(queue) > 0 && len(attempts) < mostAttempts {
		if len(attempts) > 0 && !time.Now().Before(deadline) {
			break
		}
		c := queue[0]
		queue = queue[1:]
		if tried[recipeKey(c.recipe)] {
			continue
		}
		tried[recipeKey(c.recipe)] = true
		if c.recipe.Scripts && p.built == nil {
			began := time.Now()
			if p.built, err = p.build(ctx); err != nil {
				return nil, err
			}
			deadline = deadline.Add(time.Since(began)) // that was installing, not booting
		}
		if c.parent != nil {
			p.Progress("it did not start; trying " + describeRecipe(c.recipe))
		}
		l, err := p.attempt(ctx, deadline, c.recipe)
		if err != nil {
			return nil, err
		}
		l.parent, l.asked = c.parent, c.asked
		attempts = append(attempts, l)
		if l.err == nil && l.listsNothing() {
			return p.retryEmptyList(ctx, deadline, attempts)
		}
		noRecipeHelps := fault.Is(l.err, observation.LimitExceeded) || fault.Is(l.err, observation.Unsupported)
		if l.err == nil || noRecipeHelps || l.proxiesTo() != "" {
			break
		}
		// A remembered recipe that fails is dropped, not built on.
		remembered := c.parent == nil && len(queue) > 0 && !tried[recipeKey(queue[0].recipe)] && queue[0].parent == nil
		if l.advanced() && !remembered {
			queue = append(p.tactics(l, c.doubt), queue...)
			slices.SortStableFunc(queue, func(a, b candidate) int { return a.doubt - b.doubt })
		}
	}
	return attempts, nil
}

// retryEmptyList tries placeholders on a server that started but offers nothing, as some
// do when they have no key. Unless that helps, the empty list stands.
func (p *Probe) retryEmptyList(ctx context.Context, deadline time.Time, attempts []*launch) ([]*launch, error) {
	empty := attempts[len(attempts)-1]
	t := p.plan(empty)
	t.withVariables(only(append(demanded(t.lines), t.documentedVariables()...), needed))
	if recipe := t.next[0].recipe; recipeKey(recipe) != recipeKey(empty.recipe) {
		l, err := p.attempt(ctx, deadline, recipe)
		switch {
		case err != nil:
			empty.close()
			return nil, err
		case l.err == nil && !l.listsNothing():
			empty.finish(ctx)
			empty.close()
			return append(attempts, l), nil
		}
		l.close()
	}
	return attempts, nil
}

// attempt boots one recipe and lists. It starts the server a second time only
// if the way of opening the session may itself have been the trouble.
func (p *Probe) attempt(ctx context.Context, deadline time.Time, recipe observation.Recipe) (*launch, error) {
	session := p.Session
	var earlier *launch
	for {
		l, err := p.start(ctx, recipe, session, setting{})
		if err != nil {
			return nil, err
		}
		l.earlier = earlier
		if l.err == nil {
			l.run(ctx, deadline)
		}
		if l.err == nil {
			return l, nil
		}
		handshake := l.otherHandshake()
		l.explainFailure(ctx)
		l.close()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
		if fault.From(l.err) == nil {
			return nil, l.err
		}
		if earlier != nil || handshake == recorder.Negotiate || fault.Is(l.err, observation.LimitExceeded) {
			return l, nil
		}
		session.Handshake, earlier = handshake, l
	}
}

func (p *Probe) command(name string) []string {
	for _, c := range p.Package.Commands {
		if c.Name == name {
			return c.Args
		}
	}
	return nil
}
