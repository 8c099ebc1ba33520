package guard

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"sync"
	"time"
)

const eventStream = "text/event-stream"

// NewClient returns an HTTP client that also trusts the authorities in caFile, if
// one is named. It follows no redirect to another origin, where a secret would go too.
func NewClient(caFile string) (*http.Client, error) {
	transport := http.DefaultTransport.(*http.Transport).Clone()
	if transport.MaxIdleConnsPerHost = 16; caFile != "" {
		certificates, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("ca_file: %w", err)
		}
		roots, _ := x509.SystemCertPool() // then the file is all there is
		if roots = cmp.Or(roots, x509.NewCertPool()); !roots.AppendCertsFromPEM(certificates) {
			return nil, fmt.Errorf("ca_file: %s holds no PEM certificate", caFile)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: roots}
	}
	return &http.Client{Transport: transport, CheckRedirect: redirect}, nil
}

// redirect follows as a probe does: within the origin or up to HTTPS, and with the
// method and body kept whatever the status, since a GET would mean something else.
func redirect(next *http.Request, past []*http.Request) (err error) {
	first, from, to := past[0], past[len(past)-1].URL, next.URL
	upgrade := from.Scheme == "http" && to.Scheme == "https" && from.Hostname() == to.Hostname() && to.Port() == ""
	if len(past) > 5 || !upgrade && !sameOrigin(from, to) {
		return http.ErrUseLastResponse
	}
	if next.Method = first.Method; next.Body == nil && first.ContentLength > 0 {
		next.Header.Set("Content-Type", first.Header.Get("Content-Type"))
		next.ContentLength, next.GetBody = first.ContentLength, first.GetBody
		next.Body, err = first.GetBody()
	}
	return err
}

func sameOrigin(a, b *url.URL) bool { return a.Scheme == b.Scheme && a.Host == b.Host }

// stream is the place that a reader has reached in a server's events.
type stream struct {
	lastID string
	retry  time.Duration
}

// read hands over each event until the body ends.
func (s *stream) read(body io.Reader, visit func(name string, data []byte)) error {
	var name string
	var data []byte
	err := eachLine(&eventEnds{from: &lineFeeds{from: body}}, func(line []byte) bool {
		field, value, _ := bytes.Cut(bytes.TrimPrefix(line, []byte("\ufeff")), []byte(":"))
		switch value = bytes.TrimPrefix(value, []byte(" ")); string(field) {
		case "event":
			name = string(value)
		case "data":
			data = append(append(data, value...), '\n')
		case "id":
			s.lastID = string(value)
		case "retry":
			if milliseconds, err := strconv.ParseUint(string(value), 10, 24); err == nil {
				s.retry = time.Duration(milliseconds) * time.Millisecond
			}
		}
		if len(line) == 0 {
			visit(cmp.Or(name, "message"), bytes.TrimSpace(data))
			name, data = "", nil
		}
		return len(data) <= mostMessage
	})
	if len(data) > mostMessage {
		return errTooLong
	}
	// A last event that was never ended counts if its message is whole.
	if json.Valid(data) {
		visit(cmp.Or(name, "message"), bytes.TrimSpace(data))
	}
	return err
}

// lineFeeds ends every line of an event stream with LF, where CR and CRLF may too.
type lineFeeds struct {
	from    io.Reader
	afterCR bool
}

func (l *lineFeeds) Read(into []byte) (int, error) {
	n, err := l.from.Read(into)
	kept := into[:0]
	for _, b := range into[:n] {
		if b == '\r' {
			kept = append(kept, '\n')
		} else if b != '\n' || !l.afterCR {
			kept = append(kept, b)
		}
		l.afterCR = b == '\r'
	}
	return len(kept), err
}

// eventEnds ends an event whose message is whole when the server pauses, since
// some servers leave it unended on a stream that they keep open.
type eventEnds struct {
	from io.Reader
	// event is what has come since the last blank line, and owed what is left of its end.
	event []byte
	owed  string
}

func (e *eventEnds) Read(into []byte) (int, error) {
	if e.owed != "" {
		n := copy(into, e.owed)
		e.owed = e.owed[n:]
		return n, nil
	}
	n, err := e.from.Read(into)
	// A longer event would be too costly to parse at every pause, and must be ended properly.
	const longest = 1 << 20
	from := max(len(e.event)-1, 0)
	e.event = append(e.event, into[:n]...)
	if end := bytes.LastIndex(e.event[from:], []byte("\n\n")); end >= 0 {
		e.event = append(e.event[:0], e.event[from+end+2:]...)
	} else if len(e.event) > longest {
		e.event = append(e.event[:longest], e.event[len(e.event)-1])
		return n, err
	}
	_, data, _ := bytes.Cut(e.event, []byte("data:"))
	if data = bytes.TrimSpace(data); bytes.HasSuffix(data, []byte("}")) && json.Valid(data) {
		e.event, e.owed = e.event[:0], "\n\n"
	}
	return n, err
}

func (r *remote) event(name string, data []byte) {
	if name == "message" {
		r.receive(data)
	}
}

// pause waits as long as the server has asked. It is false if done came first.
func (s *stream) pause(done <-chan struct{}) bool {
	select {
	case <-done:
		return false
	case <-time.After(max(cmp.Or(s.retry, time.Second), 50*time.Millisecond)):
		return true
	}
}

var errNoStream = errors.New("the server offers no stream")

// reopen asks for the events that follow the last one read.
func (r *remote) reopen(ctx context.Context, s *stream) (io.ReadCloser, error) {
	request := r.request(ctx, http.MethodGet, nil)
	if s.lastID != "" {
		request.Header.Set("Last-Event-ID", s.lastID)
	}
	response, err := r.client.Do(request)
	if err != nil {
		return nil, err
	}
	if !isStream(response) {
		if response.Body.Close(); response.StatusCode >= http.StatusInternalServerError {
			return nil, errors.New(response.Status)
		}
		return nil, errNoStream
	}
	return response.Body, nil
}

// follow relays the stream that answers a request, and takes it up again for as
// long as the server breaks it off before the reply.
func (r *remote) follow(ctx context.Context, body io.Reader, answered <-chan struct{}) error {
	var s stream
	err := s.read(body, r.event)
	for s.lastID != "" && !errors.Is(err, errTooLong) && s.pause(answered) {
		next, failure := r.reopen(ctx, &s)
		if failure != nil {
			return failure
		}
		err = s.read(next, r.event)
		next.Close()
	}
	return err
}

// listen keeps open the stream on which a server speaks unasked. It returns when
// that is open, or soon after, so that an early announcement is not missed.
func (r *remote) listen() {
	tried := make(chan struct{})
	go func() {
		var s stream
		for first := sync.OnceFunc(func() { close(tried) }); ; {
			body, err := r.reopen(r.life, &s)
			if first(); errors.Is(err, errNoStream) {
				return
			} else if err == nil {
				_ = s.read(body, r.event) // it is opened again however it ends
				body.Close()
			}
			if !s.pause(r.life.Done()) {
				return
			}
			// A change may have been announced meanwhile.
			for _, family := range []string{"tools", "prompts", "resources"} {
				r.proxy.outdate(family)
			}
		}
	}()
	select {
	case <-tried:
	case <-time.After(200 * time.Millisecond):
	}
}

// fallBack opens an HTTP+SSE stream, whose first event says where messages go.
// It is false if the server speaks no such thing.
func (r *remote) fallBack() bool {
	ctx, abandon := context.WithCancel(r.life)
	defer time.AfterFunc(5*time.Second, abandon).Stop()
	var s stream
	body, err := r.reopen(ctx, &s)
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
