package api

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/sirupsen/logrus"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// BenchmarkStateHandler is the cost of one state, without the network.
func BenchmarkStateHandler(b *testing.B) {
	s, err := store.Open(b.Context(), databases.SQLite(b))
	if err != nil {
		b.Fatal(err)
	}
	defer s.Close()
	l := ledger.New(s, policies.Default())
	if _, err := l.Record(
		b.Context(),
		&observation.Observation{Server: "npm:a", Version: "1.0.0", ObservedAt: time.Now()},
		nil,
	); err != nil {
		b.Fatal(err)
	}
	handler := New(&service.Service{Ledger: l}, logrus.New(), func() {})
	request := httptest.NewRequestWithContext(b.Context(), http.MethodGet, Prefix+"/state?server=npm:a", nil)
	for b.Loop() {
		reply := httptest.NewRecorder()
		handler.ServeHTTP(reply, request)
		if reply.Code != http.StatusOK {
			b.Fatal(reply.Body)
		}
	}
}
