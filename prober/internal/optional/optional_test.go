package optional

import (
	"context"
	"errors"
	"net/http/httptrace"
	"testing"
	"testing/synctest"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The sleeps here take no time: within synctest.Test they only move a fake clock.

func TestAnswersAndOutagesAreKeptForAWhile(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		source := Source{Name: "s", Notes: cache.Notes(t.TempDir()), Fresh: time.Hour}
		down, busy := errors.New("down"), &outbound.RetryError{Host: "h", Status: 429, After: 20 * time.Minute}
		for i, step := range []struct {
			after         time.Duration
			query         string
			err           error
			asked, learnt bool
		}{
			{0, "a", nil, true, true},
			{time.Minute, "a", nil, false, true},
			{0, "b", down, true, false},
			{time.Minute, "c", nil, false, false},
			{0, "a", nil, false, true},
			{cooldown, "c", nil, true, true},
			{time.Hour, "a", busy, true, false},
			{19 * time.Minute, "a", nil, false, false},
			{2 * time.Minute, "a", nil, true, true},
		} {
			time.Sleep(step.after)
			asked := false
			got := Ask(t.Context(), source, step.query, "key", func() (*int, []observation.Answer, error) {
				asked = true
				if step.err != nil {
					return nil, nil, step.err
				}
				return new(1), []observation.Answer{{}}, nil
			})
			if asked != step.asked || (got.Value != nil) != step.learnt || (got.Answers[0].Error == "") != step.learnt {
				t.Errorf("step %d: asked %v and got %+v", i, asked, got)
			}
		}
	})
}

func TestSilentSourcesShareOnePatience(t *testing.T) {
	for boot, want := range map[time.Duration]time.Duration{0: Timeout, time.Second: Timeout, time.Minute: time.Minute} {
		synctest.Test(t, func(t *testing.T) {
			notes := cache.Notes(t.TempDir())
			probe := func() time.Duration {
				start, g := time.Now(), NewGroup(t.Context())
				for _, name := range []string{"a", "b", "c"} {
					g.Go(func(ctx context.Context) {
						Ask(ctx, Source{Name: name, Notes: notes}, "q", "", func() (*int, []observation.Answer, error) {
							<-ctx.Done()
							return nil, nil, ctx.Err()
						})
					})
				}
				time.Sleep(boot)
				g.Wait()
				return time.Since(start)
			}
			if first, second := probe(), probe(); first != want || second != boot {
				t.Errorf("with a boot of %s the probes took %s and %s", boot, first, second)
			}
		})
	}
}

func TestOnlyARequiredSourceThatWasReachedGetsLonger(t *testing.T) {
	for _, c := range []struct {
		required, reached bool
		want              time.Duration
	}{{true, true, LongTimeout}, {true, false, Timeout}, {false, true, Timeout}} {
		synctest.Test(t, func(t *testing.T) {
			began, g := time.Now(), NewGroup(t.Context())
			ask := g.Go
			if c.required {
				ask = g.GoRequired
			}
			ask(func(ctx context.Context) {
				if c.reached {
					httptrace.ContextClientTrace(ctx).GotConn(httptrace.GotConnInfo{})
				}
				<-ctx.Done()
			})
			g.Wait()
			if waited := time.Since(began); waited != c.want {
				t.Errorf("with required %t and reached %t it waits %s, want %s", c.required, c.reached, waited, c.want)
			}
		})
	}
}

func TestACancelledProbeIsNoOutage(t *testing.T) {
	source := Source{Name: "s", Notes: cache.Notes(t.TempDir())}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	Ask(ctx, source, "q", "", func() (*int, []observation.Answer, error) { return nil, nil, ctx.Err() })
	got := Ask(t.Context(), source, "q", "", func() (*int, []observation.Answer, error) { return new(1), nil, nil })
	if got.Value == nil {
		t.Errorf("the source was not asked again: %+v", got)
	}
}
