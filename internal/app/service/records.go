package service

import (
	"context"
	"encoding/json"
	"io"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Records is what may be read just as it is stored, because no judgement goes
// into it. A server's state, history and evidence come from the ledger instead.
type Records interface {
	Watch(ctx context.Context, id string) (store.Watch, error)
	WatchesOf(ctx context.Context, server string) ([]store.Watch, error)
	FailingWatches(ctx context.Context, server string) ([]store.Watch, error)
	AwaitedWatches(ctx context.Context, limit int) ([]store.Watch, error)

	Job(ctx context.Context, id int64) (store.Job, error)
	PendingJobs(ctx context.Context, server string) ([]store.Job, error)
	LastEndedJob(ctx context.Context, server string) (store.Job, error)
	QueueDepth(ctx context.Context) (store.QueueDepth, error)
	LeaseHolders(ctx context.Context, now time.Time) ([]string, error)

	Events(ctx context.Context, after int64, limit int) ([]trust.Event, error)
	LatestAlerts(ctx context.Context, server string, limit int) ([]trust.Event, error)
	CountHidden(ctx context.Context) (int, error)
	Tokens(ctx context.Context) ([]store.Token, error)

	Export(ctx context.Context, w io.Writer) (rows int, err error)
	Verify(ctx context.Context) error
}

// Import fills an empty store from an export, and returns the number of rows.
func (s *Service) Import(ctx context.Context, r io.Reader) (int, error) {
	rows, err := s.store.Import(ctx, r)
	if err != nil {
		return 0, err
	}
	return rows, s.Upgrade(ctx)
}

// IssueToken makes a named token.
func (s *Service) IssueToken(ctx context.Context, name string, role tokens.Role) (tokens.Issued, error) {
	return tokens.Issue(ctx, s.store, name, role)
}

// RemoveToken ends a named token and its sessions.
func (s *Service) RemoveToken(ctx context.Context, name string) (store.Token, error) {
	return tokens.Remove(ctx, s.store, name)
}

const advicePrefix = "advice "

// RecallAdvice returns what [Service.KeepAdvice] was given under a key, or nil.
func (s *Service) RecallAdvice(ctx context.Context, key string) (json.RawMessage, error) {
	notes, _, err := store.Mark[json.RawMessage](ctx, s.store.Reader, advicePrefix+key)
	return notes, err
}

// KeepAdvice stores a model's notes. Nothing that judges reads them.
func (s *Service) KeepAdvice(ctx context.Context, key string, notes json.RawMessage) error {
	return s.store.Update(ctx, func(tx *store.Tx) error { return store.PutMark(ctx, tx, advicePrefix+key, notes) })
}
