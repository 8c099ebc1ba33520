// Package guard stands between an MCP client and one server. It starts the server
// only if it is allowed, and keeps from the client whatever the server lists that
// policies.Screen objects to. It is no sandbox.
//
// Start at [Guard.Run]. A message that is not changed is passed on as the bytes
// that came.
package guard

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/policies"
)

// proxy relays the messages of one session.
type proxy struct {
	// evidence is nil when there is nothing to compare with, which only an audit allows.
	evidence func() policies.Screen
	audit    bool
	mask     func(document []byte) []byte
	say      func(text string)
	report   func([]policies.Objection)
	// started is called once the server runs.
	started func()

	client   lineWriter
	toServer func(line []byte)
	// ended is closed once the server can answer no more.
	ended chan struct{}
	// stopped is closed when a decision ends the session.
	stopped chan struct{}
	decided decisions
	// declaresSkills is set once the session's opening has offered skills.
	declaresSkills atomic.Bool
	// replying counts the pages that wait for the rest of their list.
	replying sync.WaitGroup

	// mu guards waiting, the lists, announces and said.
	mu sync.Mutex
	// waiting holds the requests that the server has not answered, by their keys.
	waiting map[string]waiter
	lists   [len(kinds)]list
	// announces holds the families of lists that the client has read in a session.
	announces map[string]bool
	// said holds what has come up, by its topic.
	said map[string]map[string]bool

	// While the guard asks for a list, held has the line that needs it and those that wait behind.
	order   sync.Mutex
	held    [][]byte
	drained sync.WaitGroup
}

// waiter is a request on its way.
type waiter struct {
	id     jsontext.Value
	method string
	// pass says which reading of a list the request belongs to.
	pass pass
	// laterPage and meta are those of a request for a list.
	laterPage bool
	meta      jsontext.Value
	// own receives the reply to a request that the guard made.
	own chan message
}

// lineWriter writes whole lines, from any goroutine.
type lineWriter struct {
	mu sync.Mutex
	to io.Writer
}

// write ignores a reader that has gone: the end of its output ends the session.
func (w *lineWriter) write(line []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	// The line may be part of a larger buffer, and a long one is not worth copying.
	if len(line) < 32<<10 {
		_, _ = w.to.Write(append(line[:len(line):len(line)], '\n'))
		return
	}
	_, _ = w.to.Write(line)
	_, _ = io.WriteString(w.to, "\n")
}

// once reports whether a thing comes up for the first time. Past a limit for its topic it is always false, so that a
// server can fill neither the log nor the memory, and cannot hide a tool behind a flood of something else.
func (p *proxy) once(topic, thing string) bool {
	const most = 200
	p.mu.Lock()
	fresh := len(p.said[topic]) < most && !p.said[topic][thing]
	if fresh {
		if p.said[topic] == nil {
			p.said[topic] = map[string]bool{}
		}
		p.said[topic][thing] = true
	}
	last := fresh && len(p.said[topic]) == most
	p.mu.Unlock()
	if last {
		p.say(fmt.Sprintf("after %d, no further %s is named or reported", most, topic))
	}
	return fresh
}

// tell says once what was done, or in an audit what would have been.
func (p *proxy) tell(done, would, what string) {
	if text := p.deed(done, would) + " " + what; p.once("fault", text) {
		p.say(text)
	}
}

func (p *proxy) deed(done, would string) string {
	if p.audit {
		return "would " + would
	}
	return done
}

// readClient relays until the client's input ends, and all of it has been sent on.
func (p *proxy) readClient(input io.Reader) error {
	defer p.drained.Wait()
	return eachMessage(input, func(line []byte) {
		if !p.queue(line) && !p.fromClient(line, false) {
			p.hold(line)
		}
	})
}

// queue puts a line behind those that are held, if any are and it must wait for them.
func (p *proxy) queue(line []byte) bool {
	p.order.Lock()
	defer p.order.Unlock()
	if len(p.held) == 0 {
		return false
	}
	if m, err := parse(line); err == nil && p.goesAhead(m) {
		return false
	}
	p.held = append(p.held, line)
	return true
}

// goesAhead holds for a ping, and for what concerns a request that is already under
// way. The server may need that before it can list.
func (p *proxy) goesAhead(m message) bool {
	if m.method != "notifications/cancelled" {
		return m.method == "" || m.method == "ping" || m.method == "notifications/progress"
	}
	params, _ := members(m.params, "requestId") // without one, it cancels nothing
	return !slices.ContainsFunc(p.held, func(line []byte) bool {
		parts, _ := split(line)
		return slices.ContainsFunc(parts, func(part []byte) bool {
			request, _ := parse(part) // the id is all that is needed
			return request.isRequest() && request.key() == keyOf(params[0])
		})
	})
}

// hold has another goroutine deal with a line and those after it, in their order.
func (p *proxy) hold(line []byte) {
	p.order.Lock()
	defer p.order.Unlock()
	p.held = [][]byte{line}
	p.drained.Go(func() {
		for next := line; next != nil; next = p.nextHeld() {
			p.fromClient(next, true)
		}
	})
}

func (p *proxy) nextHeld() (line []byte) {
	p.order.Lock()
	defer p.order.Unlock()
	p.held = p.held[1:]
	if len(p.held) > 0 {
		line = p.held[0]
	}
	return line
}

