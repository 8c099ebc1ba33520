package recorder

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// stateless is the revision that has no handshake.
const stateless = "2026-07-28"

// handshaken lists the revisions that open with initialize, newest first.
var handshaken = []string{"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05"}

// Handshake says how a session opens.
type Handshake int

const (
	// Negotiate asks for discovery, then falls back on initialize.
	Negotiate Handshake = iota
	// Initialize is for an older server that discovery would kill.
	Initialize
	// Discover never follows an unanswered discovery with initialize.
	Discover
)

// SecondHandshakes returns the handshakes for a deep probe to try in turn, after
// a first session that gave m. A server of both eras is asked in the older,
// since it could show something else to the clients that speak only that.
func SecondHandshakes(first Handshake, m observation.Manifest) []Handshake {
	if m.ProtocolVersion == stateless {
		return []Handshake{Initialize, Discover}
	}
	return []Handshake{first}
}

// SameHandshake returns the handshake that goes straight to the era in which m was listed.
func SameHandshake(m observation.Manifest) Handshake {
	if m.ProtocolVersion == stateless {
		return Discover
	}
	return Initialize
}

// ErrRestart says that a slow server got both openings, and has settled on the
// older. Start it afresh with [Discover], so that timing never picks the revision.
var ErrRestart = errors.New("the server must be started afresh")

type outcome struct {
	result []byte
	err    error
}

func async(f func() ([]byte, error)) chan outcome {
	done := make(chan outcome, 1)
	go func() {
		result, err := f()
		done <- outcome{result, err}
	}()
	return done
}

// Open agrees on a revision. An ordinary server answers discovery at once, if
// only to refuse it, so only one that ignores it is ever waited for.
func (s *Session) Open(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	if err := s.open(ctx); err != nil {
		return s.explain("the opening request", err)
	}
	if wire, ok := s.transport().(transport.HTTPConnection); ok &&
		!strings.ContainsFunc(s.version, func(r rune) bool { return r <= ' ' || r > '~' }) {
		wire.SetProtocolVersion(s.version)
	}
	if s.version == stateless {
		return nil
	}
	// A server that minds this notification will refuse the list, with its reason.
	if err := s.notify(ctx, "notifications/initialized"); err != nil {
		s.quirk("initialized_refused", err.Error())
	}
	return nil
}

func (s *Session) open(ctx context.Context) error {
	if s.config.Handshake == Initialize {
		return s.adopt(s.initialize(ctx, handshaken))
	}
	discovery := async(func() ([]byte, error) { return s.discover(ctx) })
	var silence <-chan time.Time
	if s.config.Handshake == Negotiate {
		silence = time.After(s.grace)
	}
	var initialized chan outcome
	var found outcome
	select {
	case found = <-discovery:
	case <-silence:
		initialized = async(func() ([]byte, error) { return s.initialize(ctx, handshaken) })
		select {
		case found = <-discovery:
		case first := <-initialized:
			initialized <- first
			// A server that was only slow answers both at about the same time.
			select {
			case found = <-discovery:
			case <-time.After(100 * time.Millisecond):
				found.err = errors.New("discovery went unanswered")
			}
		}
	}

	offers, err := readDiscovery(found)
	switch {
	case err != nil:
		return err
	case offers[0] == stateless:
		s.version, s.opening = stateless, found.result
		if initialized != nil && s.fallBack == nil {
			return s.confirmStateless(ctx)
		}
		return nil
	case initialized != nil:
		first := <-initialized
		return s.adopt(first.result, first.err)
	}
	err = s.adopt(s.initialize(ctx, offers))
	// A server that wants a credential for discovery may have no initialize at all.
	if status, ok := errors.AsType[*StatusError](found.err); ok && err != nil && status.Status == http.StatusUnauthorized {
		return status
	}
	return err
}

// discover asks once more if the revision is refused and yet named as supported,
// as it may be while the servers behind one address are being upgraded.
func (s *Session) discover(ctx context.Context) ([]byte, error) {
	result, err := s.exchange(ctx, true, "server/discover", nil)
	if reply := replyIn(err); reply != nil && reply.code() == "-32022" &&
		len(supportedOf([]string{stateless}, reply.body.Get("data").Get("supported"))) > 0 {
		return s.exchange(ctx, true, "server/discover", nil)
	}
	return result, err
}

