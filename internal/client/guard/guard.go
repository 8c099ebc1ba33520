package guard

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/client/clientconfig"
	"github.com/mcpsonde/mcpsonde/internal/client/install"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Authority says what is allowed: a daemon, or a lock file.
type Authority interface {
	// Ask is for a launch. It fails only when there is no answer to be had.
	Ask(ctx context.Context, q permit.Question) (permit.Answer, error)
	// Current is like Ask, for when nothing is being launched.
	Current(ctx context.Context, q permit.Question) (permit.Answer, error)
	// Remedy does what can be done about a refusal, and says what is left to the user.
	Remedy(ctx context.Context, q permit.Question, a permit.Answer, target prober.Target) string
	// Recheck says what now holds for a session that was allowed.
	Recheck(ctx context.Context, s permit.Session) (permit.Update, error)
	// OpenOutbox returns the way to tell of launches and of what was withheld, or nil if there is nobody to tell.
	OpenOutbox() *Outbox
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
	// RecheckEvery is how often the authority is asked whether the session may go on.
	RecheckEvery time.Duration
	// Trees is where packages are installed. The guard sets its Say.
	Trees install.Cache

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
	question permit.Question
	// launch is nil for a remote.
	launch *clientconfig.Launch
	env    []string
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
	server, err := g.prepare(ctx, c)
	if err != nil {
		g.answerFirst(ctx, err.Error())
		return Exit{}, err
	}
	defer server.release()
	go releaseStartupMemory()
	outbox := g.Authority.OpenOutbox()
	defer outbox.close()
	p := &proxy{
		audit: g.Audit, mask: g.masker(), say: g.say, client: lineWriter{to: g.Stdout},
		ended: make(chan struct{}), stopped: make(chan struct{}),
		waiting: map[string]waiter{}, said: map[string]map[string]bool{}, announces: map[string]bool{},
		started: func() { g.recordLaunch(outbox, c) },
		report: func(withheld []policies.Objection) {
			for _, r := range reportsOf(c.Answer, withheld) {
				r.Audit = g.Audit
				outbox.add(reportRecord, r)
			}
		},
	}
	if c.Evidence != nil {
		// The evidence is parsed while the server starts.
		p.evidence = sync.OnceValue(func() policies.Screen { return c.Evidence.Screen(g.Strict) })
		go p.evidence()
		p.decided.definitions = c.Definitions()
		following, stopFollowing := context.WithCancel(ctx)
		defer stopFollowing()
		go g.followDecisions(following, p, c.Session())
	}
	if len(g.Command) > 0 {
		exit, err := p.runProcess(server.words, server.env, g.Stdin, g.Stderr)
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
	p.started()
	return p.runRemote(ctx, r, g.Stdin)
}

// clear decides whether the server may start, and how.
func (g *Guard) clear(ctx context.Context) (clearance, *refusal) {
	if len(g.Command) == 0 {
		target, err := prober.ParseTarget(g.Address)
		if err != nil {
			return clearance{}, &refusal{notAllowed, err.Error()}
		}
		q := permit.Question{Server: target.Server()}
		answer, refused := g.ask(ctx, q, target)
		return clearance{Answer: answer, question: q}, refused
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
	c := clearance{question: l.Question(), launch: l}
	if c.env, err = g.environment(ctx, l); err != nil {
		return c, changed(err)
	}
	var refused *refusal
	if c.Answer, refused = g.ask(ctx, c.question, l.Target); refused != nil {
		return c, refused
	}
	if err := l.Unprobed(c.Evidence); err != nil {
		return c, changed(err)
	}
	if _, known := l.Tree(c.Evidence); !known {
		probed := l.Target.WithVersion(c.Version)
		return c, g.refuse(ctx, permit.Question{Server: c.question.Server}, c.WithoutTree(), probed)
	}
	if g.Audit && l.Target.Version() == "" {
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
	a.Evidence = nil
	if err != nil {
		return a, &refusal{notAllowed, fmt.Sprintf("%s was not started, because %v.", q.Server, err)}
	}
	if tag := q.Tag(); tag != "" {
		target = target.WithVersion(tag)
	}
	return a, g.refuse(ctx, q, a, target)
}

// refuse says why an answer does not allow a launch, and what has been or can be done.
func (g *Guard) refuse(ctx context.Context, q permit.Question, a permit.Answer, target prober.Target) *refusal {
	status, name := notAllowed, strings.TrimSuffix(q.Server+"@"+a.Version, "@")
	if a.Unknown {
		status = unknown
	}
	remedy := g.Authority.Remedy(ctx, q, a, target)
	return &refusal{status, fmt.Sprintf("%s is not allowed. %s %s", name, a.Message, remedy)}
}

// What an answer may put into a command.
var (
	plainVersionText = regexp.MustCompile(`^[A-Za-z0-9.+_!-]+$`)
	plainImageTag    = regexp.MustCompile(`^[A-Za-z0-9.+_!:-]+$`)
	plainDigest      = regexp.MustCompile(`^[A-Za-z0-9+/=:-]*$`)
)

// usable keeps an answer from putting anything but a version into a command.
func usable(q permit.Question, a permit.Answer) error {
	e := a.Evidence
	if e == nil || len(e.Manifests) == 0 {
		return errors.New("what allows it holds no evidence")
	}
	plain := plainVersionText.MatchString(a.Version)
	switch {
	case strings.HasPrefix(q.Server, "oci:"):
		plain = plainImageTag.MatchString(a.Version)
	case strings.HasPrefix(q.Server, "http"):
		plain = plain || a.Version == ""
	}
	// Only the authority knows which release a tag names.
	fits := q.Tag() != "" || q.Admits(a.Version, e.Integrity)
	if !plain || !fits || !plainDigest.MatchString(e.PlatformDigest) {
		return errors.New("what allows it names no release")
	}
	return nil
}

// answerFirst gives the client's first request an error, so that the client can
// show the reason. A client that was only discovering the protocol revision gets the error for its next request too.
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
