package remote

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/recorder"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// readsAtOnce bounds the requests for prompts and resources that are under way.
const readsAtOnce = 4

// asAppsClient lists in a second session, which declares MCP Apps, and reads prompts and resources there.
// private is set if a credential was sent.
func (p Probe) asAppsClient(ctx context.Context, via *link, log *recorder.Log, private bool) {
	first := log.Observation.Manifest()
	p.Session.Handshake = recorder.SameHandshake(first)
	p.Session.Client.Apps = true
	var listed observation.Manifest
	err := p.session(ctx, via, p.URL, func(s *recorder.Session) (err error) {
		listed, err = s.List(ctx)
		if err == nil {
			log.Observation.Replies = p.read(ctx, s, listed, first, private)
		}
		return err
	})
	log.AddApps(listed, err)
	if err == nil {
		return
	}
	// Turning that client away must not keep the rest from being read. If this fails too, the report says so.
	p.Session.Client.Apps = false
	_ = p.session(ctx, via, p.URL, func(s *recorder.Session) error {
		log.Observation.Replies = p.read(ctx, s, first, first, private)
		return nil
	})
}

// read asks for what a session has listed, for up to a third of the timeout.
func (p Probe) read(
	ctx context.Context, s *recorder.Session, listed, first observation.Manifest, private bool,
) *observation.Replies {
	ctx, cancel := context.WithTimeout(ctx, p.Timeout/3)
	defer cancel()
	transcript := &recorder.Transcript{Secrets: p.Secrets, Excerpter: p.Excerpter}
	var group errgroup.Group
	group.SetLimit(readsAtOnce)
	for _, q := range transcript.Questions(listed, func(string) bool { return private }) {
		group.Go(func() error {
			if s.CanRead() && ctx.Err() == nil {
				s.Read(ctx, q, transcript)
			}
			return nil
		})
	}
	_ = group.Wait() // a failure is part of the transcript
	replies := transcript.Replies(first)
	replies.Private = private
	return replies
}
