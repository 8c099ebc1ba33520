// Package mcpregistry is a loopback stand-in for the official MCP registry,
// written from its API reference.
package mcpregistry

import (
	"cmp"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"
)

// Registry serves the entries that it is given. Its methods may be called while
// it is being read.
type Registry struct {
	// URL is the base address, for prober.Options.MCPRegistry.
	URL string

	t          testing.TB
	mu         sync.Mutex
	entries    []*entry
	pageSize   int
	refusals   int
	retryAfter time.Duration
	requests   []string
}

type entry struct {
	name, version string
	Server        json.RawMessage `json:"server"`
	Meta          struct {
		Official official `json:"io.modelcontextprotocol.registry/official"`
	} `json:"_meta"`
}

type official struct {
	Status        string    `json:"status"`
	StatusMessage string    `json:"statusMessage,omitempty"`
	PublishedAt   time.Time `json:"publishedAt"`
	UpdatedAt     time.Time `json:"updatedAt"`
	IsLatest      bool      `json:"isLatest"`
}

func (e *entry) cursor() string { return e.name + ":" + e.version }

// New starts an empty registry, which stops with the test.
func New(t testing.TB) *Registry {
	r := &Registry{t: t, pageSize: 100}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /v0.1/servers", r.list)
	mux.HandleFunc("GET /v0.1/servers/{name}/versions", r.list)
	mux.HandleFunc("GET /v0.1/servers/{name}/versions/{version}", r.one)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, q *http.Request) {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.requests = append(r.requests, q.URL.RequestURI())
		if r.refusals > 0 {
			r.refusals--
			w.Header().Set("Retry-After", strconv.Itoa(int(r.retryAfter.Seconds())))
			w.WriteHeader(http.StatusTooManyRequests)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		mux.ServeHTTP(w, q)
	}))
	t.Cleanup(server.Close)
	r.URL = server.URL
	return r
}

// Add publishes a server.json now, as its server's latest version. It need only
// be JSON, so a test can publish an entry that no client can read.
func (r *Registry) Add(serverJSON string) {
	r.t.Helper()
	if !json.Valid([]byte(serverJSON)) {
		r.t.Fatalf("the entry is not JSON: %s", serverJSON)
	}
	e, now := &entry{Server: json.RawMessage(serverJSON)}, time.Now().UTC()
	e.Meta.Official = official{Status: "active", PublishedAt: now, UpdatedAt: now, IsLatest: true}
	r.insert(e)
}

// AddNPM publishes an entry for an npm package of the same version.
func (r *Registry) AddNPM(name, version, pkg string) {
	r.Add(`{"name":"` + name + `","version":"` + version + `","description":"A test server","packages":[` +
		`{"registryType":"npm","identifier":"` + pkg + `","version":"` + version + `","transport":{"type":"stdio"}}]}`)
}

// AddRemote publishes an entry for an endpoint.
func (r *Registry) AddRemote(name, version, url string) {
	r.Add(
		`{"name":"` + name + `","version":"` + version + `","description":"A test server","remotes":[{"type":"streamable-http","url":"` + url + `"}]}`,
	)
}

// Load adds every *.json in a folder, each a server.json or a recorded listing.
// It skips the test if there is none.
func (r *Registry) Load(dir string) {
	r.t.Helper()
	files, _ := filepath.Glob(filepath.Join(dir, "*.json"))
	if len(files) == 0 {
		r.t.Skipf("there are no registry samples in %s", dir)
	}
	for _, file := range files {
		data, err := os.ReadFile(file)
		if err != nil {
			r.t.Fatal(err)
		}
		var listing struct{ Servers []*entry }
		if err := json.Unmarshal(data, &listing); err != nil {
			r.t.Fatalf("%s: %v", file, err)
		}
		if listing.Servers == nil {
			r.Add(string(data))
		}
		for _, e := range listing.Servers {
			r.insert(e)
		}
	}
}

func (r *Registry) insert(e *entry) {
	var id struct{ Name, Version string }
	_ = json.Unmarshal(e.Server, &id) // an entry may be unreadable on purpose
	e.name, e.version = id.Name, id.Version
	r.mu.Lock()
	defer r.mu.Unlock()
	r.entries = slices.DeleteFunc(r.entries, func(o *entry) bool { return o.cursor() == e.cursor() })
	for _, o := range r.entries {
		if o.name == e.name && e.Meta.Official.IsLatest {
			o.Meta.Official.IsLatest = false
		}
	}
	r.entries = append(r.entries, e)
	slices.SortFunc(r.entries, func(a, b *entry) int { return strings.Compare(a.cursor(), b.cursor()) })
}

// SetStatus marks a version "active", "deprecated" or "deleted" now.
func (r *Registry) SetStatus(name, version, status, message string) {
	r.t.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	i := slices.IndexFunc(r.entries, func(e *entry) bool { return e.name == name && e.version == version })
	if i < 0 {
		r.t.Fatalf("the registry has no %s@%s", name, version)
	}
	o := &r.entries[i].Meta.Official
	o.Status, o.StatusMessage, o.UpdatedAt = status, message, time.Now().UTC()
}

// SetPageSize caps the entries on a page.
func (r *Registry) SetPageSize(n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.pageSize = n
}

// Throttle answers the next n requests with 429 and a Retry-After header.
func (r *Registry) Throttle(n int, retryAfter time.Duration) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.refusals, r.retryAfter = n, retryAfter
}

// Requests returns the path and query of every request so far.
func (r *Registry) Requests() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.requests)
}

// matching applies the filters that all routes share.
func (r *Registry) matching(q *http.Request) []*entry {
	query := q.URL.Query()
	since, _ := time.Parse(time.RFC3339, query.Get("updated_since"))
	name, version := q.PathValue("name"), cmp.Or(q.PathValue("version"), query.Get("version"))
	withDeleted := !since.IsZero() || query.Get("include_deleted") == "true"
	return slices.DeleteFunc(slices.Clone(r.entries), func(e *entry) bool {
		o := e.Meta.Official
		switch {
		case name != "" && e.name != name,
			version == "latest" && !o.IsLatest,
			version != "" && version != "latest" && e.version != version,
			o.Status == "deleted" && !withDeleted:
			return true
		}
		return !o.UpdatedAt.After(since) || e.cursor() <= query.Get("cursor")
	})
}

func (r *Registry) list(w http.ResponseWriter, q *http.Request) {
	var reply struct {
		Servers  []*entry `json:"servers"`
		Metadata struct {
			Count      int    `json:"count"`
			NextCursor string `json:"nextCursor,omitempty"`
		} `json:"metadata"`
	}
	reply.Servers = r.matching(q)
	if len(reply.Servers) == 0 && q.PathValue("name") != "" {
		http.NotFound(w, q)
		return
	}
	limit, _ := strconv.Atoi(q.URL.Query().Get("limit"))
	limit = min(cmp.Or(limit, 30), r.pageSize)
	if len(reply.Servers) > limit {
		reply.Servers = reply.Servers[:limit]
		reply.Metadata.NextCursor = reply.Servers[limit-1].cursor()
	}
	reply.Metadata.Count = len(reply.Servers)
	_ = json.NewEncoder(w).Encode(reply)
}

func (r *Registry) one(w http.ResponseWriter, q *http.Request) {
	if found := r.matching(q); len(found) > 0 {
		_ = json.NewEncoder(w).Encode(found[0])
		return
	}
	http.NotFound(w, q)
}
