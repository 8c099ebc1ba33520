package osv

import (
	"bytes"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// bucket publishes a dump in which one package is malware, and keeps a copy of it.
type bucket struct {
	t         *testing.T
	dir       string
	base      *url.URL
	published *Published
	dump      atomic.Pointer[[]byte]
	downloads atomic.Int32
	// gate, while it is set, holds each request back until it is closed.
	gate atomic.Pointer[chan struct{}]
}

func startBucket(t *testing.T) *bucket {
	b := &bucket{t: t, dir: t.TempDir()}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if gate := b.gate.Load(); gate != nil {
			<-*gate
		}
		dump := *b.dump.Load()
		tag := `"` + cache.Key(string(dump)) + `"`
		if r.Header.Get("If-None-Match") != tag {
			b.downloads.Add(1)
		}
		w.Header().Set("ETag", tag)
		http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(dump))
	}))
	t.Cleanup(server.Close)
	b.base, _ = url.Parse(server.URL)
	b.published = NewPublished(b.dir, cache.Notes(t.TempDir()))
	t.Cleanup(b.published.Close)
	return b
}

func (b *bucket) name(malware string) {
	b.dump.Store(new(fixture.Zip(b.t, map[string]string{"MAL-1.json": `{"id": "MAL-1",
		"affected": [{"package": {"ecosystem": "npm", "name": "` + malware + `"}, "versions": ["1.0.0"]}]}`})))
}

func (b *bucket) only(pattern string) string {
	b.t.Helper()
	found, _ := filepath.Glob(filepath.Join(b.dir, pattern))
	if len(found) != 1 {
		b.t.Fatalf("%s matches %q", pattern, found)
	}
	return found[0]
}

func (b *bucket) age(by time.Duration) {
	c := localCopy{dir: b.only("*"), shared: cache.New(b.only("*"))}
	s := c.state()
	s.Checked = time.Now().Add(-by)
	if err := c.shared.Notes().Save(stateNote, s); err != nil {
		b.t.Fatal(err)
	}
}

// want asks about a package, which must be "clean", "malware" or "unanswered".
func (b *bucket) want(name, want string) {
	b.t.Helper()
	found, answers := b.published.Find(b.t.Context(), DumpRequest{
		Base: b.base, HTTP: &http.Client{}, Progress: func(string) {},
		Queries: []Query{{Package: Package{Ecosystem: "npm", Name: name}, Version: "1.0.0"}},
	})
	o := observation.Observation{Package: &observation.Package{Advisories: found}, Answers: answers}
	got := string(o.MalwareCheck())
	if found != nil && len(found.Found) == 0 {
		got = "clean"
	} else if found != nil {
		got = "malware"
	}
	if got != want {
		b.t.Fatalf("%s is %s, want %s: %+v", name, got, want, answers)
	}
}

func TestAnAgeingCopyIsRenewedInTheBackground(t *testing.T) {
	b := startBucket(t)
	b.name("first")
	b.want("first", "malware")
	b.name("second")
	b.want("second", "clean")

	b.age(2 * time.Hour)
	gate := make(chan struct{})
	b.gate.Store(&gate)
	b.want("second", "clean") // it would hang here if it waited
	close(gate)
	b.published.renewals.Wait()
	b.want("second", "malware")

	b.age(48 * time.Hour)
	b.want("second", "malware")
	if n := b.downloads.Load(); n != 2 {
		t.Errorf("two dumps took %d downloads", n)
	}
	b.only("*/" + folderPrefix + "*")
}

func TestACopyThatCannotBeRenewed(t *testing.T) {
	b := startBucket(t)
	b.name("first")
	b.want("other", "clean")
	b.dump.Store(new([]byte("<html>Sign in to the proxy</html>")))
	b.age(2 * time.Hour)
	b.want("other", "clean")
	b.published.renewals.Wait()
	b.want("other", "clean")
	b.published.renewals.Wait()

	b.age(48 * time.Hour)
	b.want("other", "unanswered")
	b.want("first", "malware")
	b.name("other")
	b.want("other", "malware")
}

func TestADamagedCopyIsDownloadedAgain(t *testing.T) {
	b := startBucket(t)
	b.name("first")
	b.want("first", "malware")
	if err := os.Truncate(b.only("*/*/"+dumpFile), 10); err != nil {
		t.Fatal(err)
	}
	b.want("first", "unanswered")
	b.want("first", "malware")
}
