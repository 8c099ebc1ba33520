package boot

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// poll is how often a silent server is checked for a listening port.
const poll = 200 * time.Millisecond

// connect opens a session on stdio, or on a port if the server listens on one
// while stdio stays silent.
func (l *launch) connect(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	onStdio, onPort := make(chan error, 1), make(chan *recorder.Session)
	go func() { onStdio <- l.stdio.Open(ctx) }()
	go l.watchPorts(ctx, onPort)
	ticker := time.NewTicker(poll)
	defer ticker.Stop()

	began := time.Now()
	var said string
	var closed error
	var exited <-chan struct{}
	lastWord, giveUp := began, time.Time{}
	for {
		select {
		case err := <-onStdio:
			if !errors.Is(err, recorder.ErrClosed) {
				return err
			}
			// A server that has no use for stdio may close it and go on to listen.
			closed, exited, giveUp = err, l.process.Done(), time.Now().Add(2*time.Second)
		case <-exited:
			return closed
		case session := <-onPort:
			if session != nil {
				l.session, l.recipe.HTTP = session, true
				return nil
			}
			l.listening, giveUp = true, time.Now().Add(max(2*time.Second, l.probe.Timeout/10))
		case now := <-ticker.C:
			output := l.output()
			if output != said {
				said, lastWord = output, now
			}
			switch timeout := l.probe.Timeout; {
			case closed != nil && (now.After(giveUp) || ctx.Err() != nil):
				return closed
			case l.listening && now.After(giveUp):
				return fault.New(observation.BootFailed, "the server listens on a port, but answers MCP neither there nor on stdio",
					"Give the argument that selects stdio after --, or start it yourself and probe its URL.")
			// Silence is waited out in full, unless there is a sign that it will last.
			case now.Sub(lastWord) > timeout/3 && patterns().complaint.MatchString(said),
				now.Sub(began) > timeout/2 && l.parent == nil && len(stdioArgs(said+l.probe.readme())) > 0:
				return fault.New(
					observation.Timeout,
					"the server did not answer the opening request in time",
					"Read its stderr. If it is only slow, allow longer with --timeout.",
				)
			}
		}
	}
}

// watchPorts sends a session once one opens on a port, and nil whenever the
// ports so far have all been tried in vain.
func (l *launch) watchPorts(ctx context.Context, found chan<- *recorder.Session) {
	var seen, tried []int
	// Each look costs the kernel several milliseconds, and most servers have answered before the first.
	for wait := 3 * poll; len(tried) < 8; wait = poll {
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
		}
		// A port is left for one round, in which a server with a side port can
		// still answer on stdio.
		var session *recorder.Session
		before := len(tried)
		for _, port := range seen[:min(len(seen), 8)] {
			if session == nil && !slices.Contains(tried, port) {
				tried, session = append(tried, port), l.dial(ctx, port)
			}
		}
		if len(tried) > before {
			select {
			case found <- session:
			case <-ctx.Done():
			}
		}
		if session != nil {
			return
		}
		seen, _ = l.process.Ports() // an executor that cannot tell finds none
	}
}

func (l *launch) dial(ctx context.Context, port int) *recorder.Session {
	inside := &http.Transport{
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return l.process.Dial(ctx, port) },
	}
	context.AfterFunc(l.life, inside.CloseIdleConnections)
	var paths []string
	for _, match := range patterns().localURL.FindAllStringSubmatch(l.stderr.String()+"\n"+l.stdio.Noise(), 3) {
		paths = append(paths, match[1])
	}
	for _, path := range distinct(slices.Concat([]string{"/mcp"}, paths, []string{"/mcp/", "/sse", "/"})) {
		session, err := recorder.HTTP(l.life, l.config, fmt.Sprintf("http://localhost:%d%s", port, path), inside)
		if err != nil {
			continue
		}
		opening, cancel := context.WithTimeout(ctx, 5*time.Second)
		err = session.Open(opening)
		cancel()
		if err == nil {
			return session
		}
		session.Close()
	}
	return nil
}
