package guard

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/mark3labs/mcp-go/mcp"
)

// remote carries a session's messages over Streamable HTTP, or else HTTP+SSE.
// mcp-go's transports would decode each message and encode it again.
type remote struct {
	proxy   *proxy
	client  *http.Client
	address string
	headers http.Header
	life    context.Context
	end     context.CancelCauseFunc
	// calls counts the requests whose replies are awaited.
	calls sync.WaitGroup

	// renewal is held while a new session is opened.
	renewal sync.RWMutex

	mu               sync.Mutex
	session, version string
	// sessionNumber counts the renewals. opening holds the parameters of the client's initialize, once it has succeeded.
	sessionNumber int
	opening       jsontext.Value
	// stopListening closes the session's own event stream, if it has one.
	stopListening context.CancelFunc
	// legacy is where messages go once the server has turned out to speak HTTP+SSE.
	legacy string
	open   map[string]*exchange
}

// exchange is one request and the wait for its reply.
type exchange struct {
	message
	ctx context.Context
	// finish ends the wait.
	finish context.CancelFunc
	// sessionNumber is that of the session by whose lists it was admitted.
	sessionNumber int
	resent        bool
}

var (
	errInputEnded   = errors.New("the client's input has ended")
	errSessionEnded = errors.New("the server has ended the session")
)

// runRemote relays until the client's input ends, or ctx does.
func (p *proxy) runRemote(ctx context.Context, r *remote, input io.Reader) (Exit, error) {
	r.proxy, r.open, p.toServer = p, map[string]*exchange{}, r.send
	r.life, r.end = context.WithCancelCause(ctx)
	inputEnded := make(chan struct{})
	go func() {
		err := p.readClient(input)
		close(inputEnded)
		defer time.AfterFunc(listLimit, func() { r.end(errInputEnded) }).Stop()
		r.calls.Wait()
		p.replying.Wait()
		r.end(errors.Join(err, errInputEnded))
	}()
	select {
	case <-r.life.Done():
	case <-p.stopped:
		r.end(nil)
	}
	close(p.ended)
	r.leave()
	p.replying.Wait()
	if p.isStopped() {
		// The guard stays, so that each further call is told the reason.
		select {
		case <-inputEnded:
		case <-ctx.Done():
		}
		return Exit{Status: notAllowed}, nil
	}
	cause := context.Cause(r.life)
	if ctx.Err() == nil && (!errors.Is(cause, errInputEnded) || errors.Is(cause, errTooLong)) {
		return Exit{}, cause
	}
	return Exit{}, nil
}

// leave tells the server that the session is over.
func (r *remote) leave() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	if request := r.request(ctx, http.MethodDelete, nil); request.Header.Get(mcp.HeaderSessionID) != "" {
		if response, err := r.client.Do(request); err == nil {
			response.Body.Close()
		}
	}
}

func (r *remote) request(ctx context.Context, method string, body []byte) *http.Request {
	r.mu.Lock()
	defer r.mu.Unlock()
	address := r.address
	if method == http.MethodPost && r.legacy != "" {
		address = r.legacy
	}
	request, _ := http.NewRequestWithContext(ctx, method, address, bytes.NewReader(body)) // both were parsed before
	request.Header = r.headers.Clone()
	request.Header.Set("Accept", eventStream)
	if method == http.MethodPost {
		request.Header.Set("Accept", "application/json, "+eventStream)
		request.Header.Set("Content-Type", "application/json")
	}
	for name, value := range map[string]string{mcp.HeaderSessionID: r.session, mcp.HeaderProtocolVersion: r.version} {
		if value != "" {
			request.Header.Set(name, value)
		}
	}
	return request
}

// send returns once a line is on its way, so that no later one overtakes it.
func (r *remote) send(line []byte) {
	parts, _ := split(line)
	for _, part := range parts {
		m, _ := parse(part) // only an audit lets a doubtful one come this far
		if m.method == "notifications/cancelled" && r.cancel(m) {
			continue
		}
		x := &exchange{message: m, sessionNumber: r.currentSession()}
		x.ctx, x.finish = context.WithCancel(r.life)
		if m.isRequest() {
			r.begin(x)
		}
		sent := make(chan struct{})
		go r.post(x, sync.OnceFunc(func() { close(sent) }))
		<-sent
	}
}

