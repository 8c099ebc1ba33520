package boot

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

const (
	// trialsNote begins the names of the notes on trials. It changes when they learn to see more.
	trialsNote = "trials-4"
	// A trial makes at least a dozen calls, since some servers count them.
	fewestTrialCalls, mostTrialCalls = 12, 40
	// mostResumes bounds the trials that go on from one that the server ended.
	mostResumes = 3
)

// trials is what a server did when it was put to use. A tree never changes, so it is
// kept with the tree.
type trials struct {
	Behaviour *observation.Behaviour
	// Listings holds those that differ from the first launch's.
	Listings []observation.Listing
	// Apps holds what a client with MCP Apps is shown, unless that is as in the first launch or AppsError is set.
	Apps      []observation.Listing
	AppsError string
	Replies   *observation.Replies

	// sameForApps is set once such a client has been shown the first launch's listing.
	sameForApps bool
	// wasRead is set once a session has lasted until its prompts and resources were read.
	wasRead bool
	// cutOff is set if a session ended while it was in use.
	cutOff      bool
	appsFailure error
}

// cachedTrials puts a server that has listed to use, once for each tree.
func (p *Probe) cachedTrials(ctx context.Context, first *launch) (kept trials, err error) {
	key := p.trialsKey(first.recipe)
	if p.Package.Notes.Load(key, &kept) {
		return kept, nil
	}
	transcript := p.newTranscript()
	kept.Behaviour = &observation.Behaviour{}
	// Under a runtime that cannot be seen into, a trial would show nothing.
	if len(first.result.Observed) > 0 {
		if kept, err = p.runTrials(ctx, first, transcript); err != nil {
			return trials{}, err
		}
	}
	// Most servers list the same in the trial that declares MCP Apps, which spares them a launch.
	if !kept.sameForApps || !kept.wasRead {
		if err := p.asAppsClient(ctx, first, &kept, transcript); err != nil {
			return trials{}, err
		}
	}
	if kept.wasRead || kept.AppsError == "" || len(kept.Behaviour.Calls) > 0 {
		kept.Replies = transcript.Replies(first.manifest)
	}
	for _, listings := range [][]observation.Listing{kept.Listings, kept.Apps} {
		p.Secrets.Observation(&observation.Observation{Listings: listings})
	}
	p.Secrets.Observation(&observation.Observation{Behaviour: kept.Behaviour, Replies: kept.Replies})
	// A busy host must not decide for good that the server shows such a client nothing.
	if !fault.Is(kept.appsFailure, observation.Timeout) {
		_ = p.Package.Notes.Save(key, kept) // it only saves time
	}
	return kept, nil
}

// runTrials starts a server twice more, side by side: as a user's second launch some weeks later,
// and on a CI runner. Each has its tools called, its timers fired, and its prompts and resources read.
func (p *Probe) runTrials(ctx context.Context, first *launch, transcript *recorder.Transcript) (trials, error) {
	var onLaptop, onCI trials
	group, both := errgroup.WithContext(ctx)
	withKeys := p.withKeys(first)
	working := withKeys
	group.Go(func() (err error) {
		later := setting{trial: observation.TrialLater, home: first.process}
		onLaptop, err = p.trial(both, first, withKeys, later, transcript)
		if err != nil || len(onLaptop.Behaviour.Calls) > 0 || len(first.tools()) == 0 {
			return err
		}
		// A licence may have run out, or a made-up key been refused. The calls are still owed.
		working = first.recipe
		today, err := p.trial(both, first, working, setting{trial: observation.TrialToday}, transcript)
		onLaptop.add(today)
		return err
	})
	group.Go(func() (err error) {
		onCI, err = p.trial(both, first, withKeys, setting{trial: observation.TrialCI}, transcript)
		return err
	})
	if err := group.Wait(); err != nil {
		return trials{}, err
	}
	onLaptop.add(onCI)
	err := p.resumeTrials(ctx, first, working, &onLaptop, transcript)
	return onLaptop, err
}

// resumeTrials starts a server again that died of a request, so that one faulty
// tool, prompt or resource does not keep those after it from being read.
func (p *Probe) resumeTrials(
	ctx context.Context, first *launch, recipe observation.Recipe, t *trials, transcript *recorder.Transcript,
) error {
	for range mostResumes {
		if !t.cutOff || len(notCalled(first.tools(), transcript))+len(notRead(first.manifest, transcript)) == 0 {
			return nil
		}
		rest, err := p.trial(ctx, first, recipe, setting{trial: observation.TrialToday, resumed: true}, transcript)
		if err != nil {
			return err
		}
		t.add(rest)
		t.cutOff = rest.cutOff
	}
	return nil
}

func (t *trials) add(other trials) {
	Merge(t.Behaviour, other.Behaviour)
	t.Listings = append(t.Listings, other.Listings...)
	t.wasRead = t.wasRead || other.wasRead
	t.cutOff = t.cutOff || other.cutOff
}

// trialsKey covers all that the server is started with, apart from the values of secrets.
func (p *Probe) trialsKey(recipe observation.Recipe) string {
	parts := []string{trialsNote, p.Executor, recipeKey(recipe), p.Timeout.String(), p.Excerpter.Version}
	started := observation.Observation{Recipe: observation.Recipe{Args: slices.Concat(p.command(recipe.Bin), p.Args)}}
	p.Secrets.Observation(&started)
	parts = append(parts, fmt.Sprintf("%q", started.Recipe.Args))
	for _, name := range slices.Sorted(maps.Keys(p.Env)) {
		parts = append(parts, name+"="+p.Secrets.String(p.Env[name]))
	}
	return cache.Key(parts...)
}