// fromClient sends a line on, less what is refused. If that means asking for a
// list and it may not wait, it does nothing and returns false.
func (p *proxy) fromClient(line []byte, mayWait bool) bool {
	parts, batch := split(line)
	if batch && !mayWait {
		return false
	}
	var kept [][]byte
	for _, part := range parts {
		m, err := parse(part)
		var call use
		if err == nil {
			call, err = useOf(m)
		}
		if err == nil && !mayWait && p.mustList(call) {
			return false
		}
		if p.admit(m, call, err) {
			kept = append(kept, part)
		}
	}
	if len(kept) < len(parts) {
		line = join(kept, batch)
	}
	if line != nil {
		p.toServer(line)
	}
	return true
}

// admit reports whether a message of the client's goes on, and answers one that does not.
func (p *proxy) admit(m message, call use, unreadable error) bool {
	if unreadable == nil && m.isRequest() && !p.expect(m) {
		unreadable = errors.New("its id is that of a request which is still open")
	} else if unreadable == nil {
		return p.permits(m, call)
	}
	p.tell("refused", "refuse", "a message from the client: "+unreadable.Error())
	if p.audit {
		return true
	}
	refusal := errorReply(m.id, codeInvalidRequest, "mcpsonde guard refused the message: "+unreadable.Error())
	if m.method == "" && m.id != nil {
		p.toServer(refusal) // it was the reply to a request of the server's
	} else {
		p.client.write(refusal)
	}
	return false
}

// permits reports whether a message may reach the server, and answers an open request that may not.
func (p *proxy) permits(m message, call use) bool {
	refusal := p.stopRefusal(m.id)
	if refusal == nil {
		refusal = p.refusalOf(m, call)
	}
	if refusal == nil {
		return true
	}
	if m.isRequest() {
		// A stop in the meantime has answered it.
		if _, open := p.take(m.key()); open {
			p.client.write(refusal)
		}
	}
	return false
}

// expect notes a request. It is false if its id is taken.
func (p *proxy) expect(m message) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	key := m.key()
	if _, taken := p.waiting[key]; taken {
		return false
	}
	w := waiter{id: m.id.Clone(), method: m.method}
	if kind, isList := kindListedBy(m.method); isList {
		// With no session, a client hears of changes only on a subscription of its own.
		if statelessVersion(m.params) == "" {
			family, _, _ := strings.Cut(m.method, "/")
			p.announces[family] = true
		}
		params, _ := members(m.params, "cursor", "_meta") // without parameters it is the first page
		w.laterPage, w.meta = params[0].Kind() == '"', params[1]
		w.pass = p.lists[kind].join(!w.laterPage)
	}
	p.waiting[key] = w
	return true
}

func (p *proxy) take(key string) (waiter, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	w, found := p.waiting[key]
	delete(p.waiting, key)
	return w, found
}

// fromServer passes a line on to the client, less what is withheld.
func (p *proxy) fromServer(line []byte) {
	if p.isStopped() {
		return
	}
	parts, batch := split(line)
	var kept [][]byte
	for _, part := range parts {
		if out := p.screened(part, batch); out != nil {
			kept = append(kept, out)
		}
	}
	if !p.audit {
		line = join(kept, batch)
	}
	if line != nil {
		p.client.write(line)
	}
}

// screened returns what the client gets for one of the server's messages now, or nil.
func (p *proxy) screened(raw []byte, inBatch bool) []byte {
	m, err := parse(raw)
	mayBeReply := m.method == "" && m.id != nil && m.id.Kind() != 'n'
	if !mayBeReply || errors.Is(err, errShape) && m.isNoise() {
		return p.unasked(m, err)
	}
	w, expected := p.take(m.key())
	if !expected {
		// Some clients take "1" for 1, and would read a list that was never judged.
		p.tell("dropped", "drop", "a reply from the server to no open request")
		return nil
	}
	mayWait := err == nil && m.result != nil && w.own == nil && !inBatch
	if mayWait && p.needsWholeList(m, w) {
		// This goroutine must go on reading, for the other pages to arrive.
		p.replying.Go(func() {
			k, _ := kindListedBy(w.method)
			p.judgeWholeList(k, w)
			p.client.write(p.replyFor(m, w, nil))
		})
		return nil
	}
	return p.replyFor(m, w, err)
}

// replyFor returns the client's version of a reply, or hands the reply to the guard's own request.
// err is set if it could not be read.
func (p *proxy) replyFor(m message, w waiter, err error) []byte {
	raw := m.raw
	if err == nil && m.result != nil && p.evidence != nil {
		raw, err = p.judged(m, w)
	}
	if err != nil {
		p.tell("refused", "refuse", "a reply from the server: "+err.Error())
		raw = errorReply(m.id, codeInternal, "mcpsonde guard refused the server's reply: "+err.Error())
		m, _ = parse(raw)
	}
	if w.own != nil {
		w.own <- m
		return nil
	}
	return raw
}

// unasked deals with a request or a notification, or an error about no request.
func (p *proxy) unasked(m message, err error) []byte {
	if err == nil && m.method == "" && m.result != nil {
		err = errShape
	}
	if err != nil {
		p.tell("dropped", "drop", "a line from the server: "+err.Error())
		if m.isRequest() && !p.audit {
			// Writing may block until the server has been read from.
			go p.toServer(errorReply(m.id, codeInvalidRequest, "mcpsonde guard refused the message: "+err.Error()))
		}
		return nil
	}
	if family, found := strings.CutSuffix(m.method, "/list_changed"); found {
		p.outdate(strings.TrimPrefix(family, "notifications/"))
	}
	return m.raw
}
