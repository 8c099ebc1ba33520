package store

import (
	"context"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

const pointColumns = "server, seq, touched, version, ecosystem, published_at, integrity, tree, recipe, deep, complete, " +
	"digest, manifest_digest, first_seen, last_seen, probes, doubted, judgement"

type pointRow trust.Point

func (p *pointRow) fields() []any {
	return []any{
		&p.Server, &p.Seq, &p.Touched, &p.Version, &p.Ecosystem, instant{&p.PublishedAt}, &p.Integrity, &p.Tree,
		&p.Recipe, &p.Deep, &p.Complete, &p.Digest, &p.ManifestDigest, instant{&p.FirstSeen}, instant{&p.LastSeen},
		&p.Probes, &p.Doubted, asJSON(&p.Judgement),
	}
}

// Points returns a server's points in the order that they first appeared.
func (r Reader) Points(ctx context.Context, server string) ([]*trust.Point, error) {
	rows, err := all[pointRow](ctx, r, `SELECT `+pointColumns+` FROM points WHERE server = $1 ORDER BY seq`, server)
	return convert(rows, func(p pointRow) *trust.Point { return (*trust.Point)(&p) }), err
}

func (r Reader) lastPoint(ctx context.Context, condition string, args ...any) (*trust.Point, error) {
	p, err := one[pointRow](ctx, r,
		`SELECT `+pointColumns+` FROM points WHERE `+condition+` ORDER BY touched DESC LIMIT 1`, args...)
	return (*trust.Point)(&p), err
}

// LastComplete returns the most recently probed point that has a tool list and
// the given recipe key, or [ErrNotFound].
func (r Reader) LastComplete(ctx context.Context, server, recipe string) (*trust.Point, error) {
	return r.lastPoint(ctx, `server = $1 AND recipe = $2 AND complete`, server, recipe)
}

// LastWithTree returns a server's most recently probed point that has a tree, or [ErrNotFound].
func (r Reader) LastWithTree(ctx context.Context, server, tree string) (*trust.Point, error) {
	return r.lastPoint(ctx, `server = $1 AND tree = $2`, server, tree)
}

// PutPoint stores a point, but not its observation.
func (tx *Tx) PutPoint(ctx context.Context, p *trust.Point) error {
	return tx.put(ctx, "points", "server, seq", pointColumns, (*pointRow)(p).fields())
}
