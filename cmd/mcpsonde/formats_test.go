package main

import (
	"bytes"
	"compress/gzip"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
)

var keepFormat = flag.Bool("keep-format", false, "add a store of this release's format to testdata/formats")

func formatFile(format int, ending string) string {
	return fmt.Sprint("../../testdata/formats/", format, ending)
}

// TestEveryFormatOpensWhole opens a store written by the commit that brought in
// each format, and looks for all that was put in it, there and after a move to
// PostgreSQL.
func TestEveryFormatOpensWhole(t *testing.T) {
	t.Parallel()
	if *keepFormat {
		keep(t)
	}
	for format := 1; format <= store.Format(); format++ {
		t.Run(fmt.Sprint(format), func(t *testing.T) {
			t.Parallel()
			packed, err := os.ReadFile(formatFile(format, ".db.gz"))
			if err != nil {
				t.Fatalf("%v; for a new format, run this test with -keep-format", err)
			}
			unpacked, err := gzip.NewReader(bytes.NewReader(packed))
			must(t, err)
			content, err := io.ReadAll(unpacked)
			must(t, err)
			host := program.NewHost(t)
			database := filepath.Join(host.DataDir, "mcpsonde.db")
			must(t, os.Mkdir(host.DataDir, 0o700))
			must(t, os.WriteFile(database, content, 0o600))

			backup, postgres := filepath.Join(t.TempDir(), "backup"), databases.Postgres(t)
			host.Run(0, "export", backup)
			host.Run(0, "import", backup, "--database", postgres)
			want, err := os.ReadFile(formatFile(format, ".txt"))
			must(t, err)
			for _, location := range []string{database, postgres} {
				if diff := cmp.Diff(string(want), contents(t, location)); diff != "" {
					t.Error(diff)
				}
			}
			// Today's rules judge the old evidence, and the old approval still holds.
			host.Run(0, "score", "npm:forecast@1.0.1")
			host.Run(1, "diff", "npm:forecast@1.0.0", "npm:forecast@1.0.1")

			before := lastAlert(t, database)
			host.Configure("max_age: 0")
			if s := wantStatus(t, host, "npm:forecast", policies.Review); !s.Approved {
				t.Error("the approval was lost")
			}
			host.Run(0, "allowlist")
			if after := lastAlert(t, database); after != before {
				t.Errorf("upgrading raised alert %d", after)
			}
		})
	}
}

func lastAlert(t *testing.T, location string) int64 {
	s, err := store.Open(t.Context(), location)
	must(t, err)
	defer s.Close()
	alerts, err := s.LatestAlerts(t.Context(), "", 1)
	must(t, err)
	return append(alerts, trust.Event{})[0].ID
}

// contents lists the facts in a store, and none of the judgements.
func contents(t *testing.T, location string) string {
	s, err := store.Open(t.Context(), location)
	must(t, err)
	defer s.Close()
	var b strings.Builder
	servers, err := s.AtStage(t.Context(), store.StageDone)
	must(t, err)
	for _, server := range servers {
		records, err := s.Records(t.Context(), server)
		must(t, err)
		for _, p := range records.Points {
			o, err := s.Observation(t.Context(), p)
			must(t, err)
			fmt.Fprintf(
				&b,
				"%s %q point %d, %d probes, last %s: %s\n",
				o.Server,
				o.Version,
				p.Seq,
				p.Probes,
				p.LastSeen,
				o.Manifest().Tools.Pages,
			)
		}
		for _, d := range records.Decisions {
			fmt.Fprintf(&b, "%s of %s by %s: %s\n", d.Kind, d.Subject, d.By, d.Reason)
		}
	}
	events, err := s.Events(t.Context(), 0, 100)
	must(t, err)
	for _, e := range events {
		fmt.Fprintf(&b, "event %d: %s %s %q\n", e.ID, e.Type, e.Server, e.Version)
	}
	watches, err := s.Watches(t.Context(), "", 0)
	must(t, err)
	for _, w := range watches {
		fmt.Fprintf(&b, "watch on %s every %s with %v\n", w.Order.Target, w.Every, w.Order.Env)
	}
	launches, err := s.Launches(t.Context(), store.LaunchQuery{Limit: 100})
	must(t, err)
	for _, l := range launches {
		fmt.Fprintf(&b, "launch of %s %q, tree %q, by %s on %s at %s\n", l.Server, l.Version, l.Tree, l.Token, l.Host, l.At)
	}
	refusals, err := s.Refusals(t.Context(), "")
	must(t, err)
	for _, r := range refusals {
		fmt.Fprintf(&b, "%d refusals of %s %q to %s on %q\n", r.Times, r.Server, r.Version, r.Token, r.Hosts)
	}
	return b.String()
}

// keep uses the product as an operator would, and keeps the store that results.
func keep(t *testing.T) {
	registry, endpoint := npmregistry.New(t), remote.Start(t, remote.Honest)
	publish(t, registry, "forecast", "1.0.0", remote.Honest)
	publish(t, registry, "forecast", "1.0.1", remote.Turned)
	host := program.NewHost(t, "MCPSONDE_NPM_REGISTRY="+registry.URL)
	host.Run(1, "diff", "npm:forecast@1.0.0", "npm:forecast@1.0.1")
	host.Run(0, "approve", "npm:forecast@1.0.1", "--reason", "expected", "--by", "reviewer")
	host.Run(0, "waive", "npm:forecast", "permission.exec", "--reason", "contained", "--by", "reviewer")
	host.Run(0, "watch", "add", endpoint.URL, "--every", "1h")
	d := host.Serve()
	awaitState(t, d, endpoint.URL, "", policies.Pass)
	program.Call[permit.Launch](d, http.StatusCreated, http.MethodPost, "/guard/launches",
		`{"nonce": "0123456789abcdef", "server": "npm:forecast", "version": "1.0.0", "tree": "t", "host": "laptop"}`)
	program.Get[permit.Answer](d, "/guard?launching=true&server=npm:tides&host=laptop")
	d.Stop()
	host.Run(0, "watch", "add", "npm:forecast", "--env", "KEY=${credential:forecast}")

	database := filepath.Join(host.DataDir, "mcpsonde.db")
	must(t, os.WriteFile(formatFile(store.Format(), ".txt"), []byte(contents(t, database)), 0o644))
	content, err := os.ReadFile(database)
	must(t, err)
	var packed bytes.Buffer
	w := gzip.NewWriter(&packed)
	_, _ = w.Write(content) // a bytes.Buffer takes everything
	must(t, w.Close())
	must(t, os.WriteFile(formatFile(store.Format(), ".db.gz"), packed.Bytes(), 0o644))
}
