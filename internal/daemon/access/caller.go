package access

import (
	"cmp"
	"context"
	"crypto/subtle"
	"errors"
	"fmt"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// Caller is whoever sent a request. The zero value is a stranger.
type Caller struct {
	// Name is that of a named token, and "" for the daemon's own.
	Name string
	Role tokens.Role
	// token is the hash of the token that was shown, if one was.
	token string
}

// Author returns the name to keep with a decision. A named token cannot claim another.
func (c Caller) Author(claimed string) string { return cmp.Or(c.Name, claimed) }

// Lacks says, for people, why the caller may not do what takes a role.
func (c Caller) Lacks(needed tokens.Role) string {
	return fmt.Sprintf("this takes a token with the role %s, and yours has the role %s", needed, c.Role)
}

// Identify returns whose a token is. It asks the store each time, so that a
// removed token is refused at once on every host.
func (g *Guard) Identify(ctx context.Context, token string) (Caller, error) {
	if !g.isOwn(tokens.Hash(token)) && !strings.HasPrefix(token, tokens.Prefix) {
		return Caller{}, nil
	}
	return g.holderOf(ctx, tokens.Hash(token))
}

func (g *Guard) isOwn(hash string) bool {
	return subtle.ConstantTimeCompare([]byte(hash), []byte(tokens.Hash(g.token))) == 1
}

func (g *Guard) holderOf(ctx context.Context, hash string) (Caller, error) {
	if g.isOwn(hash) {
		return Caller{Role: tokens.RoleAdmin, token: hash}, nil
	}
	t, err := g.store.Token(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return Caller{Name: t.Name, Role: tokens.Role(t.Role), token: t.Hash}, err
}
