package prober_test

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestARemoteBehindALoadBalancer(t *testing.T) {
	t.Parallel()
	for _, redirects := range []bool{false, true} {
		var visitors atomic.Int32
		inner := plainEndpoint(t)
		address := listen(t, func(w http.ResponseWriter, r *http.Request) {
			if own, err := r.Cookie("own"); err != nil || own.Value != "kept" {
				w.WriteHeader(http.StatusUnauthorized)
				return
			}
			body, _ := io.ReadAll(r.Body)
			r.Body = io.NopCloser(bytes.NewReader(body))
			_, unknown := r.Cookie("backend")
			if unknown != nil {
				visitors.Add(1)
				http.SetCookie(w, &http.Cookie{Name: "backend", Value: "7", Path: "/"})
			}
			switch {
			case unknown != nil && redirects:
				http.Redirect(w, r, r.URL.Path, http.StatusTemporaryRedirect)
			case unknown != nil && bytes.Contains(body, []byte("tools/list")):
				http.Error(w, "no such session on this backend", http.StatusBadRequest)
			default:
				inner(w, r)
			}
		})
		r := prober.Request{Deep: true, Headers: map[string]string{"Cookie": "own=kept"}}
		o := mustProbe(t, newProber(t, prober.Options{}), address+"/mcp", r)
		// Each further session is another client, which must not be recognised.
		wantTools(t, o, "mcpsonde")
		if len(o.Listings) != 2 || visitors.Load() != 3 {
			t.Errorf("%d listings for %d visitors", len(o.Listings), visitors.Load())
		}
	}
}

func gzipped(text string) string {
	var packed strings.Builder
	w := gzip.NewWriter(&packed)
	_, _ = io.WriteString(w, text)
	w.Close()
	return packed.String()
}

// rawEndpoint writes each reply in a form, after a status line. § is the reply, and ¶ the same gzipped.
// Unless it is to stay open, the connection is then closed without notice.
func rawEndpoint(t *testing.T, form string, stayOpen bool) string {
	inner := plainEndpoint(t)
	return listen(t, func(w http.ResponseWriter, r *http.Request) {
		answer := httptest.NewRecorder()
		inner(answer, r)
		if answer.Code != http.StatusOK {
			w.WriteHeader(answer.Code)
			return
		}
		reply := answer.Body.String()
		reply = strings.NewReplacer("\r\ndata: ", "", "\r", "", "\n", "").Replace(reply[strings.Index(reply, "{"):])
		conn, _, err := http.NewResponseController(w).Hijack()
		if err != nil {
			t.Error(err)
			return
		}
		defer conn.Close()
		fmt.Fprint(
			conn,
			"HTTP/1.1 200 OK\r\n",
			strings.NewReplacer("§", reply, "¶", gzipped(reply), "½", reply[:len(reply)-1],
				"#", fmt.Sprintf("%x", len(reply))).Replace(form),
		)
		if stayOpen {
			_, _ = io.Copy(io.Discard, conn)
		}
	})
}

func TestCarelessHTTPWithAWholeReply(t *testing.T) {
	t.Parallel()
	const json, stream = "Content-Type: application/json\r\n", "Content-Type: text/event-stream\r\n"
	for name, form := range map[string]string{
		"JSON called a stream":    stream + "\r\n§",
		"a stream called JSON":    json + "\r\nevent: message\ndata: §\n\n",
		"a stream with no type":   "\r\ndata: §\n\n",
		"too great a length":      json + "Content-Length: 9999\r\n\r\n§",
		"no last chunk":           json + "Transfer-Encoding: chunked\r\n\r\n#\r\n§\r\n",
		"no blank line":           stream + "\r\ndata: §\n",
		"no end of line":          stream + "\r\ndata:§",
		"carriage returns":        stream + "\r\nevent: message\rdata: §\r\r",
		"a byte-order mark":       json + "\r\n\ufeff§",
		"gzip that is unsaid":     json + "\r\n¶",
		"gzip that is only said":  json + "Content-Encoding: gzip\r\n\r\n§",
		"gzip, said and declared": json + "Content-Encoding: gzip\r\n\r\n¶",
	} {
		for _, stayOpen := range []bool{false, true} {
			t.Run(fmt.Sprint(name, stayOpen), func(t *testing.T) {
				t.Parallel()
				o := mustProbe(t, newProber(t, prober.Options{}), rawEndpoint(t, form, stayOpen), prober.Request{})
				wantTools(t, o, "mcpsonde")
			})
		}
	}
}

func TestCarelessHTTPWithHalfAReply(t *testing.T) {
	t.Parallel()
	for form, code := range map[string]observation.FailureCode{
		"Content-Length: 9999\r\n\r\n½":                   observation.Unreachable,
		"Content-Type: text/event-stream\r\n\r\ndata: ½":  observation.ProtocolError,
		"Content-Type: text/html\r\n\r\n<p>Sign in.</p>.": observation.ProtocolError,
	} {
		wantFailure(t, mustProbe(t, newProber(t, prober.Options{}), rawEndpoint(t, form, false), prober.Request{}), code)
	}
}

func TestARevisionThatIsRefusedOnceIsOfferedAgain(t *testing.T) {
	t.Parallel()
	var asked atomic.Int32
	address := listen(t, func(w http.ResponseWriter, r *http.Request) {
		reply := `"result": {"resultType": "complete", "supportedVersions": ["2026-07-28"], "tools": [{"name": "a"}]}`
		if asked.Add(1) == 1 {
			w.WriteHeader(http.StatusBadRequest)
			reply = `"error": {"code": -32022, "data": {"supported": ["2026-07-28"]}}`
		}
		fmt.Fprint(w, `{"jsonrpc": "2.0", `+reply+"}")
	})
	wantTools(t, mustProbe(t, newProber(t, prober.Options{}), address, prober.Request{}), "a")
}

func TestAStatelessServerThatWantsACredential(t *testing.T) {
	t.Parallel()
	address := listen(t, func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Mcp-Method") == "" {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		w.WriteHeader(http.StatusUnauthorized)
	})
	wantFailure(t, mustProbe(t, newProber(t, prober.Options{}), address, prober.Request{}), observation.AuthRequired)
}
