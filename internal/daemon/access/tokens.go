package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
)

// Role says what a token may do. Each includes those before it.
type Role string

// The roles.
const (
	RoleRead   Role = "read"   // read everything
	RoleGuard  Role = "guard"  // queue a package's probe and send a guard's reports, at a bounded rate
	RoleProbe  Role = "probe"  // queue any probe, and manage watches
	RoleDecide Role = "decide" // approve, waive, deny and revoke
	RoleAdmin  Role = "admin"  // manage tokens
)

// Roles returns the roles, lowest first.
func Roles() []Role { return []Role{RoleRead, RoleGuard, RoleProbe, RoleDecide, RoleAdmin} }

// Includes reports whether r may do what another role may. The empty role may do nothing.
func (r Role) Includes(other Role) bool {
	return r != "" && slices.Index(Roles(), r) >= slices.Index(Roles(), other)
}

// Caller is whoever sent a request. The zero value is a stranger.
type Caller struct {
	// Name is that of a named token, and "" for the daemon's own.
	Name string
	Role Role
	// token is the hash of the token that was shown, if one was.
	token string
}

// Author returns the name to keep with a decision. A named token cannot claim another.
func (c Caller) Author(claimed string) string { return cmp.Or(c.Name, claimed) }

// Lacks says, for people, why the caller may not do what takes a role.
func (c Caller) Lacks(needed Role) string {
	return fmt.Sprintf("this takes a token with the role %s, and yours has the role %s", needed, c.Role)
}

// namedPrefix starts every named token, so that scanners can tell one that has leaked.
const namedPrefix = "mcpsonde_"

// hashOf needs no salt or stretching, since what it hashes is random.
func hashOf(secret string) string {
	sum := sha256.Sum256([]byte(secret))
	return hex.EncodeToString(sum[:])
}

// Issued is a new token. This is the only time that it is known.
type Issued struct {
	Name  string `json:"name"`
	Role  Role   `json:"role"`
	Token string `json:"token"`
}

// Issue makes a named token.
func Issue(ctx context.Context, s *store.Store, name string, role Role) (Issued, error) {
	refuse := func(format string, args ...any) (Issued, error) {
		return Issued{}, &ledger.Error{Problem: ledger.Invalid, Message: fmt.Sprintf(format, args...)}
	}
	if !slices.Contains(Roles(), role) {
		return refuse("%.40q is not a role: use read, guard, probe, decide or admin", role)
	}
	if !regexp.MustCompile(`^[\pL\pN]([\pL\pM\pN .@_+'-]{0,98}[\pL\pM\pN._])?$`).MatchString(name) {
		return refuse(
			"a token's name has at most 100 letters, digits, spaces and . @ _ + ' -, and starts with a letter or digit",
		)
	}
	issued, free := Issued{name, role, namedPrefix + rand.Text()}, false
	err := s.Update(ctx, func(tx *store.Tx) (err error) {
		free, err = tx.AddToken(
			ctx,
			&store.Token{
				Name:      name,
				Role:      string(role),
				CreatedAt: time.Now().Truncate(time.Second),
				Hash:      hashOf(issued.Token),
			},
		)
		return err
	})
	if err == nil && !free {
		return refuse("there is already a token called %s: remove it first, or choose another name", name)
	}
	return issued, err
}

// Remove ends a named token, and with it the browser sessions that it opened.
func Remove(ctx context.Context, s *store.Store, name string) (removed store.Token, err error) {
	err = s.Update(ctx, func(tx *store.Tx) error {
		removed, err = tx.RemoveToken(ctx, name)
		return err
	})
	if errors.Is(err, store.ErrNotFound) {
		err = &ledger.Error{
			Problem: ledger.Unknown,
			Message: fmt.Sprintf("there is no token called %.100q; `mcpsonde token ls` lists them", name),
		}
	}
	return removed, err
}

// Identify returns whose a token is. It asks the store each time, so that a
// removed token is refused at once on every host.
func (g *Guard) Identify(ctx context.Context, token string) (Caller, error) {
	if !g.isOwn(hashOf(token)) && !strings.HasPrefix(token, namedPrefix) {
		return Caller{}, nil
	}
	return g.holderOf(ctx, hashOf(token))
}

func (g *Guard) isOwn(hash string) bool {
	return subtle.ConstantTimeCompare([]byte(hash), []byte(hashOf(g.token))) == 1
}

func (g *Guard) holderOf(ctx context.Context, hash string) (Caller, error) {
	if g.isOwn(hash) {
		return Caller{Role: RoleAdmin, token: hash}, nil
	}
	t, err := g.store.Token(ctx, hash)
	if errors.Is(err, store.ErrNotFound) {
		err = nil
	}
	return Caller{Name: t.Name, Role: Role(t.Role), token: t.Hash}, err
}
