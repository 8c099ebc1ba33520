package store

import (
	"bytes"
	"errors"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestMain(m *testing.M) { os.Exit(databases.Main(m)) }

var noon = time.Date(2030, 1, 1, 12, 0, 0, 0, time.UTC)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T, location string) *Store {
	t.Helper()
	s, err := Open(t.Context(), location)
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func onEach(t *testing.T, test func(*testing.T, *Store)) {
	databases.Each(t, func(t *testing.T, location string) { test(t, open(t, location)) })
}

func write(t *testing.T, s *Store, change func(*Tx) error) {
	t.Helper()
	must(t, s.Update(t.Context(), change))
}

func evidence(answer string) *observation.Observation {
	page := observation.Raw("{\"tools\": [{\"name\":\"\xff\\u0000\", \"name\":1.0}]}")
	return &observation.Observation{
		Server:     "npm:a",
		ObservedAt: noon,
		Listings: []observation.Listing{
			{Manifest: observation.Manifest{Tools: observation.List{Pages: []observation.Raw{page}}}},
		},
		Package: &observation.Package{Name: "a", Dependencies: []observation.Dependency{{Name: "b"}}},
		Answers: []observation.Answer{{Source: "osv", Body: observation.Raw(answer)}},
	}
}

func putEvidence(t *testing.T, s *Store, seq int64, o *observation.Observation) *trust.Point {
	p := &trust.Point{Server: o.Server, Seq: seq, Complete: true, FirstSeen: noon}
	write(t, s, func(tx *Tx) error {
		err := tx.AddServer(t.Context(), p.Server)
		return errors.Join(err, tx.PutPoint(t.Context(), p), tx.PutObservation(t.Context(), p, o))
	})
	return p
}

func TestEvidenceIsStoredExactlyAndOnce(t *testing.T) {
	onEach(t, func(t *testing.T, s *Store) {
		blobs := func() int {
			n, err := scalar[int](t.Context(), s.Reader, `SELECT count(*) FROM blobs`)
			must(t, err)
			return n
		}
		putEvidence(t, s, 1, evidence("first"))
		before := blobs()
		putEvidence(t, s, 2, evidence("first"))
		putEvidence(t, s, 2, evidence("second"))
		p := putEvidence(t, s, 2, evidence("third"))
		if after := blobs(); after != before+1 {
			t.Errorf("%d blobs grew to %d, want one more for the one new answer that is still used", before, after)
		}
		got, err := s.Observation(t.Context(), p)
		must(t, err)
		if diff := cmp.Diff(evidence("third"), got); diff != "" {
			t.Error(diff)
		}

		write(t, s, func(tx *Tx) error {
			_, err := tx.exec(t.Context(), `UPDATE blobs SET data = (SELECT data FROM blobs ORDER BY digest LIMIT 1)`)
			return err
		})
		if _, err := s.Observation(t.Context(), p); err == nil || !strings.Contains(err.Error(), "damaged") {
			t.Errorf("swapped evidence read back with %v", err)
		}
	})
}

func TestJobs(t *testing.T) {
	onEach(t, func(t *testing.T, s *Store) {
		add := func(server, target string) Job {
			j := Job{Server: server, Order: Order{Target: target}}
			write(t, s, func(tx *Tx) error { return tx.AddJob(t.Context(), &j, noon) })
			return j
		}
		wantReady := func(want ...Job) {
			t.Helper()
			got, err := s.Undispatched(t.Context(), noon, 10)
			if err != nil || !slices.EqualFunc(got, want, func(a, b Job) bool { return a.ID == b.ID }) {
				t.Errorf("ready: %v (%v), want %v", got, err, want)
			}
		}
		first, second, other := add("npm:a", "npm:a@1"), add("npm:a", "npm:a@2"), add("npm:b", "npm:b@1")
		if again := add("npm:a", "npm:a@1"); again.ID != first.ID {
			t.Errorf("pending work was queued twice, as %d and %d", first.ID, again.ID)
		}
		wantReady(first, other)

		first.Failures = 1
		write(t, s, func(tx *Tx) error {
			return errors.Join(tx.MarkDispatched(t.Context(), first.ID), tx.UpdateJob(t.Context(), &first))
		})
		wantReady(second, other)

		first.Status, first.FinishedAt = Done, noon
		finish := func(tx *Tx) error { return tx.UpdateJob(t.Context(), &first) }
		write(t, s, finish)
		if err := s.Update(t.Context(), finish); !errors.Is(err, ErrFinished) {
			t.Errorf("finishing twice gave %v", err)
		}
		if again := add("npm:a", "npm:a@1"); again.ID == first.ID {
			t.Error("finished work could not be queued again")
		}
	})
}

func TestOneHoldsALeaseUntilItEnds(t *testing.T) {
	onEach(t, func(t *testing.T, s *Store) {
		for i, try := range []struct {
			holder string
			minute int
			want   bool
		}{{"a", 0, true}, {"b", 1, false}, {"a", 1, true}, {"b", 3, false}, {"b", 4, true}, {"a", 4, false}} {
			write(t, s, func(tx *Tx) error {
				now := noon.Add(time.Duration(try.minute) * time.Minute)
				got, err := tx.HoldLease(t.Context(), "scheduler", try.holder, now, now.Add(2*time.Minute))
				if got != try.want {
					t.Errorf("try %d by %s: %t", i, try.holder, got)
				}
				return err
			})
		}
	})
}

func TestManyOpenANewStoreAtOnce(t *testing.T) {
	databases.Each(t, func(t *testing.T, location string) {
		var wg sync.WaitGroup
		for range 6 {
			wg.Go(func() {
				s, err := Open(t.Context(), location)
				if err == nil {
					err = errors.Join(
						s.Update(t.Context(), func(tx *Tx) error { return tx.AddEvent(t.Context(), &trust.Event{}) }),
						s.Close(),
					)
				}
				if err != nil {
					t.Error(err)
				}
			})
		}
		wg.Wait()
		if last, err := open(t, location).LastEvent(t.Context()); last != 6 {
			t.Errorf("the last of 6 events is %d (%v)", last, err)
		}
	})
}

func TestANewerStoreIsRefused(t *testing.T) {
	databases.Each(t, func(t *testing.T, location string) {
		write(t, open(t, location), func(tx *Tx) error {
			_, err := tx.exec(t.Context(), `INSERT INTO goose_db_version (version_id, is_applied) VALUES (9999, TRUE)`)
			return err
		})
		if _, err := Open(t.Context(), location); err == nil || !strings.Contains(err.Error(), "newer mcpsonde") {
			t.Errorf("got %v", err)
		}
	})
}

func TestExportMovesEverythingBetweenDatabases(t *testing.T) {
	from := open(t, databases.SQLite(t))
	tables, err := column[string](
		t.Context(),
		from.Reader,
		`SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT IN ('leases', 'sessions', 'goose_db_version', 'sqlite_sequence') ORDER BY name`,
	)
	if want := slices.Sorted(slices.Values(exported)); err != nil || !slices.Equal(tables, want) {
		t.Fatalf("the store has the tables %v (%v), and exports %v", tables, err, want)
	}
	p := putEvidence(t, from, 1, evidence("answer"))
	write(t, from, func(tx *Tx) error {
		ctx := t.Context()
		return errors.Join(
			tx.PutStanding(ctx, &trust.Standing{Server: p.Server, Approved: true}),
			tx.AddDecision(ctx, &trust.Decision{Server: p.Server, Reason: "é"}),
			tx.AddFact(ctx, &trust.Fact{Server: p.Server, Kind: trust.Gone}),
			tx.AddTree(ctx, "tree", []Member{{Ref: trust.Ref{Server: "npm:b", Version: "1.0.0"}}}),
			tx.AddEvent(
				ctx,
				&trust.Event{Alert: true},
			),
			tx.PutWatch(ctx, &Watch{ID: "w", Every: time.Hour}),
			tx.AddJob(ctx, &Job{}, noon),
			PutMark(ctx, tx, "m", 7),
		)
	})
	export := func(s *Store) []byte {
		var b bytes.Buffer
		_, err := s.Export(t.Context(), &b)
		must(t, err)
		return b.Bytes()
	}
	original := export(from)

	moved := original
	for _, location := range []string{databases.Postgres(t), databases.SQLite(t)} {
		to := open(t, location)
		for _, bad := range [][]byte{[]byte("text"), moved[:len(moved)/2], append(bytes.Clone(moved[:len(moved)-8]), "checksum"...)} {
			if _, err := to.Import(t.Context(), bytes.NewReader(bad)); err == nil {
				t.Error("a damaged export was imported")
			}
		}
		_, err := to.Import(t.Context(), bytes.NewReader(moved))
		must(t, err)
		_, err = to.Import(t.Context(), bytes.NewReader(moved))
		if err == nil || !strings.Contains(err.Error(), "not empty") {
			t.Errorf("a second import gave %v", err)
		}
		got, err := to.Observation(t.Context(), p)
		if err != nil || !cmp.Equal(got, evidence("answer")) {
			t.Errorf("the evidence did not arrive: %v", err)
		}
		moved = export(to)
	}
	if !bytes.Equal(moved, original) {
		t.Error("the store is not the same after going to PostgreSQL and back")
	}
}
