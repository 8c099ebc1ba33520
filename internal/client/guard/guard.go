package guard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Authority says what is allowed: a daemon, or a lock file.
type Authority interface {
	// Ask fails only when there is no answer to be had.
	Ask(ctx context.Context, q permit.Question) (permit.Answer, error)
	// Remedy does what can be done about a refusal, and says what is left to the user.
	Remedy(ctx context.Context, a permit.Answer, target prober.Target) string
	// Report passes on what was withheld, if there is anyone to tell.
	Report(ctx context.Context, r permit.Report) error
}

// Guard is one run of a server behind the guard.
type Guard struct {
	Authority Authority
	// Command starts the server. Without one it is the remote at Address.
	Command []string
	Address string
	Headers map[string]string
	Client  *http.Client
	// Strict withholds every difference, and Audit only says what would be done.
	Strict, Audit bool

	Env    []string
	Stdin  io.Reader
	Stdout io.Writer
	Stderr *os.File
}

// refusal is why a server is not started.
type refusal struct {
	status int
	why    string
}

// The statuses of a refusal.
const (
	notAllowed = 1
	unknown    = 3
)

// clearance is what may be started.
type clearance struct {
	permit.Answer
	words []string
	env   environment
}

func (g *Guard) say(text string) {
	_, _ = fmt.Fprintln(g.Stderr, "mcpsonde guard: "+visible.Line(observation.RedactSecrets(text)))
}

// Run starts the server if it is allowed, and relays until the session ends.
func (g *Guard) Run(ctx context.Context) (Exit, error) {
	if len(g.Command) > 0 {
		// Until there is a server to pass it to, a signal ends the guard as it would the server.
		signal.Reset(syscall.SIGINT, syscall.SIGTERM)
	}
	c, refused := g.clear(ctx)
	if err := ctx.Err(); err != nil {
		return Exit{}, err
	}
	if refused != nil && !g.Audit {
		g.say(refused.why)
		g.answerFirst(ctx, refused.why)
		return Exit{Status: refused.status}, nil
	}
	if refused != nil {
		g.say("would refuse: " + refused.why)
	}
	if g.Audit {
		c.words, c.env = g.Command, environment(g.Env).forServer()
	}
	go shedStartUp()
	var reports sync.WaitGroup
	defer reports.Wait()
	p := &proxy{
		audit: g.Audit, mask: g.masker(), say: g.say, client: lineWriter{to: g.Stdout},
		ended: make(chan struct{}), waiting: map[string]waiter{}, said: map[string]map[string]bool{},
		report: func(withheld []policies.Objection) { reports.Go(func() { g.report(c.Answer, withheld) }) },
	}
	if c.Evidence != nil {
		// The evidence is parsed while the server starts.
		p.screen = sync.OnceValue(func() policies.Screen { return c.Evidence.Screen(g.Strict) })
		go p.screen()
	}
	if len(g.Command) > 0 {
		exit, err := p.runProcess(c.words, c.env, g.Stdin, g.Stderr)
		if err != nil {
			g.answerFirst(ctx, err.Error())
		}
		return exit, err
	}
	headers := http.Header{}
	for name, value := range g.Headers {
		headers.Set(name, value)
	}
	r := &remote{client: withCookies(*g.Client, headers), address: g.Address, headers: headers}
	return Exit{}, p.runRemote(ctx, r, g.Stdin)
}

// clear decides whether the server may start, and how.
func (g *Guard) clear(ctx context.Context) (clearance, *refusal) {
	if len(g.Command) == 0 {
		target, err := prober.ParseTarget(g.Address)
		if err != nil {
			return clearance{}, &refusal{notAllowed, err.Error()}
		}
		answer, refused := g.ask(ctx, permit.Question{Server: target.Server()}, target)
		return clearance{Answer: answer}, refused
	}
	changed := func(err error) *refusal {
		return &refusal{notAllowed, "The command was not run, because " + err.Error() +
			". Change the entry so that it starts only the package that was allowed."}
	}
	l, err := clientconfig.ParseLaunch(g.Command)
	if errors.Is(err, clientconfig.ErrNoPackage) {
		return clearance{}, &refusal{unknown, "The command was not run, because " + err.Error() +
			". Start the server from its package, with npx, uvx or docker run."}
	} else if err != nil {
		return clearance{}, changed(err)
	}
	c := clearance{env: append(environment(g.Env).forServer(), environment(l.Assigned).forServer()...)}
	if err := c.env.loadedCode(l); err != nil {
		return c, changed(err)
	}
	var refused *refusal
	if c.Answer, refused = g.ask(ctx, l.Question(), l.Target); refused != nil {
		return c, refused
	}
	if err = cmp.Or(l.Unprobed(c.Evidence), shadowed(c.Answer)); err == nil {
		c.env, err = c.env.heldTo(c.Evidence.Origin, l)
	}
	if err != nil {
		return c, changed(err)
	}
	if c.words = l.Pinned(c.Version, c.Evidence.Integrity); g.Audit && l.Target.Version() == "" {
		g.say("would pin " + c.Server + " to " + c.Version)
	}
	return c, nil
}

