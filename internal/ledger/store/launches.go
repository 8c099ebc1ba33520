package store

import (
	"cmp"
	"context"
	"math"
	"time"
)

// Launch is one start of a server by a guard.
type Launch struct {
	ID      int64  `json:"id"`
	Server  string `json:"server"`
	Version string `json:"version"`
	// Tree is as in a point. It is "" for a remote.
	Tree string `json:"tree"`
	// Token is the token's name.
	Token string    `json:"token"`
	Host  string    `json:"host"`
	At    time.Time `json:"at"`
	// Audit is set if the guard pinned nothing, so that what ran is not known for sure.
	Audit bool `json:"audit,omitempty"`
}

const launchColumns = "id, server, version, tree, token, host, made_at, audit"

func (l *Launch) fields() []any {
	return []any{&l.ID, &l.Server, &l.Version, &l.Tree, &l.Token, &l.Host, instant{&l.At}, &l.Audit}
}

// AddLaunch stores a launch, unless one with the same nonce is there.
func (tx *Tx) AddLaunch(ctx context.Context, l Launch, nonce string) (err error) {
	if l.ID, err = tx.next(ctx, "launch"); err != nil {
		return err
	}
	statement := insert("launches", launchColumns+", nonce") + ` ON CONFLICT (nonce) DO NOTHING`
	_, err = tx.exec(ctx, statement, append(l.fields(), nonce)...)
	return err
}

// LaunchQuery selects launches. A field that is left out selects all, apart from Limit.
type LaunchQuery struct {
	Server, Version, Tree string
	// Before selects those with a lower ID.
	Before int64
	Limit  int
}

// Launches returns those that a query selects, the last to be recorded first.
func (r Reader) Launches(ctx context.Context, q LaunchQuery) ([]Launch, error) {
	// Only a plain comparison lets the database use an index.
	condition := `$1 IN ('', server) AND $2 IN ('', tree)`
	if q.Tree != "" {
		condition = `$1 IN ('', server) AND tree = $2`
	} else if q.Server != "" {
		condition = `server = $1 AND $2 IN ('', tree)`
	}
	return all[Launch](ctx, r, `SELECT `+launchColumns+` FROM launches WHERE `+condition+`
		AND $3 IN ('', version) AND id < $4 ORDER BY id DESC LIMIT $5`,
		q.Server, q.Tree, q.Version, cmp.Or(q.Before, math.MaxInt64), q.Limit)
}

// LaunchedTree is a probed tree that a guard has started.
type LaunchedTree struct{ Server, Tree string }

func (t *LaunchedTree) fields() []any { return []any{&t.Server, &t.Tree} }

// LaunchedTrees returns those that were started after a time.
func (r Reader) LaunchedTrees(ctx context.Context, since time.Time) ([]LaunchedTree, error) {
	return all[LaunchedTree](ctx, r, `SELECT server, tree
		FROM (SELECT DISTINCT server, tree FROM launches WHERE made_at > $1 AND tree <> '') l
		WHERE EXISTS (SELECT 1 FROM points p WHERE p.server = l.server AND p.tree = l.tree) ORDER BY 1, 2`, at(since))
}

// DropLaunches forgets those from before a time.
func (tx *Tx) DropLaunches(ctx context.Context, before time.Time) error {
	_, err := tx.exec(ctx, `DELETE FROM launches WHERE made_at < $1`, at(before))
	return err
}