func (r *remote) begin(x *exchange) {
	key := x.key()
	// A subscription lasts until it is cancelled, and the guard's own requests serve one of the client's.
	awaited := x.method != "subscriptions/listen" && !r.proxy.isOwn(key)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.open[key] = x
	if awaited {
		r.calls.Add(1)
	}
	context.AfterFunc(x.ctx, func() {
		r.mu.Lock()
		defer r.mu.Unlock()
		if r.open[key] == x {
			delete(r.open, key)
		}
		if awaited {
			r.calls.Done()
		}
	})
}

// cancel stops waiting for a request. It is true if that is all it takes: with
// no session, closing the stream is how a request is cancelled.
func (r *remote) cancel(m message) bool {
	params, _ := members(m.params, "requestId") // without one, nothing is found
	r.mu.Lock()
	x := r.open[keyOf(params[0])]
	r.mu.Unlock()
	if x == nil {
		return false
	}
	x.finish()
	r.proxy.take(x.key())
	return statelessVersion(x.params) != ""
}

// post sends a message and relays what comes back. It calls sent when the next
// message may follow.
func (r *remote) post(x *exchange, sent func()) {
	defer sent()
	if !x.isHandshake() && !r.awaitSession(x) {
		x.finish()
		return
	}
	// A stream that is read to its end leaves its connection for the next request.
	ctx, abandon := context.WithCancel(r.life)
	defer abandon()
	stateless := statelessVersion(x.params)
	context.AfterFunc(x.ctx, func() { time.AfterFunc(100*time.Millisecond, abandon) })
	if x.isRequest() && x.method != "initialize" {
		ctx = httptrace.WithClientTrace(ctx, &httptrace.ClientTrace{
			WroteRequest: func(httptrace.WroteRequestInfo) { sent() },
		})
	} else if !x.isRequest() {
		defer x.finish()
		defer time.AfterFunc(listLimit, abandon).Stop()
	}
	request := r.request(ctx, http.MethodPost, x.raw)
	if stateless != "" {
		r.describe(request.Header, x.message, stateless)
	}
	if x.method == "initialize" {
		request.Header.Del(mcp.HeaderSessionID)
	}
	response, err := r.client.Do(request)
	if err != nil {
		r.fail(x, "the server could not be reached: "+cause(err))
		return
	}
	defer response.Body.Close()
	status := response.StatusCode
	r.mu.Lock()
	if x.method == "initialize" && status/100 == 2 {
		r.session = response.Header.Get(mcp.HeaderSessionID)
	}
	legacy, opened := r.legacy != "", r.opening != nil
	r.mu.Unlock()
	mayBeLegacy := x.method == "initialize" && !legacy && !opened && (status == 400 || status == 404 || status == 405)
	forgotten := status == http.StatusNotFound && request.Header.Get(mcp.HeaderSessionID) != "" && stateless == ""
	switch {
	case mayBeLegacy && r.fallBack():
		r.post(x, sent)
	case forgotten && !x.isHandshake():
		r.resend(x, sent)
	case status/100 != 2:
		r.refused(x, response)
	case x.method == "notifications/initialized" && !legacy:
		r.listen()
	case !x.isRequest() || legacy:
	default:
		sent()
		r.relay(ctx, x, response)
	}
}

// describe sets the headers in which a request with no session repeats its body.
func (r *remote) describe(h http.Header, m message, version string) {
	h.Set(mcp.HeaderProtocolVersion, version)
	for name, value := range mcp.StandardHeaders(version, mcp.MCPMethod(m.method), json.RawMessage(m.params)) {
		h.Set(name, value)
	}
	// A load balancer sends the requests about a task to the instance that has it.
	if m.method == "tasks/get" || m.method == "tasks/update" || m.method == "tasks/cancel" {
		params, _ := members(m.params, "taskId") // the server refuses a request without one
		if id, ok := mcp.EncodeHeaderValue(textOf(params[0])); ok && id != "" {
			h.Set(mcp.HeaderName, id)
		}
	}
	call, _ := useOf(m) // it has been read before
	var tool mcp.Tool
	if m.method == "tools/call" && json.Unmarshal([]byte(r.proxy.mirrored(call.name)), &tool) == nil {
		for name, value := range mcp.GenerateParamHeaders(&tool, json.RawMessage(m.params)) {
			h.Set(name, value)
		}
	}
}

