package daemon

import (
	"errors"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestAskingAboutMalwareAgainComesToAnEnd(t *testing.T) {
	for want, retryAt := range map[int]time.Time{8: {}, 3: time.Now().Add(time.Hour)} {
		o := &observation.Observation{
			Version: "1.0.0", Package: &observation.Package{},
			Answers: []observation.Answer{{Source: "osv", Error: "no answer", RetryAt: retryAt}},
		}
		repeats := 0
		for job, needed := askAgain(store.Job{}, target(t, "npm:app"), o); needed; job, needed = askAgain(job, target(t, "npm:app"), o) {
			if repeats++; job.Order.Target != "npm:app@1.0.0" || job.NotBefore.Before(retryAt) || repeats > want {
				t.Fatalf("repeat %d is %+v", repeats, job)
			}
		}
		if repeats != want {
			t.Errorf("it is repeated %d times, want %d", repeats, want)
		}
		o.Package.Advisories = &observation.Advisories{}
		if _, needed := askAgain(store.Job{}, target(t, "npm:app"), o); needed {
			t.Error("it is asked again though there was an answer")
		}
	}
}

func TestOnlyAnOverdueResultMakesTheDaemonBlind(t *testing.T) {
	var l losses
	full := errors.New("the disk is full")
	if l.note("slow", time.Hour, full); l.blind() {
		t.Error("one failed write is blindness")
	}
	l.note("overdue", -time.Second, full)
	if l.note("another", time.Hour, nil); !l.blind() {
		t.Error("another task's success hides a loss")
	}
	if l.note("overdue", time.Hour, nil); l.blind() {
		t.Error("it stays blind once the result is stored")
	}
}