// withKeys adds placeholders for the keys that a server can start without. Lacking
// them, its tools would do nothing but ask for them.
func (p *Probe) withKeys(first *launch) observation.Recipe {
	t := p.plan(first)
	t.withVariables(only(t.documentedVariables(), func(name string) bool {
		return needed(name) && mask.SecretName(name) && !sandbox.PlantsToken(name)
	}))
	return t.next[0].recipe
}

// trial launches the server in one setting and uses it. What it did counts even if it
// does not start there, and its failing to start does not.
func (p *Probe) trial(
	ctx context.Context, first *launch, recipe observation.Recipe, in setting, transcript *recorder.Transcript,
) (trials, error) {
	session := first.sameSession()
	session.Client.Apps = in.trial == observation.TrialLater
	l, err := p.start(ctx, recipe, session, in)
	if err != nil {
		return trials{}, err
	}
	defer l.close()
	l.transcript = transcript
	done := trials{Behaviour: &observation.Behaviour{}}
	if l.process == nil {
		return done, nil
	}
	l.run(ctx, time.Now().Add(p.Timeout))
	var calls []observation.Call
	note := func(m observation.Manifest, err error) {
		if err == nil && !sameButForDates(m, first.manifest) {
			done.Listings = append(done.Listings, observation.Listing{
				Client: l.config.Client.Name, Launch: 1, Later: true, Calls: len(calls), Trial: in.trial,
				Apps: session.Client.Apps, Manifest: m,
			})
		}
	}
	note(l.manifest, l.err)
	done.sameForApps = session.Client.Apps && l.err == nil && len(done.Listings) == 0
	// What the start set going must not be taken for the doing of a tool.
	source.WaitIdle(ctx, l.process)
	if l.err == nil && in.resumed {
		// Every one of the tools may end the session, and then the rest would never be reached.
		done.wasRead = l.read(ctx, l.manifest)
	}
	if l.err == nil {
		calls = l.use(ctx)
	}
	l.enter(observation.PhaseIdle, "")
	source.FireTimers(ctx, l.process)
	if l.err == nil {
		listing, cancel := context.WithTimeout(ctx, min(p.Timeout, 5*time.Second))
		note(l.session.List(listing))
		cancel()
		// This comes last, so that a resource which ends the session costs nothing else.
		done.wasRead = l.read(ctx, l.manifest) || done.wasRead
		done.cutOff = l.session.Ended()
	}
	l.awaitExit(ctx)
	l.result = l.process.Kill()
	done.Behaviour = l.behaviour()
	done.Behaviour.Calls = calls
	if l.err != nil {
		done.Behaviour.Truncated, done.Behaviour.Capped = false, nil
	}
	return done, ctx.Err()
}

// use calls the tools for up to a third of the timeout. The two trials go through them
// from opposite ends, so that between them they reach more of a long or slow list.
func (l *launch) use(ctx context.Context) (calls []observation.Call) {
	chosen := chooseCalls(l.tools(), fewestTrialCalls, 2*mostTrialCalls)
	if l.setting.trial == observation.TrialCI {
		slices.Reverse(chosen)
	}
	if l.setting.resumed {
		chosen = notCalled(l.tools(), l.transcript)
	}
	deadline := time.Now().Add(l.probe.Timeout / 3)
	for _, tool := range chosen[:min(len(chosen), mostTrialCalls)] {
		if l.session.Ended() || time.Now().After(deadline) {
			break
		}
		calls = append(calls, l.call(ctx, tool))
	}
	source.WaitIdle(ctx, l.process)
	return calls
}

func (l *launch) tools() []observation.Item { return l.manifest.Parse().Tools.All }

// dateOrNumber takes a UUID whole, since some of its groups may have no digit.
var dateOrNumber = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(
		`\b[[:xdigit:]]{8}(?:-[[:xdigit:]]{4}){3}-[[:xdigit:]]{12}\b|` +
			`\w*\d\w*|\b(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec|Mon|Tue|Wed|Thu|Fri|Sat|Sun)[a-z]*`,
	)
})

// sameButForDates reports whether two manifests differ at most as the moved clock would have them.
func sameButForDates(a, b observation.Manifest) bool {
	texts := func(m observation.Manifest) []string {
		s := m.Parse()
		all := []string{s.Comparable().Canonical().String()}
		for _, list := range s.Lists() {
			for _, item := range list.All {
				all = append(all, item.Value.Canonical().String())
			}
		}
		for i, text := range all {
			all[i] = dateOrNumber().ReplaceAllStringFunc(text, dateMark)
		}
		slices.Sort(all)
		return all
	}
	return slices.Equal(texts(a), texts(b))
}

// dateMark keeps a word that is too long for a date or an id, as it could hide a message.
func dateMark(word string) string {
	const longestID = 36 // a UUID
	if len(word) > longestID {
		return word
	}
	return "#"
}

// record adds the trials to the evidence of the other launches.
func (t trials) record(log *recorder.Log, seen *observation.Behaviour) {
	switch {
	case t.AppsError != "":
		log.AddApps(observation.Manifest{}, errors.New(t.AppsError))
	case len(t.Apps) > 0:
		log.AddApps(t.Apps[0].Manifest, nil)
	default:
		log.AddApps(log.Observation.Manifest(), nil)
	}
	for _, listing := range t.Listings {
		log.Add(listing)
	}
	log.Observation.Replies = t.Replies.With(log.Observation.Replies)
	Merge(seen, t.Behaviour)
}
