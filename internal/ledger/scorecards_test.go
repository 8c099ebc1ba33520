package ledger_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestScorecardPublication(t *testing.T) {
	s, err := store.Open(t.Context(), filepath.Join(t.TempDir(), "db"))
	if err != nil {
		t.Fatal(err)
	}
	defer s.Close()
	now := time.Date(2027, 3, 1, 0, 0, 0, 0, time.UTC)
	l := ledger.New(s, policies.Default())
	l.Now = func() time.Time { return now }
	const window = 14 * 24 * time.Hour
	for i, step := range []struct {
		after      time.Duration
		commit     string
		do         ledger.ScorecardStep
		wantStatus string // "" for a refusal
	}{
		{0, "sound", "", "draft"}, {0, "flawed", "", "private"}, {0, "other", ledger.Respond, ""},
		{window - time.Second, "sound", ledger.Publish, ""}, {0, "sound", "", "draft"}, {0, "sound", ledger.Respond, "draft"},
		{time.Second, "sound", ledger.Publish, "published"},
		{0, "flawed", ledger.Publish, ""}, {0, "flawed", ledger.Disclose, "draft"}, {0, "flawed", ledger.Publish, "published"},
	} {
		now = now.Add(step.after)
		source := &observation.Source{
			Repository: &observation.Repository{Address: "/src", Commit: step.commit},
			Audit:      &observation.Audit{Handlers: 1},
		}
		if step.commit == "flawed" {
			source.Audit.Flows = []observation.Flow{{Sink: observation.SinkCommand}}
		}
		var card *policies.Scorecard
		if step.do == "" {
			card, err = l.DraftScorecard(t.Context(), source)
		} else {
			card, err = l.AdvanceScorecard(
				t.Context(),
				"/src",
				step.commit,
				step.do,
				trust.Signature{By: "test", Reason: "text"},
			)
		}
		if (err != nil) != (step.wantStatus == "") || err == nil && string(card.Status) != step.wantStatus {
			t.Fatalf("step %d: %+v, %v; want %q", i, card, err, step.wantStatus)
		}
	}
	if fleet, err := l.Fleet(t.Context(), ledger.Filter{Limit: 10}); err != nil || fleet.Total != 0 {
		t.Errorf("scorecards made %d servers: %v", fleet.Total, err)
	}
}
