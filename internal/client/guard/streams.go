package guard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"strconv"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/eventstream"
)

const eventStream = eventstream.MediaType

// stream is the place that a reader has reached in a server's events.
type stream struct{ eventstream.Parser }

func newStream() *stream {
	return &stream{eventstream.Parser{Limit: mostMessage, Lull: 20 * time.Millisecond}}
}

// read hands over each event until the body ends. A last one that was cut counts if its message is whole.
func (s *stream) read(body io.Reader, visit func(name string, data []byte)) error {
	err := s.Read(body, func(e eventstream.Event) bool {
		if !e.Cut || json.Valid(e.Data) {
			visit(e.Name, e.Data)
		}
		return true
	})
	if errors.Is(err, eventstream.ErrTooLong) {
		return errTooLong
	}
	return err
}

func (r *remote) event(name string, data []byte) {
	if name == "message" {
		r.receive(data)
	}
}

// pause waits as long as the server has asked, and longer after each failure in a row. It is
// false if done came first.
func (s *stream) pause(done <-chan struct{}, failures int, last error) bool {
	wait := max(cmp.Or(s.Retry, time.Second), 50*time.Millisecond)
	wait = max(wait, min(wait<<min(max(failures-1, 0), 10), 30*time.Second))
	if refusal, ok := errors.AsType[streamRefusal](last); ok {
		wait = max(wait, refusal.retryAfter)
	}
	return sleep(done, wait)
}

// streamRefusal is a server's answer other than an event stream.
type streamRefusal struct {
	status     int
	retryAfter time.Duration
}

func (e streamRefusal) Error() string {
	return fmt.Sprintf("the server gave no stream (HTTP %d)", e.status)
}

// refusedWith returns the status of a [streamRefusal], or 0.
func refusedWith(err error) int {
	refusal, _ := errors.AsType[streamRefusal](err)
	return refusal.status
}

// mayPass holds for a failure to open a stream that need not recur. A server answers 400 or 409
// while it has not noticed that the last stream is closed.
func mayPass(err error) bool {
	switch status := refusedWith(err); status {
	case 0, http.StatusBadRequest, http.StatusRequestTimeout, http.StatusConflict, http.StatusTooManyRequests:
		return true
	default:
		return status >= http.StatusInternalServerError
	}
}

// mostStreamFailures is how often in a row a stream may be refused before it counts as absent.
const mostStreamFailures = 5

// reopen asks for the events that follow the last one read.
func (r *remote) reopen(ctx context.Context, s *stream) (io.ReadCloser, error) {
	request := r.request(ctx, http.MethodGet, nil)
	if s.LastID != "" {
		request.Header.Set("Last-Event-ID", s.LastID)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	if isStream(response) {
		return response.Body, nil
	}
	response.Body.Close()
	seconds, _ := strconv.ParseUint(response.Header.Get("Retry-After"), 10, 8) // none, or at most 255
	return nil, streamRefusal{status: response.StatusCode, retryAfter: time.Duration(seconds) * time.Second}
}

// follow relays the stream that answers a request, and takes it up again for as
// long as the server breaks it off before the reply.
func (r *remote) follow(ctx context.Context, body io.Reader, answered <-chan struct{}) error {
	s, failures := newStream(), 0
	err := s.read(body, r.event)
	for s.LastID != "" && !errors.Is(err, errTooLong) && s.pause(answered, failures, err) {
		var next io.ReadCloser
		next, err = r.reopen(ctx, s)
		if err != nil {
			failures++
			if !mayPass(err) || failures == mostStreamFailures {
				return err
			}
			continue
		}
		failures, err = 0, s.read(next, r.event)
		next.Close()
	}
	return err
}

// listen keeps open the stream on which a server speaks unasked. It returns when
// that is open, or soon after, so that an early announcement is not missed.
func (r *remote) listen() {
	ctx, stop := context.WithCancel(r.life)
	r.mu.Lock()
	if r.stopListening != nil {
		r.stopListening()
	}
	r.stopListening = stop
	r.mu.Unlock()
	tried := make(chan struct{})
	go r.keepListening(ctx, sync.OnceFunc(func() { close(tried) }))
	sleep(tried, 200*time.Millisecond)
}

func (r *remote) keepListening(ctx context.Context, tried func()) {
	s, failures, hasStream := newStream(), 0, false
	for {
		session := r.currentSession()
		body, err := r.reopen(ctx, s)
		tried()
		status := refusedWith(err)
		switch {
		case err == nil:
			r.catchUp(hasStream, failures)
			hasStream, failures = true, 0
			_ = s.read(body, r.event) // it is opened again however it ends
			body.Close()
		case status == http.StatusMethodNotAllowed, !hasStream && !mayPass(err):
			return
		case !hasStream && status == http.StatusBadRequest && failures >= mostStreamFailures:
			return // this is how some servers say that they have none
		case status == http.StatusNotFound && r.hasSession() && r.renew(session) == nil:
			return // the new session has its own
		default:
			failures++
			if status == http.StatusBadRequest && failures > 1 {
				s.LastID = "" // the server may no longer know that event
			}
		}
		if !s.pause(ctx.Done(), failures, err) {
			return
		}
		// A change may have been announced meanwhile.
		for _, family := range families {
			r.proxy.outdate(family)
		}
	}
}

// catchUp makes up for the announcements that may have been lost while there was no stream.
func (r *remote) catchUp(reopened bool, failures int) {
	for _, family := range families {
		if reopened || failures > 0 {
			r.proxy.outdate(family)
		}
		if failures > 0 {
			r.proxy.announce(family)
		}
	}
}

func (r *remote) hasSession() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.session != ""
}

// fallBack opens an HTTP+SSE stream, whose first event says where messages go.
// It is false if the server speaks no such thing.
func (r *remote) fallBack() bool {
	ctx, abandon := context.WithCancel(r.life)
	defer time.AfterFunc(5*time.Second, abandon).Stop()
	s := newStream()
	body, err := r.reopen(ctx, s)
	if err != nil {
		abandon()
		return false
	}
	opened := make(chan struct{})
	go func() {
		defer abandon()
		defer body.Close()
		base, _ := url.Parse(r.address) // it has been reached
		known := false
		_ = s.read(body, func(name string, data []byte) {
			if known {
				r.event(name, data)
			} else if to, err := base.Parse(string(data)); name == "endpoint" && err == nil && sameOrigin(to, base) {
				r.mu.Lock()
				r.legacy, known = to.String(), true
				r.mu.Unlock()
				close(opened)
			}
		})
		if known {
			r.end(errSessionEnded)
		}
	}()
	select {
	case <-opened:
		return true
	case <-ctx.Done():
		return false
	}
}
