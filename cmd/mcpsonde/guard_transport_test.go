package main

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// forgetful is a remote over Streamable HTTP that can forget its sessions and refuse its event stream.
type forgetful struct {
	url string

	mu sync.Mutex
	// pages holds the tools of each page, as JSON arrays.
	pages []string
	// session is the only one that it knows. It takes requests once the handshake has ended.
	session     int
	initialized bool
	// refusals are the statuses for the next requests for the event stream.
	refusals []int
	// stream takes the messages for the open event stream, and is closed to end it.
	stream chan string
	// noStream has it offer none.
	noStream bool
	calls    []string
}

// lockForgetful starts a remote with some pages of tools, and returns a guard's arguments for it.
func lockForgetful(t *testing.T, pages ...string) (*forgetful, []string) {
	f, lock := &forgetful{pages: pages}, filepath.Join(t.TempDir(), "mcpsonde.lock")
	listener := httptest.NewServer(f)
	t.Cleanup(listener.Close)
	f.url = listener.URL
	program.NewHost(t).Run(0, "lock", "--file", lock, f.url)
	f.change(f.endStream)
	return f, []string{"guard", "--lock", lock, f.url}
}

func (f *forgetful) change(edit func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	edit()
}

func (f *forgetful) endStream() {
	if f.stream != nil {
		close(f.stream)
	}
	f.stream = nil
}

func (f *forgetful) awaitStream(t *testing.T) {
	t.Helper()
	program.Eventually(t, "the event stream is open", func() (open bool) {
		f.change(func() { open = f.stream != nil })
		return open
	})
}

func (f *forgetful) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var events chan string
	f.change(func() { events = f.answer(w, r) })
	for events != nil {
		_ = http.NewResponseController(w).Flush()
		select {
		case message, open := <-events:
			if !open {
				return
			}
			_, _ = fmt.Fprintf(w, "data: %s\n\n", message)
		case <-r.Context().Done():
			return
		}
	}
}

// answer returns the messages to stream, if the request is for the event stream.
func (f *forgetful) answer(w http.ResponseWriter, r *http.Request) chan string {
	body, _ := io.ReadAll(r.Body)
	request, _ := observation.ParseValue(body, 100)
	method, params, id := request.Get("method").Str(), request.Get("params"), r.Header.Get("Mcp-Session-Id")
	reply := func(result string) {
		w.Header().Set("Content-Type", "application/json")
		_, _ = fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":%s}`, request.Get("id"), result)
	}
	switch {
	case strings.HasPrefix(method, "tasks/"):
		reply(fmt.Sprintf(`{"routedBy":%q}`, r.Header.Get("Mcp-Name")))
	case method == "initialize" && id == "":
		f.session, f.initialized = f.session+1, false
		w.Header().Set("Mcp-Session-Id", fmt.Sprint(f.session))
		reply(`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"f","version":"1"}}`)
	case id != "" && id != fmt.Sprint(f.session):
		w.WriteHeader(http.StatusNotFound)
	case method == "notifications/initialized":
		f.initialized = true
		w.WriteHeader(http.StatusAccepted)
	case id == "" || !f.initialized:
		w.WriteHeader(http.StatusBadRequest)
	case r.Method == http.MethodGet && len(f.refusals) > 0:
		w.WriteHeader(f.refusals[0])
		f.refusals = f.refusals[1:]
	case r.Method == http.MethodGet && !f.noStream:
		w.Header().Set("Content-Type", "text/event-stream")
		_, _ = io.WriteString(w, "retry: 50\n\n")
		f.stream = make(chan string, 1)
		return f.stream
	case method == "tools/list":
		page, _ := strconv.Atoi(params.Get("cursor").Str())
		next := ""
		if page+1 < len(f.pages) {
			next = fmt.Sprintf(`,"nextCursor":"%d"`, page+1)
		}
		reply(`{"tools":` + f.pages[page] + next + `}`)
	case method == "tools/call":
		f.calls = append(f.calls, params.Get("name").Str())
		reply(fmt.Sprintf(`{"content":[{"type":"text","text":"in session %d"}]}`, f.session))
	default:
		w.WriteHeader(http.StatusMethodNotAllowed)
	}
	return nil
}