// readDiscovery returns the revisions worth trying, best first.
func readDiscovery(found outcome) ([]string, error) {
	var supported observation.Value
	if found.err == nil {
		doc, _ := observation.ParseValue(found.result, observation.MaxDepth)
		supported = doc.Get("supportedVersions")
		if slices.ContainsFunc(supported.Items, func(v observation.Value) bool { return v.Str() == stateless }) {
			return []string{stateless}, nil
		}
	} else if reply := replyIn(found.err); reply != nil {
		switch reply.code() {
		case "-32020", "-32021":
			return nil, reply
		case "-32022":
			supported = reply.body.Get("data").Get("supported")
		}
	}
	if len(supported.Items) == 0 {
		return handshaken, nil
	}
	if offers := supportedOf(handshaken, supported); len(offers) > 0 {
		return offers, nil
	}
	return nil, fault.New(
		observation.Unsupported,
		fmt.Sprintf("the server speaks only the protocol revisions %s", supported),
		"Upgrade mcpsonde.",
	)
}

// supportedOf returns those of the revisions that a server lists as supported, in the order given.
func supportedOf(revisions []string, supported observation.Value) []string {
	return slices.DeleteFunc(slices.Clone(revisions), func(r string) bool {
		return !slices.ContainsFunc(supported.Items, func(v observation.Value) bool { return v.Str() == r })
	})
}

func replyIn(err error) *rpcError {
	if status, ok := errors.AsType[*StatusError](err); ok {
		return status.reply
	}
	reply, _ := errors.AsType[*rpcError](err)
	return reply
}

// confirmStateless checks that an initialize which was sent in impatience has
// not switched the server to the older protocol.
func (s *Session) confirmStateless(ctx context.Context) error {
	result, err := s.request(ctx, "tools/list", nil)
	if replyIn(err) != nil || err == nil && readPage(result, "tools").resultType == "" {
		return ErrRestart
	}
	return err
}

// initialize offers each revision in turn, for as long as the server objects
// to the revision rather than to something else.
func (s *Session) initialize(ctx context.Context, offers []string) ([]byte, error) {
	result, err := s.exchange(ctx, false, "initialize", params{
		"protocolVersion": encode(offers[0]),
		"capabilities":    s.config.Client.capabilities(),
		"clientInfo":      encode(s.config.Client),
	})
	reply := replyIn(err)
	if reply != nil && len(offers) > 1 && strings.Contains(strings.ToLower(reply.Error()), "version") {
		if named := supportedOf(offers[1:], reply.body.Get("data").Get("supported")); len(named) > 0 {
			return s.initialize(ctx, named)
		}
		return s.initialize(ctx, offers[1:])
	}
	if !wantsStream(err) || s.Transport() == observation.SSE {
		return result, err
	}
	if streamErr := s.fallBack(ctx); streamErr != nil {
		// The first refusal says more, unless this one asks for a credential.
		status, ok := errors.AsType[*StatusError](streamErr)
		if fault.From(streamErr) != nil || ok && status.Status == http.StatusUnauthorized {
			return nil, streamErr
		}
		return nil, err
	}
	return s.initialize(ctx, offers)
}

// wantsStream reports whether a refused POST may come from an HTTP+SSE server.
func wantsStream(err error) bool {
	status, ok := errors.AsType[*StatusError](err)
	return ok &&
		slices.Contains([]int{http.StatusBadRequest, http.StatusNotFound, http.StatusMethodNotAllowed}, status.Status)
}

// adopt takes the result of initialize as the session's opening.
func (s *Session) adopt(result []byte, err error) error {
	if err != nil {
		return err
	}
	var version string
	if !each(result, '{', func(key string, value []byte) {
		if key == "protocolVersion" {
			version, _ = unquote(value)
		}
	}) {
		return errors.New("the result is not an object")
	}
	if !slices.Contains(handshaken, version) {
		s.quirk("unknown_revision", version)
	}
	// Some servers echo what they were offered first. Having taken a handshake,
	// they are not stateless.
	if version == stateless {
		version = handshaken[0]
	}
	s.version, s.opening = version, result
	return nil
}
