package recorder

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"

	"github.com/mcpsonde/mcpsonde/prober/eventstream"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const eventStream = eventstream.MediaType

// StatusError is an HTTP answer other than a success.
type StatusError struct {
	Status int
	Header http.Header
	// reply is the JSON-RPC error in the body, if there was one.
	reply *rpcError
}

func (e *StatusError) Error() string {
	text := fmt.Sprintf("HTTP %d %s", e.Status, http.StatusText(e.Status))
	if e.reply != nil {
		text += " (" + e.reply.Error() + ")"
	}
	return text
}

// NetworkError is a request that got no HTTP answer.
type NetworkError struct{ Err error }

func (e *NetworkError) Error() string { return e.Err.Error() }
func (e *NetworkError) Unwrap() error { return e.Err }

// requestID is the context key for the id of the request being sent.
type requestID struct{}

// HTTP returns a session, not yet opened, with an endpoint. It speaks
// Streamable HTTP, or else HTTP+SSE. Redirects are for next to follow.
func HTTP(ctx context.Context, c Config, endpoint string, next http.RoundTripper) (*Session, error) {
	s := newSession(ctx, c, 3*time.Second)
	client := &http.Client{
		Transport: outbound.RoundTripper(func(r *http.Request) (*http.Response, error) { return s.roundTrip(next, r) }),
	}
	wire, err := transport.NewStreamableHTTP(
		endpoint,
		transport.WithHTTPBasicClient(client),
		transport.WithHTTPLogger(quiet()),
	)
	if err != nil {
		s.end(err)
		return nil, err
	}
	wire.SetRequestHandler(s.answer)
	s.wire = wire
	s.stream = func() error {
		get, err := http.NewRequestWithContext(s.life, http.MethodGet, endpoint, nil)
		if err != nil {
			return err
		}
		get.Header = http.Header{"Accept": {eventStream}, "Mcp-Protocol-Version": {s.version}}
		if id := wire.GetSessionId(); id != "" {
			get.Header.Set("Mcp-Session-Id", id)
		}
		response, err := client.Do(get)
		if err == nil {
			// What comes on it is noted on the way.
			_, _ = io.Copy(io.Discard, response.Body)
			response.Body.Close()
		}
		return err
	}
	s.fallBack = func(ctx context.Context) error {
		stream, err := transport.NewSSE(
			endpoint,
			transport.WithHTTPClient(client),
			transport.WithSSELogger(quiet()),
			transport.WithEndpointTimeout(5*time.Second),
		)
		if err != nil {
			return err
		}
		s.mu.Lock()
		s.wire = legacy{stream, client}
		s.mu.Unlock()
		_ = wire.Close() // it never had a session
		// The stream lasts as long as the context that starts it.
		return s.send(ctx, func(context.Context) error { return stream.Start(s.life) })
	}
	return s, wire.Start(s.life)
}

// legacy is the HTTP+SSE transport, which cannot itself answer a server's requests.
type legacy struct {
	*transport.SSE
	client *http.Client
}

func (l legacy) answer(s *Session, receipt string) {
	var request transport.JSONRPCRequest
	if json.Unmarshal([]byte(receipt), &request) != nil || request.Method == "" || l.GetEndpoint() == nil {
		return
	}
	reply, _ := s.answer(s.life, request)
	post, err := http.NewRequestWithContext(
		s.life,
		http.MethodPost,
		l.GetEndpoint().String(),
		bytes.NewReader(encode(reply)),
	)
	if err != nil {
		return
	}
	post.Header.Set("Content-Type", "application/json")
	if response, err := l.client.Do(post); err == nil {
		response.Body.Close()
	}
}

// Transport names the HTTP transport in use.
func (s *Session) Transport() string {
	if _, old := s.transport().(legacy); old {
		return observation.SSE
	}
	return observation.StreamableHTTP
}

