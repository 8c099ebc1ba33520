// Package osvapi is a loopback stand-in for OSV's API.
package osvapi

import (
	"encoding/json"
	"maps"
	"net/http"
	"net/http/httptest"
	"slices"
	"sync"
	"testing"
)

// Record is one advisory. An ID that begins with "MAL-" reports malware.
type Record struct {
	ID      string
	Package string
	// Ecosystem is as OSV spells it, and "npm" by default.
	Ecosystem string
	// Versions are those affected. With none, every version is.
	Versions []string
	// Severity is the database's own word, such as "HIGH".
	Severity string
	// CWEs are the kinds of weakness. CWE-506 reports malware under any ID.
	CWEs []string
}

// Server answers from the records that it is given. Its methods may be called
// at any time, from any goroutine.
type Server struct {
	URL string

	mu      sync.Mutex
	records map[string]Record
	down    bool
	idsOnly bool
	batches int
}

// New starts a server with no records, which stops with the test.
func New(t testing.TB) *Server {
	s := &Server{records: map[string]Record{}}
	routes := http.NewServeMux()
	routes.HandleFunc("POST /v1/querybatch", s.batch)
	routes.HandleFunc("GET /v1/vulns/{id}", s.details)
	server := httptest.NewServer(routes)
	t.Cleanup(server.Close)
	s.URL = server.URL
	return s
}

// Add publishes a record.
func (s *Server) Add(r Record) {
	if r.Ecosystem == "" {
		r.Ecosystem = "npm"
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.records[r.ID] = r
}

// Withdraw takes a record back.
func (s *Server) Withdraw(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.records, id)
}

// SetDown starts or ends an outage, in which every request gets 502.
func (s *Server) SetDown(down bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.down = down
}

// SetIDsOnly starts or ends an outage in which queries are answered, and records cannot be read.
func (s *Server) SetIDsOnly(idsOnly bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.idsOnly = idsOnly
}

// Batches counts the batches of queries so far, answered or not.
func (s *Server) Batches() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.batches
}

type packageName struct {
	Ecosystem string `json:"ecosystem"`
	Name      string `json:"name"`
}

type query struct {
	Package packageName `json:"package"`
	Version string      `json:"version"`
}

type reference struct {
	ID       string `json:"id"`
	Modified string `json:"modified"`
}

type result struct {
	Vulns []reference `json:"vulns,omitempty"`
}

func (r Record) affects(q query) bool {
	return q.Package == packageName{r.Ecosystem, r.Package} &&
		(len(r.Versions) == 0 || slices.Contains(r.Versions, q.Version))
}

func (s *Server) batch(w http.ResponseWriter, request *http.Request) {
	var asked struct{ Queries []query }
	if err := json.NewDecoder(request.Body).Decode(&asked); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.batches++
	if s.down {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	results := make([]result, len(asked.Queries))
	for _, id := range slices.Sorted(maps.Keys(s.records)) {
		for i, q := range asked.Queries {
			if s.records[id].affects(q) {
				results[i].Vulns = append(results[i].Vulns, reference{ID: id, Modified: "2026-01-01T00:00:00Z"})
			}
		}
	}
	_ = json.NewEncoder(w).Encode(map[string][]result{"results": results}) // the client may have gone
}

func (s *Server) details(w http.ResponseWriter, request *http.Request) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, known := s.records[request.PathValue("id")]
	if s.down || s.idsOnly {
		w.WriteHeader(http.StatusBadGateway)
		return
	}
	if !known {
		http.NotFound(w, request)
		return
	}
	type affected struct {
		Package  packageName `json:"package"`
		Versions []string    `json:"versions,omitempty"`
	}
	type specific struct {
		Severity string   `json:"severity"`
		CWEs     []string `json:"cwe_ids,omitempty"`
	}
	_ = json.NewEncoder(w).Encode(struct { // the client may have gone
		ID       string     `json:"id"`
		Affected []affected `json:"affected"`
		Specific specific   `json:"database_specific"`
	}{r.ID, []affected{{packageName{r.Ecosystem, r.Package}, r.Versions}}, specific{r.Severity, r.CWEs}})
}
