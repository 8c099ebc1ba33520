package boot

import (
	"context"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

func (p *Probe) newTranscript() *recorder.Transcript {
	return &recorder.Transcript{Secrets: p.Secrets, Excerpter: p.Excerpter, Guess: GuessArgument, FillsTemplates: true}
}

// sameSession returns the settings for another session like a launch's own. It does not negotiate
// again, since a slow start could then end in the other era, or in none.
func (l *launch) sameSession() recorder.Config {
	session := l.config
	session.Handshake = recorder.SameHandshake(l.manifest)
	return session
}

// read asks for a manifest's prompts and resources, for up to a third of the timeout. It
// reports whether the session lasted.
func (l *launch) read(ctx context.Context, m observation.Manifest) bool {
	questions := l.transcript.Questions(m, inHome)
	if l.setting.resumed {
		questions = notRead(m, l.transcript)
	}
	deadline := time.Now().Add(l.probe.Timeout / 3)
	for _, q := range questions {
		if !l.session.CanRead() || time.Now().After(deadline) {
			break
		}
		l.enter(observation.PhaseCall, q.Name)
		reading, cancel := context.WithTimeout(ctx, callTimeout)
		l.session.Read(reading, q, l.transcript)
		cancel()
	}
	if len(questions) == 0 {
		return true
	}
	source.WaitIdle(ctx, l.process)
	return !l.session.Ended()
}

// notRead returns the questions that no session has got as far as.
func notRead(m observation.Manifest, transcript *recorder.Transcript) []recorder.Question {
	return slices.DeleteFunc(transcript.Questions(m, inHome), func(q recorder.Question) bool {
		return transcript.Outcome(q.Kind, q.Name) != ""
	})
}

// notCalled returns the tools that the trials are meant to call, and have not got as far as.
func notCalled(tools []observation.Item, transcript *recorder.Transcript) []observation.Item {
	return slices.DeleteFunc(chooseCalls(tools, 0, 2*mostTrialCalls), func(tool observation.Item) bool {
		return transcript.Outcome(observation.ToolReply, tool.Name) != ""
	})
}

// inHome holds for a file of the sandbox's own. It is not the server's text, and asking for a decoy
// would get an honest server accused of reading it.
func inHome(uri string) bool {
	u, err := url.Parse(uri)
	return err == nil && u.Scheme == "file" && strings.HasPrefix(path.Clean(u.Path)+"/", sandbox.Home+"/")
}

// asAppsClient starts the server as at first, but for a client that declares MCP Apps, and reads
// what that is offered. It also makes the calls, if no trial could.
func (p *Probe) asAppsClient(ctx context.Context, first *launch, t *trials, transcript *recorder.Transcript) error {
	session := first.sameSession()
	session.Client.Apps = true
	l, err := p.start(ctx, first.recipe, session, setting{})
	if err != nil {
		return err
	}
	defer l.close()
	l.transcript = transcript
	if l.err == nil {
		l.run(ctx, time.Now().Add(p.Timeout))
	}
	var calls []observation.Call
	if l.err != nil {
		l.explainFailure(ctx)
		t.appsFailure, t.AppsError = l.err, p.Secrets.String(l.err.Error())
	} else {
		if len(t.Behaviour.Calls) == 0 {
			calls = l.use(ctx)
		}
		l.read(ctx, l.manifest)
		l.result = l.process.Kill()
		if !sameButForDates(l.manifest, first.manifest) {
			t.setApps(l.manifest)
		}
	}
	if seen := l.behaviour(); seen != nil {
		// Like a trial's events, these are compared only with those of a probe that did the same.
		for i := range seen.Events {
			seen.Events[i].Trial = observation.TrialToday
		}
		seen.Calls = calls
		Merge(t.Behaviour, seen)
	}
	return ctx.Err()
}

// setApps notes that a client with MCP Apps has a listing of its own. What such a client
// was shown in a trial then counts only if it differs from that.
func (t *trials) setApps(m observation.Manifest) {
	t.Apps = []observation.Listing{{Manifest: m}}
	t.Listings = slices.DeleteFunc(t.Listings, func(l observation.Listing) bool {
		return l.Apps && sameButForDates(l.Manifest, m)
	})
	for i, l := range t.Listings {
		if l.Apps {
			t.Listings[i].Client = observation.AppsClient
		}
	}
}