func TestAForgottenSessionIsOpenedAgain(t *testing.T) {
	t.Parallel()
	f, guard := lockForgetful(t, remote.Honest)
	f.change(func() { f.noStream, f.session, f.calls = true, 0, nil })
	s := startSession(t, laptop(t, nil).Command(guard...))
	s.open()
	s.tools()
	f.change(func() { f.session = 10 })
	if got := s.call("get_forecast"); got != "in session 11" || !slices.Contains(s.heard, listChanged) {
		t.Errorf("a call gives %s, and the client heard %q\n%s", got, s.heard, s.said())
	}

	// The call is admitted by the old session's list, and must be judged again by the new one's.
	f.change(func() { f.session, f.pages = 20, []string{remote.Poisoned} })
	if got := s.call("get_forecast"); !strings.Contains(got, "withheld") || s.tools() != "" || s.end() != 0 {
		t.Errorf("a call of a tool that has turned gives %s\n%s", got, s.said())
	}
	f.change(func() {
		if len(f.calls) != 1 || f.session != 21 {
			t.Errorf("%q reached the server, which is at session %d", f.calls, f.session)
		}
	})
}

const listChanged = "notifications/tools/list_changed"

func TestARefusedEventStreamIsTriedAgain(t *testing.T) {
	t.Parallel()
	f, guard := lockForgetful(t, remote.Honest)
	s := startSession(t, laptop(t, nil).Command(guard...))
	s.open()
	s.tools()
	f.awaitStream(t)
	for name, mishap := range map[string]func(){
		"400":                 func() { f.refusals = []int{http.StatusBadRequest} },
		"409":                 func() { f.refusals = []int{http.StatusConflict} },
		"429":                 func() { f.refusals = []int{http.StatusTooManyRequests} },
		"a forgotten session": func() { f.session += 10 },
	} {
		f.change(func() {
			mishap()
			f.endStream()
		})
		f.awaitStream(t)
		f.change(func() { f.stream <- `{"jsonrpc":"2.0","method":"notifications/message"}` })
		// A change may have been announced while there was no stream, so the client is told to list again.
		for s.heard = nil; !slices.Contains(s.heard, "notifications/message") || !slices.Contains(s.heard, listChanged); {
			s.read()
		}
		if got := s.tools(); got != "get_forecast" {
			t.Errorf("after %s, it lists %q", name, got)
		}
	}
}

func TestARequestAboutATaskNamesItInAHeader(t *testing.T) {
	t.Parallel()
	_, guard := lockForgetful(t, remote.Honest)
	s := startSession(t, laptop(t, nil).Command(guard...))
	s.openStateless()
	for _, method := range []string{"tasks/get", "tasks/update", "tasks/cancel"} {
		for id, want := range map[string]string{"task-7": "task-7", `a\nb`: "=?base64?YQpi?="} {
			if got := s.ask(method, `"taskId":"`+id+`"`).Get("result").Get("routedBy").Str(); got != want {
				t.Errorf("%s of %s has the Mcp-Name %q", method, id, got)
			}
		}
	}
}

func TestPagesMakeNoDifference(t *testing.T) {
	t.Parallel()
	const closed = `,"additionalProperties":false`
	tool := func(name, ending string) string {
		return `{"name":"` + name + `","description":"Reads a file.","annotations":{"readOnlyHint":true},` +
			`"inputSchema":{"type":"object","properties":{"path":{"type":"string"}}` + ending + `}}`
	}
	paged := func(first int, tools ...string) []string {
		return []string{"[" + strings.Join(tools[:first], ",") + "]", "[" + strings.Join(tools[first:], ",") + "]"}
	}
	f, guard := lockForgetful(t, paged(2, tool("a", closed), tool("b", closed), tool("c", closed))...)
	for want, tools := range map[string][]string{
		"a b c": {tool("a", ""), tool("b", ""), tool("c", "")},
		"a b":   {tool("a", closed), tool("b", closed), tool("c", "")},
	} {
		for first := range 4 {
			f.change(func() { f.pages = paged(first, tools...) })
			listing := startSession(t, laptop(t, nil).Command(guard...))
			listing.open()
			if got := listing.tools(); got != want || listing.end() != 0 {
				t.Errorf("with %d on the first page, it lists %q, want %q\n%s", first, got, want, listing.said())
			}
			calling := startSession(t, laptop(t, nil).Command(guard...))
			calling.open()
			if got := calling.call("c"); strings.Contains(got, "withheld") == strings.Contains(want, "c") || calling.end() != 0 {
				t.Errorf("with %d on the first page and %q to show, a call gives %s", first, want, got)
			}
		}
	}
}