// ask returns an answer with evidence, or a refusal and an answer with none.
func (g *Guard) ask(ctx context.Context, q permit.Question, target prober.Target) (permit.Answer, *refusal) {
	a, err := g.Authority.Ask(ctx, q)
	if err == nil && a.Allowed {
		if err = usable(q, a); err == nil {
			return a, nil
		}
	}
	if a.Evidence = nil; err != nil {
		return a, &refusal{notAllowed, fmt.Sprintf("%s was not started, because %v.", q.Server, err)}
	}
	status, name := notAllowed, strings.TrimSuffix(q.Server+"@"+a.Version, "@")
	if a.Unknown {
		status = unknown
	}
	remedy := g.Authority.Remedy(ctx, a, target)
	return a, &refusal{status, fmt.Sprintf("%s is not allowed. %s %s", name, a.Message, remedy)}
}

// usable keeps an answer from putting anything but a version into a command.
func usable(q permit.Question, a permit.Answer) error {
	plain := func(text, more string) bool {
		return !strings.ContainsFunc(text, func(r rune) bool {
			return (r|0x20 < 'a' || r|0x20 > 'z') && (r < '0' || r > '9') && !strings.ContainsRune(more, r)
		})
	}
	more := ".+_!-"
	if strings.HasPrefix(q.Server, "oci:") {
		more += ":"
	}
	if e := a.Evidence; e == nil || len(e.Manifests) == 0 || !q.Admits(a.Version, e.Integrity) ||
		!plain(a.Version, more) || !plain(e.Integrity, "+/=:-") || a.Version == "" && !strings.HasPrefix(q.Server, "http") {
		return errors.New("what allows it names no release, or holds no evidence")
	}
	return nil
}

// answerFirst gives the client's first request an error, so that the client can
// show the reason. One that was only asking for a revision gets to ask again.
func (g *Guard) answerFirst(ctx context.Context, why string) {
	const patience, afterDiscovery = 30 * time.Second, time.Second
	limit, done := time.NewTimer(patience), make(chan struct{})
	go func() {
		defer close(done)
		_ = eachLine(g.Stdin, func(line []byte) bool {
			m, _ := parse(line) // the id is all that is needed
			if m.id == nil {
				return true
			}
			reply := errorReply(m.id, codeNotAllowed, "mcpsonde guard: "+visible.Line(why))
			_, _ = g.Stdout.Write(append(reply, '\n'))
			limit.Reset(afterDiscovery)
			return m.method == "server/discover"
		})
	}()
	select {
	case <-done:
	case <-limit.C:
	case <-ctx.Done():
	}
}

// masker hides the secrets that the server was given, should it list them.
func (g *Guard) masker() func([]byte) []byte {
	masker := sync.OnceValue(func() func([]byte) []byte {
		r := prober.Request{Args: g.Command, Headers: g.Headers, Env: map[string]string{}}
		if len(g.Command) == 0 {
			r.Target, _ = prober.ParseTarget(g.Address) // it has been parsed before
		}
		for _, pair := range g.Env {
			name, value, _ := strings.Cut(pair, "=")
			// PWD is the shell's, though it is named like a password.
			secret := prober.SecretName(name) || observation.WeighSecret(name, value) >= observation.LikelySecret
			if secret && name != "PWD" && name != "OLDPWD" {
				r.Env[name] = value
			}
		}
		return r.Masker()
	})
	return func(document []byte) []byte { return masker()(document) }
}

// report sends definitions on in reports that keep within the daemon's limits.
func (g *Guard) report(a permit.Answer, withheld []policies.Objection) {
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	var shown []policies.Objection
	for _, o := range withheld {
		// A key of the server's own may be in it. What is changed here can be read, but not approved.
		if o.Definition = redacted(o.Definition); len(o.Definition.String()) > permit.MostDefinition {
			o.Definition = observation.Text("(too large to report)")
		}
		o.Name, o.Message = visible.Cut(observation.RedactSecrets(o.Name), 4000), observation.RedactSecrets(o.Message)
		shown = append(shown, o)
	}
	for some := range slices.Chunk(shown, permit.MostReported) {
		if err := g.Authority.Report(ctx, permit.Report{Server: a.Server, Version: a.Version, Withheld: some}); err != nil {
			g.say("could not report what was withheld: " + err.Error())
			return
		}
	}
}

func redacted(v observation.Value) observation.Value {
	out := observation.Value{Type: v.Type, Text: observation.RedactSecrets(v.Text)}
	for _, item := range v.Items {
		out.Items = append(out.Items, redacted(item))
	}
	for _, m := range v.Members {
		out.Members = append(out.Members, observation.Member{Key: m.Key, Value: redacted(m.Value)})
	}
	return out
}
