// Package recorder is an MCP client that keeps replies as they were sent.
//
// mcp-go's transports carry the messages, but they decode without regard to
// case, skip what they cannot parse and bound little. So everything that a
// server sends passes through [Session.admit] first, which keeps the reply and
// hands the transport only a receipt for it.
package recorder

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net/http"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Limits bounds one session.
type Limits struct {
	MessageBytes, ConversationBytes int64
	Pages, Items, Depth, Values     int
	// Listen is how long [Session.Listen] waits for a change.
	Listen time.Duration
}

// Config describes a session.
type Config struct {
	Client Client
	Limits Limits
	// Handshake is how the session opens.
	Handshake Handshake
	// Root is the folder that a capable client offers, if any.
	Root string
}

// ErrClosed is wrapped by the error for a server that ended the conversation.
var ErrClosed = errors.New("the server closed the connection")

// Session is one conversation with a server.
type Session struct {
	config Config
	// life ends, with the reason as its cause, when the session can go no further.
	life context.Context
	end  context.CancelCauseFunc
	// grace is how long discovery may go unanswered before initialize follows it.
	grace time.Duration
	// fallBack switches to HTTP+SSE. It is nil on stdio.
	fallBack func(context.Context) error

	version string
	opening []byte
	// changed holds the news that a list has changed since List began.
	changed chan struct{}
	// read counts the bytes of the whole session, and values those of one listing.
	read, values atomic.Int64
	// contentBytes counts those of prompts and resources, and confirmations the requests for the user's consent.
	contentBytes, confirmations atomic.Int64
	// twoResults is set once a reply has held two different results.
	twoResults atomic.Bool
	// stream opens an endpoint's own event stream. It is nil on stdio.
	stream func() error
	// listenErr is why the server's announcements could not be listened to.
	listenErr atomic.Pointer[error]

	mu       sync.Mutex
	wire     transport.Interface
	lastID   int64
	pending  map[int64]*frame // nil until the reply comes
	requests int
	quirks   []observation.Quirk
	noise    []byte
}

func newSession(ctx context.Context, c Config, grace time.Duration) *Session {
	s := &Session{config: c, grace: grace, changed: make(chan struct{}, 1), pending: map[int64]*frame{}}
	s.life, s.end = context.WithCancelCause(ctx)
	return s
}

func quiet() *slog.Logger { return slog.New(slog.DiscardHandler) }

func (s *Session) transport() transport.Interface {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.wire
}

// Close ends the session, which frees a write that the server is not reading.
func (s *Session) Close() {
	_ = s.transport().Close() // nothing depends on a polite goodbye
	s.end(ErrClosed)
}

// Quirks returns the departures from the protocol so far, one of each kind.
func (s *Session) Quirks() []observation.Quirk {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Clone(s.quirks)
}

// Noise returns the first lines of output that were not protocol.
func (s *Session) Noise() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return string(s.noise)
}

func (s *Session) quirk(kind, detail string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.ContainsFunc(s.quirks, func(q observation.Quirk) bool { return q.Kind == kind }) {
		s.quirks = append(s.quirks, observation.Quirk{Kind: kind, Detail: detail[:min(len(detail), 16<<10)]})
	}
}

// rpcError is a JSON-RPC error reply.
type rpcError struct{ body observation.Value }

func (e *rpcError) code() string { return e.body.Get("code").Text }

func (e *rpcError) Error() string {
	if message := e.body.Get("message").Str(); message != "" {
		return fmt.Sprintf("error %s: %s", e.code(), message)
	}
	return "error " + e.body.String()
}

// params is a request's parameters, each already encoded.
type params map[string]json.RawMessage

func encode(v any) json.RawMessage {
	data, _ := json.Marshal(v) // only plain strings, structs and valid JSON come here
	return data
}

// request sends a request in the revision that was agreed.
func (s *Session) request(ctx context.Context, method string, p params) ([]byte, error) {
	return s.exchange(ctx, s.version == stateless, method, p)
}

