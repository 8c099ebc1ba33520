package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// SessionLength is how long a browser stays signed in.
const SessionLength = 12 * time.Hour

// Session is a browser that has signed in. Its caller's name is never empty.
type Session struct {
	Caller
	// Cookie is the secret that the browser holds.
	Cookie string
}

// tokenOf seals which token opened a session. The daemon's own may be a password
// that somebody chose, so no plain hash of it may be stored.
func (g *Guard) tokenOf(cookie string, c Caller) string {
	if !g.isOwn(c.token) {
		return c.token
	}
	mac := hmac.New(sha256.New, []byte(cookie))
	mac.Write([]byte(g.token))
	return hex.EncodeToString(mac.Sum(nil))
}

// SignIn starts a session. claimed is the name to go by if the token has none.
func (g *Guard) SignIn(ctx context.Context, c Caller, claimed string, now time.Time) (*Session, error) {
	s := &Session{Caller: c, Cookie: rand.Text()}
	s.Name = c.Author(claimed)
	return s, g.store.Update(ctx, func(tx *store.Tx) error {
		row := store.Session{
			Hash:   tokens.Hash(s.Cookie),
			Token:  g.tokenOf(s.Cookie, c),
			Name:   s.Name,
			EndsAt: now.Add(SessionLength),
		}
		if err := tx.EndSession(ctx, "", now); err != nil {
			return err
		}
		return tx.AddSession(ctx, &row)
	})
}

// Session returns the session of a cookie. It is nil if that has ended, or if its
// token has been removed or changed.
func (g *Guard) Session(ctx context.Context, cookie string, now time.Time) (*Session, error) {
	row, err := g.store.Session(ctx, tokens.Hash(cookie), now)
	if errors.Is(err, store.ErrNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if own := (Caller{token: tokens.Hash(g.token)}); row.Token == g.tokenOf(cookie, own) {
		row.Token = own.token
	}
	c, err := g.holderOf(ctx, row.Token)
	if c.Role == "" {
		return nil, err
	}
	c.Name = row.Name
	return &Session{c, cookie}, nil
}

// SignOut ends a session for good.
func (g *Guard) SignOut(ctx context.Context, s *Session, now time.Time) error {
	return g.store.Update(ctx, func(tx *store.Tx) error { return tx.EndSession(ctx, tokens.Hash(s.Cookie), now) })
}