// roundTrip stands between mcp-go and the network. It returns a bad status as
// an error, since mcp-go would lose the status or end the session over it, and
// turns every good answer into a stream of receipts.
func (s *Session) roundTrip(next http.RoundTripper, r *http.Request) (*http.Response, error) {
	if r.Method == http.MethodDelete {
		ctx, cancel := context.WithTimeout(s.life, time.Second)
		defer cancel()
		r = r.WithContext(ctx)
	}
	r = r.Clone(r.Context())
	// The first has the body left as it came. The second is not sent: it lets a
	// request be repeated if its connection turns out to have been closed.
	r.Header["Accept-Encoding"], r.Header["Idempotency-Key"] = []string{"gzip"}, nil
	response, err := next.RoundTrip(r)
	if err != nil {
		return nil, &NetworkError{err}
	}
	body := response.Body
	if response.StatusCode/100 != 2 {
		defer body.Close()
		refusal := &StatusError{Status: response.StatusCode, Header: response.Header}
		// A refusal whose body never ends must not hold up the next attempt.
		defer time.AfterFunc(time.Second, func() { body.Close() }).Stop()
		text, _ := io.ReadAll(io.LimitReader(unzipped(body), 64<<10))
		if f, ok := parseFrame(text); ok && f.err != nil {
			refusal.reply = f.failure()
		}
		return nil, refusal
	}
	asked, isRequest := r.Context().Value(requestID{}).(int64)
	media, _, _ := mime.ParseMediaType(response.Header.Get("Content-Type"))
	switch {
	case r.Method == http.MethodGet && !slices.Contains([]string{eventStream, "text/plain", ""}, media):
		body.Close()
		return nil, fmt.Errorf("the answer is %q, not an event stream", media)
	case r.Method != http.MethodGet && (!isRequest || s.Transport() == observation.SSE):
		body.Close()
		response.Body, response.StatusCode = http.NoBody, http.StatusAccepted
		return response, nil
	case r.Method == http.MethodGet:
		response.Body = s.relayed(r.Context(), body, func() io.Reader { return unzipped(body) }, 0)
	default:
		content := unzipped(body)
		stream := isStream(content, media == eventStream)
		if stream != (media == eventStream) {
			s.quirk(careless, fmt.Sprintf("the body is not of its type, %q", media))
		}
		if stream {
			response.Body = s.relayed(r.Context(), body, func() io.Reader { return content }, asked)
			break
		}
		done := make(chan struct{})
		defer close(done)
		defer body.Close()
		receipts, err := s.admitBody(s.frameBody(content, done), asked, media)
		if err != nil {
			return nil, err
		}
		response.Body = io.NopCloser(strings.NewReader(events(receipts)))
	}
	response.Header.Del("Content-Encoding")
	response.Header.Set("Content-Type", eventStream)
	response.ContentLength = -1
	return response, nil
}

// relayed returns the receipts for an event stream, which answers the request
// asked, or none for 0. content may wait for the stream to begin.
func (s *Session) relayed(ctx context.Context, body io.Closer, content func() io.Reader, asked int64) io.ReadCloser {
	receipts, w := io.Pipe()
	stop := context.AfterFunc(ctx, func() { w.Close() })
	go func() {
		defer stop()
		defer body.Close()
		defer w.Close()
		s.relay(content(), w, asked)
		if s.Transport() == observation.SSE && asked == 0 {
			s.end(ErrClosed)
		}
	}()
	return receipts
}

func (s *Session) admitBody(body io.Reader, asked int64, media string) ([]string, error) {
	most := s.config.Limits.MessageBytes
	message, err := io.ReadAll(io.LimitReader(meter{body, s}, most+1))
	if err != nil {
		return nil, &NetworkError{err}
	}
	if int64(len(message)) > most {
		s.tooLong()
		return nil, context.Cause(s.life)
	}
	receipts := s.admit(message, asked)
	if len(receipts) == 0 {
		return nil, &notProtocol{media}
	}
	return receipts, nil
}

type notProtocol struct{ media string }

func (e *notProtocol) Error() string {
	return fmt.Sprintf("the answer (of type %q) holds no JSON-RPC reply", e.media)
}

func events(receipts []string) string {
	var b strings.Builder
	for _, receipt := range receipts {
		b.WriteString("event: message\ndata: " + receipt + "\n\n")
	}
	return b.String()
}

// relay copies an event stream, with receipts in place of its messages.
func (s *Session) relay(stream io.Reader, w io.Writer, asked int64) {
	parser := eventstream.Parser{Limit: int(s.config.Limits.MessageBytes), Lull: lull}
	var toldResume string
	err := parser.Read(meter{stream, s}, func(e eventstream.Event) bool {
		if s.life.Err() != nil {
			return false
		}
		if e.Unended {
			s.quirk(careless, "the reply was not ended")
		}
		out := s.receiptsFor(e, asked)
		if resume := resumeEvent(&parser); resume != toldResume {
			out, toldResume = resume+out, resume
		}
		if out == "" {
			return true
		}
		_, err := io.WriteString(w, out)
		return err == nil
	})
	if errors.Is(err, eventstream.ErrTooLong) {
		s.tooLong()
	}
}

// resumeEvent tells mcp-go how to take up a stream that breaks off. It is "" if the server has not said.
func resumeEvent(parser *eventstream.Parser) string {
	const longestID = 4096
	var fields string
	if parser.LastID != "" && len(parser.LastID) < longestID {
		fields += "id: " + parser.LastID + "\n"
	}
	if parser.Retry > 0 {
		fields += fmt.Sprintf("retry: %d\n", parser.Retry.Milliseconds())
	}
	if fields == "" {
		return ""
	}
	return fields + "data:\n\n"
}

// receiptsFor returns what mcp-go gets in place of an event.
func (s *Session) receiptsFor(e eventstream.Event, asked int64) string {
	switch e.Name {
	case "endpoint":
		return "event: endpoint\ndata: " + strings.Join(strings.Fields(string(e.Data)), "") + "\n\n"
	case "message":
		receipts := s.admit(e.Data, asked)
		if old, ok := s.transport().(legacy); ok {
			for _, receipt := range receipts {
				go old.answer(s, receipt)
			}
		}
		return events(receipts)
	default:
		return ""
	}
}

// plain strips what mcp-go and net/http wrap round an error of ours: their
// text repeats the URL.
func plain(err error) error {
	if e, ok := errors.AsType[*StatusError](err); ok {
		return e
	}
	if e, ok := errors.AsType[*NetworkError](err); ok {
		return e
	}
	return outbound.Cause(err)
}