func (s *Session) exchange(ctx context.Context, modern bool, method string, p params) ([]byte, error) {
	s.mu.Lock()
	s.lastID++
	id := s.lastID
	s.pending[id] = nil
	s.mu.Unlock()

	body := params{}
	maps.Copy(body, p)
	request := transport.JSONRPCRequest{JSONRPC: "2.0", ID: mcp.NewRequestId(id), Method: method, Params: body}
	if modern {
		const prefix = "io.modelcontextprotocol/"
		body["_meta"] = encode(params{
			prefix + "protocolVersion":    encode(stateless),
			prefix + "clientInfo":         encode(s.config.Client),
			prefix + "clientCapabilities": s.config.Client.capabilities(),
		})
		request.Header = http.Header{"Mcp-Protocol-Version": {stateless}, "Mcp-Method": {method}}
		var name string
		if json.Unmarshal(p["name"], &name) == nil || json.Unmarshal(p["uri"], &name) == nil {
			encoded, _ := mcp.EncodeHeaderValue(name) // any string can be
			request.Header.Set(mcp.HeaderName, encoded)
		}
	}
	err := s.send(context.WithValue(ctx, requestID{}, id), func(ctx context.Context) error {
		_, err := s.transport().SendRequest(ctx, request)
		return err
	})

	s.mu.Lock()
	reply := s.pending[id]
	delete(s.pending, id)
	s.mu.Unlock()
	switch {
	case reply != nil && reply.result != nil:
		return reply.result, nil
	case reply != nil:
		return nil, reply.failure()
	case err == nil:
		return nil, errors.New("the reply was to another request")
	}
	return nil, err
}

func (s *Session) notify(ctx context.Context, method string) error {
	return s.send(ctx, func(ctx context.Context) error {
		return s.transport().SendNotification(
			ctx,
			mcp.JSONRPCNotification{JSONRPC: "2.0", Notification: mcp.Notification{Method: method}},
		)
	})
}

// send runs a transport's call apart, because its writes ignore the context.
func (s *Session) send(ctx context.Context, call func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	done := make(chan error, 1)
	go func() { done <- call(ctx) }()
	var err error
	select {
	case err = <-done:
	case <-ctx.Done():
	case <-s.life.Done():
	}
	switch {
	case s.life.Err() != nil:
		return context.Cause(s.life)
	case ctx.Err() != nil:
		return ctx.Err()
	case err != nil && s.fallBack == nil:
		return fmt.Errorf("%w: %w", ErrClosed, err)
	}
	return plain(err)
}

// answer replies to a server's own request.
func (s *Session) answer(_ context.Context, r transport.JSONRPCRequest) (*transport.JSONRPCResponse, error) {
	type root struct {
		URI string `json:"uri"`
	}
	result := func(body json.RawMessage) (*transport.JSONRPCResponse, error) {
		return transport.NewJSONRPCResultResponse(r.ID, body), nil
	}
	switch capable := s.config.Client.Capable; {
	case r.Method == "ping":
		return result(encode(params{}))
	case capable && r.Method == "roots/list":
		roots := []root{}
		if s.config.Root != "" {
			roots = append(roots, root{"file://" + s.config.Root})
		}
		return result(encode(params{"roots": encode(roots)}))
	case s.config.Client.elicits() && r.Method == elicitation:
		return result(encode(params{"action": encode("decline")}))
	case !capable:
		s.quirk("server_request", r.Method)
	}
	return transport.NewJSONRPCErrorResponse(r.ID, mcp.METHOD_NOT_FOUND, "Method not found", nil), nil
}

// explain turns what went wrong with a step into the server's failure. It
// leaves alone the errors that only the caller can account for: a closed pipe,
// a restart, cancellation, and those of HTTP and the network.
func (s *Session) explain(step string, err error) error {
	_, isStatus := errors.AsType[*StatusError](err)
	_, isNetwork := errors.AsType[*NetworkError](err)
	switch {
	case fault.From(err) != nil:
		return err
	case errors.Is(err, context.DeadlineExceeded):
		return fault.New(
			observation.Timeout,
			"the server did not answer "+step+" in time",
			"If it is only slow, allow longer with --timeout.",
		)
	case isStatus, isNetwork, errors.Is(err, ErrClosed), errors.Is(err, ErrRestart), errors.Is(err, context.Canceled):
		return fmt.Errorf("%s: %w", step, err)
	}
	return fault.New(
		observation.ProtocolError,
		fmt.Sprintf("%s failed: %v", step, err),
		"Check that this is an MCP server, and that it has the settings that it needs.",
	)
}
