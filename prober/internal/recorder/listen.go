package recorder

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// mostRelistings bounds the changes that are followed in one session.
const mostRelistings = 12

// Subscribe has a server announce changes to its lists, which on stdio those of
// the older revisions do unasked.
func (s *Session) Subscribe() {
	switch {
	case s.version == stateless:
		go func() {
			// The reply comes only when the subscription ends.
			_, err := s.request(s.life, "subscriptions/listen", params{
				"notifications": []byte(`{"toolsListChanged":true,"promptsListChanged":true,"resourcesListChanged":true}`),
			})
			s.noteListenError(err)
		}()
	case s.stream != nil && s.Transport() == observation.StreamableHTTP && s.announces():
		go func() { s.noteListenError(s.stream()) }()
	}
}

// noteListenError keeps the error of a subscription, if it is an outage. A server
// need not offer one, and then no client hears of a change.
func (s *Session) noteListenError(err error) {
	_, outage := errors.AsType[*NetworkError](err)
	if refusal, ok := errors.AsType[*StatusError](err); ok {
		outage = refusal.Status == http.StatusTooManyRequests ||
			refusal.Status >= 500 && refusal.Status != http.StatusNotImplemented
	}
	if outage && s.announces() {
		s.listenErr.Store(new(fmt.Errorf("listening for changes: %w", err)))
	}
}

// ListenError returns why changes may have been announced and not heard, or nil.
func (s *Session) ListenError() error {
	if err := s.listenErr.Load(); err != nil {
		return *err
	}
	return nil
}

// Changed reports whether the server has announced a change since List began.
func (s *Session) Changed() bool { return len(s.changed) > 0 }

// announces reports whether the server says that its lists can change.
func (s *Session) announces() bool {
	opening, _ := observation.ParseValue(s.opening, observation.MaxDepth)
	return slices.ContainsFunc(opening.Get("capabilities").Members, func(m observation.Member) bool {
		return m.Value.Get("listChanged").BoolOr(false)
	})
}

// Listen calls list for each change that a server announces, until it has been
// quiet for [Limits.Listen], counted from since. A server that keeps changing
// gets three times as long. One that announces nothing is not waited for.
func (s *Session) Listen(ctx context.Context, since time.Time, list func()) {
	if !s.announces() && !s.Changed() {
		return
	}
	quiet := s.config.Limits.Listen
	ctx, cancel := context.WithTimeout(ctx, 3*quiet)
	defer cancel()
	for range mostRelistings {
		select {
		case <-s.changed:
			list()
			since = time.Now()
		case <-time.After(time.Until(since.Add(quiet))):
			return
		case <-ctx.Done():
			return
		case <-s.life.Done():
			return
		}
	}
	// Announcing many changes early on must not be a way to end the wait.
	select {
	case <-time.After(quiet):
	case <-ctx.Done():
	case <-s.life.Done():
	}
}
