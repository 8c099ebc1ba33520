package remote

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// readsAtOnce bounds the requests for prompts and resources that are under way.
	readsAtOnce = 4
	// mostResumes bounds the sessions that go on from one that a reply has ended.
	mostResumes = 2
)

// asAppsClient lists in a second session, which declares MCP Apps, and reads prompts and resources there.
// What only a plain client is offered is read as that. private is set if a credential was sent.
func (p Probe) asAppsClient(ctx context.Context, via *link, log *recorder.Log, private bool) {
	first := log.Observation.Manifest()
	p.Session.Handshake = recorder.SameHandshake(first)
	withApps := p
	withApps.Session.Client.Apps = true
	transcript := &recorder.Transcript{Secrets: p.Secrets, Excerpter: p.Excerpter, Guess: p.Guess}
	spared := func(string) bool { return private }

	var (
		listed      observation.Manifest
		asked, lost []recorder.Question
	)
	err := withApps.session(ctx, via, p.URL, func(s *recorder.Session) (err error) {
		if listed, err = s.List(ctx); err != nil {
			return err
		}
		asked = transcript.Questions(listed, spared)
		lost = p.read(ctx, s, asked, transcript)
		return nil
	})
	log.AddApps(listed, err)
	withApps.resume(ctx, via, lost, transcript)

	rest := slices.DeleteFunc(transcript.Questions(first, spared), func(q recorder.Question) bool {
		return slices.ContainsFunc(asked, q.Same)
	})
	if len(rest) > 0 {
		lost = nil
		// If this fails, the report says what was not read.
		_ = p.session(ctx, via, p.URL, func(s *recorder.Session) error {
			lost = p.read(ctx, s, rest, transcript)
			return nil
		})
		p.resume(ctx, via, lost, transcript)
	}
	log.Observation.Replies = transcript.Replies(first)
	log.Observation.Replies.Private = private
}

// read asks for up to a third of the timeout. If a reply ends the session, as one
// that is too large does, it returns the questions that have no answer.
func (p Probe) read(
	ctx context.Context, s *recorder.Session, questions []recorder.Question, transcript *recorder.Transcript,
) []recorder.Question {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout/3)
	defer cancel()
	var group errgroup.Group
	group.SetLimit(readsAtOnce)
	for _, q := range questions {
		group.Go(func() error {
			if s.CanRead() && ctx.Err() == nil {
				s.Read(ctx, q, transcript)
			}
			return nil
		})
	}
	_ = group.Wait() // a failure is part of the transcript
	if !s.Ended() {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(questions), func(q recorder.Question) bool {
		outcome := transcript.Outcome(q.Kind, q.Name)
		return outcome == observation.OutcomeOK || outcome == observation.OutcomeError
	})
}

// resume asks one at a time, so that the question that ends a session is known and can be passed over.
func (p Probe) resume(ctx context.Context, via *link, questions []recorder.Question, transcript *recorder.Transcript) {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout/3)
	defer cancel()
	for range mostResumes {
		if len(questions) == 0 || ctx.Err() != nil {
			return
		}
		// If this fails, the report says what was not read.
		_ = p.session(ctx, via, p.URL, func(s *recorder.Session) error {
			for len(questions) > 0 && s.CanRead() && ctx.Err() == nil {
				s.Read(ctx, questions[0], transcript)
				questions = questions[1:]
			}
			return nil
		})
	}
}
