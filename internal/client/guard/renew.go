package guard

import (
	"errors"
	"fmt"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// A remote may forget a session at any time, and then answers 404. The specification has the client
// open a new one. A client on stdio knows of no sessions, so the guard does that for it.

var errOtherRevision = errors.New("the server has ended the session, and now speaks another revision of MCP")

// isHandshake holds for the messages that open a session, which do not wait for one.
func (m message) isHandshake() bool {
	return m.method == "initialize" || m.method == "notifications/initialized"
}

// renew opens a new session in place of the one with a number, unless that has been done already.
func (r *remote) renew(number int) error {
	r.renewal.Lock()
	defer r.renewal.Unlock()
	r.mu.Lock()
	current, opening, revision := r.sessionNumber, r.opening, r.version
	r.mu.Unlock()
	if current != number {
		return nil
	}
	// The new session may list anything.
	for _, family := range families {
		r.proxy.outdate(family)
	}
	params, _ := observation.ParseValue(opening, mostDepth) // the server refuses what is left of bad ones
	reply, err := r.proxy.ask("initialize", params, time.After(listLimit))
	if err == nil && reply.result == nil {
		err = errors.New("the request for one failed")
	}
	if err != nil {
		return fmt.Errorf("%w, and gave no new one: %w", errSessionEnded, err)
	}
	if agreed, _ := members(reply.result, "protocolVersion"); textOf(agreed[0]) != revision {
		r.end(errOtherRevision)
		return errOtherRevision
	}
	r.send([]byte(`{"jsonrpc":"2.0","method":"notifications/initialized"}`))
	r.mu.Lock()
	r.sessionNumber++
	r.mu.Unlock()
	r.proxy.tell("opened", "open", "a new session, because the server had ended the last")
	for _, family := range families {
		r.proxy.announce(family)
	}
	return nil
}

// resend sends a request again in a new session, once. Any other message was about the old one.
func (r *remote) resend(x *exchange, sent func()) {
	if x.resent {
		r.fail(x, errSessionEnded.Error())
		return
	}
	if err := r.renew(x.sessionNumber); err != nil {
		r.fail(x, err.Error())
		return
	}
	if x.isRequest() && x.ctx.Err() == nil {
		x.resent = true
		r.post(x, sent)
	}
}

// awaitSession waits while a new session is being opened. If there has been one since a request
// was admitted, it must be admitted again, by that session's lists. It is false if it is not.
func (r *remote) awaitSession(x *exchange) bool {
	r.renewal.RLock()
	number := r.currentSession()
	r.renewal.RUnlock()
	if number == x.sessionNumber {
		return true
	}
	x.sessionNumber = number
	call, _ := useOf(x.message) // it has been read before
	return r.proxy.permits(x.message, call)
}

func (r *remote) currentSession() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.sessionNumber
}
