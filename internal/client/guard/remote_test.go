package guard

import (
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

// remoteHarness is a harness whose server is an endpoint. respond gets the reply to each request.
func remoteHarness(t *testing.T, headers http.Header, respond func(http.ResponseWriter, string)) *harness {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if m, _ := parse(body); m.isRequest() {
			respond(w, string(resultReply(m.id, `{"cookies":`+quoted(r.Header.Get("Cookie"))+`}`)))
		}
	}))
	h, input := idleHarness(t, false)
	r := &remote{client: withCookies(*endpoint.Client(), headers), address: endpoint.URL + "/a/mcp", headers: headers}
	go func() { _, _ = h.runRemote(t.Context(), r, input) }()
	t.Cleanup(endpoint.Close)
	return h
}

func TestARemotesCookiesAreSentBack(t *testing.T) {
	h := remoteHarness(t, http.Header{"Cookie": {"own=mine"}}, func(w http.ResponseWriter, reply string) {
		w.Header()["Set-Cookie"] = []string{"node=7; Domain=inner.test; Path=/other; Secure", "own=theirs"}
		_, _ = io.WriteString(w, reply)
	})
	h.send(`{"id":1,"method":"initialize"}`)
	h.next(h.atClient, `"cookies":"own=mine"`)
	h.send(`{"id":2,"method":"ping"}`)
	h.next(h.atClient, `"cookies":"own=mine; node=7"`)
}

func TestAWholeReplyIsRelayedHoweverItIsFramed(t *testing.T) {
	const json, whole = "application/json", `{"jsonrpc":"2.0","id":1,"result":{"cookies":""}}`
	for name, c := range map[string]struct{ media, body, length, want string }{
		"events as text":   {media: "text/plain", body: "event: message\ndata: REPLY\n\n", want: whole},
		"JSON as events":   {media: eventStream, body: "REPLY", want: whole},
		"an unended event": {media: eventStream, body: "data: REPLY", want: whole},
		"carriage returns": {media: eventStream, body: ": hello\r\rdata: REPLY\r\r", want: whole},
		"CRLF":             {media: eventStream, body: "event: ping\r\ndata: {}\r\n\r\ndata: REPLY\r\n\r\n", want: whole},
		"a mark":           {media: json, body: "\ufeff\nREPLY", want: whole},
		"a short body":     {media: json, body: "REPLY", length: "500", want: whole},
		"half a message":   {media: json, body: `{"id":1,"result":{"private`, want: "not one JSON-RPC message"},
		"half an event":    {media: eventStream, body: `data: {"id":1,"result":{`, want: "held no reply"},
		"a repeated key":   {media: json, body: `{"id":1,"result":{},"result":{}}`, want: "repeats a key"},
		"nothing":          {media: json, want: "held no reply"},
	} {
		t.Run(name, func(t *testing.T) {
			h := remoteHarness(t, http.Header{}, func(w http.ResponseWriter, reply string) {
				w.Header().Set("Content-Type", c.media)
				if c.length != "" {
					w.Header().Set("Content-Length", c.length)
				}
				_, _ = io.WriteString(w, strings.ReplaceAll(c.body, "REPLY", reply))
			})
			h.send(`{"id":1,"method":"ping"}`)
			h.next(h.atClient, c.want)
		})
	}
}

func TestAMessageFollowsARedirectWithinItsOrigin(t *testing.T) {
	other := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		t.Error("a message went to another origin")
	}))
	defer other.Close()
	routes := http.NewServeMux()
	routes.Handle("/301", http.RedirectHandler("/302", http.StatusMovedPermanently))
	routes.Handle("/302", http.RedirectHandler("/307", http.StatusFound))
	routes.Handle("/307", http.RedirectHandler("/mcp", http.StatusTemporaryRedirect))
	routes.Handle("/away", http.RedirectHandler(other.URL, http.StatusMovedPermanently))
	routes.HandleFunc("POST /mcp", func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		_, _ = io.WriteString(w, r.Header.Get("Content-Type")+" "+string(body))
	})
	endpoint := httptest.NewServer(routes)
	defer endpoint.Close()
	client, _ := NewClient("")
	const echo = "application/json {}"
	for path, want := range map[string]string{"/301": echo, "/307": echo, "/away": ""} {
		r := &remote{address: endpoint.URL + path, headers: http.Header{}}
		response, err := client.Do(r.request(t.Context(), http.MethodPost, []byte("{}")))
		if err != nil {
			t.Fatal(err)
		}
		got, _ := io.ReadAll(response.Body)
		response.Body.Close()
		if string(got) != want {
			t.Errorf("%s gives %s %q", path, response.Status, got)
		}
	}
}

func TestAnUnendedEventIsRelayedWhileItsStreamIsOpen(t *testing.T) {
	for _, end := range []string{"", "\n", "\r\n"} {
		h := remoteHarness(t, http.Header{}, func(w http.ResponseWriter, reply string) {
			_, _ = io.WriteString(w, "data: {\"method\":\"first\"}\n\nevent: message\ndata: "+reply+end)
			_ = http.NewResponseController(w).Flush()
			<-t.Context().Done()
		})
		h.send(`{"id":1,"method":"ping"}`)
		h.next(h.atClient, "first")
		h.next(h.atClient, `"id":1,"result"`)
	}
}
