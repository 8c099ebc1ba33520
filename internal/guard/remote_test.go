package guard

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"
)

// remoteBench is a bench whose server is an endpoint. respond gets the reply to each request.
func remoteBench(t *testing.T, headers http.Header, respond func(http.ResponseWriter, *http.Request, string)) *bench {
	endpoint := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		if m, _ := parse(body); m.isRequest() {
			respond(w, r, string(resultReply(m.id, `{"cookies":`+quoted(r.Header.Get("Cookie"))+`}`)))
		}
	}))
	b, input := idleBench(t, false)
	r := &remote{client: withCookies(*endpoint.Client(), headers), address: endpoint.URL + "/a/mcp", headers: headers}
	go func() { _ = b.runRemote(t.Context(), r, input) }()
	t.Cleanup(endpoint.Close)
	return b
}

func TestARemotesCookiesAreSentBack(t *testing.T) {
	b := remoteBench(t, http.Header{"Cookie": {"own=mine"}}, func(w http.ResponseWriter, _ *http.Request, reply string) {
		w.Header()["Set-Cookie"] = []string{"node=7; Domain=inner.test; Path=/other; Secure", "own=theirs"}
		_, _ = io.WriteString(w, reply)
	})
	b.send(`{"id":1,"method":"initialize"}`)
	b.next(b.atClient, `"cookies":"own=mine"`)
	b.send(`{"id":2,"method":"ping"}`)
	b.next(b.atClient, `"cookies":"own=mine; node=7"`)
}
