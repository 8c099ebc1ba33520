// Package tokens makes and removes the named tokens with which people and programs call the daemon.
package tokens

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"regexp"
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Role says what a token may do. Each includes those before it.
type Role string

// The roles.
const (
	RoleRead   Role = "read"   // read everything
	RoleGuard  Role = "guard"  // queue a package's probe and send a guard's records, at a bounded rate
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

// Prefix starts every named token, so that scanners can tell one that has leaked.
const Prefix = "mcpsonde_"

// Hash needs no salt or stretching, since what it hashes is random.
func Hash(secret string) string {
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

	if !slices.Contains(Roles(), role) {
		return Issued{}, trust.Refuse(trust.Invalid, "%.40q is not a role: use read, guard, probe, decide or admin", role)
	}
	if !regexp.MustCompile(`^[\pL\pN]([\pL\pM\pN .@_+'-]{0,98}[\pL\pM\pN._])?$`).MatchString(name) {
		return Issued{}, trust.Refuse(trust.Invalid,
			"a token's name has at most 100 letters, digits, spaces and . @ _ + ' -, and starts with a letter or digit")
	}
	issued := Issued{name, role, Prefix + rand.Text()}
	var free bool
	err := s.Update(ctx, func(tx *store.Tx) (err error) {
		token := store.Token{Name: name, Role: string(role), Hash: Hash(issued.Token)}
		token.CreatedAt = time.Now().Truncate(time.Second)
		free, err = tx.AddToken(ctx, &token)
		return err
	})
	if err == nil && !free {
		return Issued{}, trust.Refuse(trust.Invalid,
			"there is already a token called %s: remove it first, or choose another name", name)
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
		err = trust.Refuse(trust.Unknown, "there is no token called %.100q; `mcpsonde token ls` lists them", name)
	}
	return removed, err
}
