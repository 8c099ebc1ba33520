package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

// Member is a package of a tree.
type Member struct {
	trust.Ref
	// Path is how it came in, as NAME@VERSION from the probed package to itself. It is nil if that is not known.
	Path []string
}

// HasTree reports whether a tree's packages are stored.
func (r Reader) HasTree(ctx context.Context, tree string) (bool, error) {
	known, err := column[string](ctx, r, `SELECT tree FROM installed WHERE tree = $1 LIMIT 1`, tree)
	return len(known) > 0, err
}

// AddTree stores the packages of a tree.
func (tx *Tx) AddTree(ctx context.Context, tree string, members []Member) error {
	for some := range slices.Chunk(members, rowsAtOnce) {
		rows, values := make([]string, len(some)), []any{tree}
		for i, m := range some {
			rows[i] = "($1, " + placeholders(len(values), 3) + ")"
			values = append(values, m.Server, m.Version, strings.Join(m.Path, pathSeparator))
		}
		statement := `INSERT INTO installed (tree, package, version, path) VALUES ` + strings.Join(rows, ", ")
		if _, err := tx.exec(ctx, statement+` ON CONFLICT DO NOTHING`, values...); err != nil {
			return err
		}
	}
	return nil
}

// pathSeparator is in no package's name or version.
const pathSeparator = "\n"

// Holding is a time when a probe found some release of a package in a server's tree.
type Holding struct {
	Tree, PackageVersion string
	FirstSeen, LastSeen  time.Time
	path                 string
	// Release is the cached standing of the server's release.
	Release Cached
}

// Path is [Member.Path].
func (h Holding) Path() []string {
	if h.path == "" {
		return nil
	}
	return strings.Split(h.path, pathSeparator)
}

func (h *Holding) fields() []any {
	own := []any{&h.Tree, &h.PackageVersion, instant{&h.FirstSeen}, instant{&h.LastSeen}, &h.path}
	return append(own, h.Release.fields()...)
}

// Holdings visits each point that has one of some versions of a package. visit must not use the store.
func (r Reader) Holdings(ctx context.Context, pkg string, versions []string, visit func(Holding)) error {
	for some := range slices.Chunk(versions, rowsAtOnce) {
		query := `SELECT i.tree, i.version, first_seen, last_seen, path, ` + cachedColumns + ` FROM installed i
			JOIN points p ON p.tree = i.tree
			JOIN standings t ON t.server = p.server AND t.version = p.version
			JOIN servers s ON s.id = p.server
			WHERE package = $1 AND i.version IN (` + placeholders(1, len(some)) + `)`
		values := append([]any{pkg}, convert(some, func(version string) any { return version })...)
		if err := each(ctx, r, visit, query, values...); err != nil {
			return err
		}
	}
	return nil
}

// Launcher sums up the launches of a tree by one token on one host.
type Launcher struct {
	Tree  string `json:"-"`
	Token string `json:"token"`
	Host  string `json:"host"`
	Times int    `json:"times"`
	// At is the latest.
	At time.Time `json:"at"`
}

func (l *Launcher) fields() []any { return []any{&l.Tree, &l.Token, &l.Host, &l.Times, instant{&l.At}} }

// Launchers returns those of each tree that has any version of a package.
func (r Reader) Launchers(ctx context.Context, pkg string) ([]Launcher, error) {
	return all[Launcher](ctx, r, `SELECT tree, token, host, count(*), max(made_at) FROM launches l
		WHERE EXISTS (SELECT 1 FROM installed i WHERE i.tree = l.tree AND package = $1)
		GROUP BY tree, token, host ORDER BY 5 DESC, token, host`, pkg)
}