// relay passes on the answer to a request, which is one message or a stream.
func (r *remote) relay(ctx context.Context, x *exchange, response *http.Response) {
	var err error
	if body := bufio.NewReader(response.Body); beginsAsJSON(body) {
		err = r.receiveOne(body)
	} else {
		err = r.follow(ctx, body, x.ctx.Done())
	}
	if err != nil {
		r.fail(x, "the server's answer broke off: "+cause(err))
	} else {
		r.fail(x, "the server's answer held no reply")
	}
}

// beginsAsJSON tells a message from an event stream as a probe does: by its first
// character, whatever its content type. It takes off any blanks before that.
func beginsAsJSON(body *bufio.Reader) bool {
	for {
		first, _, err := body.ReadRune()
		if err != nil || !strings.ContainsRune(" \t\r\n\ufeff", first) {
			_ = body.UnreadRune() // there may be none
			return first == '{' || first == '['
		}
	}
}

// receiveOne takes a body's message once it is whole, however the body then ends.
func (r *remote) receiveOne(body io.Reader) error {
	bounded := &io.LimitedReader{R: body, N: mostMessage}
	lenient := []jsontext.Options{jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)}
	value, err := jsontext.NewDecoder(bounded, lenient...).ReadValue()
	switch _, malformed := errors.AsType[*jsontext.SyntacticError](err); {
	case err == nil:
		r.receive(value)
		_, _ = io.CopyN(io.Discard, body, 1<<10) // its end frees the connection
		return nil
	case bounded.N == 0:
		return errTooLong
	case malformed:
		return errNotJSON // the parser's own words would quote it
	}
	return err
}

// refused passes on the JSON-RPC error in a refusal, from which a client learns
// which revision to speak. Its id is often missing.
func (r *remote) refused(x *exchange, response *http.Response) {
	body, _ := io.ReadAll(io.LimitReader(response.Body, 64<<10)) // the status is enough
	parts, err := members(body, "error")
	if code, _ := members(parts[0], "code"); err == nil && code[0].Kind() == '0' && x.isRequest() {
		r.receive(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"error":%s}`, x.id, parts[0]))
	}
	why := fmt.Sprintf("the server answered HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode))
	if response.StatusCode == http.StatusUnauthorized {
		why += "; the guard does not sign in, so give it a credential with --header"
	}
	r.fail(x, why)
}

// fail answers a request that is still open with an error.
func (r *remote) fail(x *exchange, why string) {
	if x.ctx.Err() != nil {
		return
	}
	if r.proxy.once("fault", why) {
		r.proxy.say(why)
	}
	if x.isRequest() {
		r.receive(errorReply(x.id, codeInternal, "mcpsonde guard: "+why))
	}
}

// receive takes one message from the server, which may be laid out over lines.
func (r *remote) receive(body []byte) {
	body = bytes.TrimSpace(body)
	if len(body) == 0 {
		return
	}
	if bytes.ContainsAny(body, "\r\n") {
		var line bytes.Buffer
		if json.Compact(&line, body) != nil {
			r.proxy.tell("dropped", "drop", "a line from the server: "+errNotJSON.Error())
			return
		}
		body = line.Bytes()
	}
	parts, _ := split(body)
	for _, part := range parts {
		m, _ := parse(part) // the proxy judges it
		r.mu.Lock()
		x := r.open[m.key()]
		answers := x != nil && m.method == ""
		if answers && x.method == "initialize" && m.result != nil {
			agreed, _ := members(m.result, "protocolVersion") // the client refuses a reply without one
			r.version, r.opening = textOf(agreed[0]), x.params
		}
		r.mu.Unlock()
		r.proxy.fromServer(part)
		if answers {
			x.finish()
		}
	}
}

func isStream(response *http.Response) bool {
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	return response.StatusCode == http.StatusOK && media == eventStream
}

// cause leaves out the URL that net/http puts in an error, which may hold a secret.
func cause(err error) string {
	if wrapped, ok := errors.AsType[*url.Error](err); ok {
		err = wrapped.Err
	}
	return err.Error()
}
