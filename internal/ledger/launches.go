package ledger

import (
	"context"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

// longestLaunchedID keeps a server's id within what PostgreSQL can index.
const longestLaunchedID = 2000

// NoteLaunch records that a guard with the named token started a server some time ago.
func (l *Ledger) NoteLaunch(ctx context.Context, told permit.Launch, token string, ago time.Duration) error {
	if strings.ContainsRune(told.Nonce+told.Server+told.Version+told.Tree+told.Host, 0) {
		return trust.Refuse(trust.Invalid, "a launch must be told in text")
	}
	if len(told.Server) > longestLaunchedID {
		return trust.Refuse(trust.Invalid, "a server's id may have at most %d bytes", longestLaunchedID)
	}
	launch := store.Launch{
		Server: told.Server, Version: told.Version, Tree: told.Tree, Host: told.Host, Audit: told.Audit,
		Token: token, At: l.Now().Add(-ago),
	}
	return l.store.Update(ctx, func(tx *store.Tx) error { return tx.AddLaunch(ctx, launch, told.Nonce) })
}

// Launches returns those that a query selects, the last to be recorded first. A guard starts
// packages and remotes, so an entry in the MCP registry has those of what it now names.
func (l *Ledger) Launches(ctx context.Context, q store.LaunchQuery) ([]store.Launch, error) {
	if !trust.IsEntry(q.Server) {
		return l.store.Launches(ctx, q)
	}
	err := l.view(ctx, q.Server, func(h *trust.History, _ store.Reader) error {
		named := h.NamedBy(h.Standing(q.Version).Version)
		if named.Server == "" {
			return nil
		}
		q.Server = named.Server
		if q.Version != "" {
			q.Version = named.Version
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return l.store.Launches(ctx, q)
}
