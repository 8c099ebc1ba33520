package store

import (
	"context"
	"time"
)

// Token is a named credential for the daemon. Only its hash is kept.
type Token struct {
	Name      string    `json:"name"`
	Role      string    `json:"role"`
	CreatedAt time.Time `json:"created_at"`
	Hash      string    `json:"-"`
}

const tokenColumns = "name, role, created_at, hash"

func (t *Token) fields() []any { return []any{&t.Name, &t.Role, instant{&t.CreatedAt}, &t.Hash} }

// AddToken stores a token, and reports whether its name was free.
func (tx *Tx) AddToken(ctx context.Context, t *Token) (bool, error) {
	n, err := tx.exec(ctx, insert("tokens", tokenColumns)+" ON CONFLICT DO NOTHING", t.fields()...)
	return n == 1, err
}

// RemoveToken returns the token that it removed, or [ErrNotFound].
func (tx *Tx) RemoveToken(ctx context.Context, name string) (Token, error) {
	return one[Token](ctx, tx.Reader, `DELETE FROM tokens WHERE name = $1 RETURNING `+tokenColumns, name)
}

// Tokens returns every token, by name.
func (r Reader) Tokens(ctx context.Context) ([]Token, error) {
	return all[Token](ctx, r, `SELECT `+tokenColumns+` FROM tokens ORDER BY name`)
}

// Token returns the token with a hash, or [ErrNotFound].
func (r Reader) Token(ctx context.Context, hash string) (Token, error) {
	return one[Token](ctx, r, `SELECT `+tokenColumns+` FROM tokens WHERE hash = $1`, hash)
}

// Session is a browser that has signed in. It is good only while its token is.
type Session struct {
	// Hash is that of the cookie, and Token that of the token.
	Hash, Token, Name string
	EndsAt            time.Time
}

const sessionColumns = "hash, token, name, ends_at"

func (s *Session) fields() []any { return []any{&s.Hash, &s.Token, &s.Name, instant{&s.EndsAt}} }

// AddSession stores a session.
func (tx *Tx) AddSession(ctx context.Context, s *Session) error {
	return tx.put(ctx, "sessions", "hash", sessionColumns, s.fields())
}

// EndSession ends one session, and forgets any that have run out.
func (tx *Tx) EndSession(ctx context.Context, hash string, now time.Time) error {
	_, err := tx.exec(ctx, `DELETE FROM sessions WHERE hash = $1 OR ends_at <= $2`, hash, at(now))
	return err
}

// Session returns a session that has not ended, or [ErrNotFound].
func (r Reader) Session(ctx context.Context, hash string, now time.Time) (Session, error) {
	return one[Session](ctx, r, `SELECT `+sessionColumns+` FROM sessions WHERE hash = $1 AND ends_at > $2`, hash, at(now))
}
