package store

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/trust"
)

type factRow trust.Fact

func (f *factRow) fields() []any { return []any{asJSON(f)} }

// AddFact stores a fact, and adds the servers that it is about if they are new.
func (tx *Tx) AddFact(ctx context.Context, f *trust.Fact) error {
	id, err := tx.next(ctx, "fact")
	if err != nil {
		return err
	}
	for _, server := range []string{f.Server, cmp.Or(f.Target.Server, f.Server)} {
		if err := tx.AddServer(ctx, server); err != nil {
			return err
		}
	}
	_, err = tx.exec(ctx, insert("facts", "id, server, target, body"), id, f.Server, f.Target.Server, asJSON(f))
	return err
}

type installedRow struct {
	tree string
	trust.Ref
}

func (i *installedRow) fields() []any { return []any{&i.tree, &i.Server, &i.Version} }

// Records returns all that is on record about a server.
func (r Reader) Records(ctx context.Context, server string) (records trust.Records, err error) {
	if records.Points, err = r.Points(ctx, server); err != nil {
		return records, err
	}
	facts, err := all[factRow](ctx, r, `SELECT body FROM facts WHERE server = $1 OR target = $1 ORDER BY id`, server)
	if err != nil {
		return records, err
	}
	records.Facts = convert(facts, func(f factRow) trust.Fact { return trust.Fact(f) })
	records.Decisions, err = r.decisions(ctx,
		`server IN (SELECT server FROM facts WHERE target = $1 UNION SELECT $1) ORDER BY id`, server)
	if err != nil || len(records.Points) == 0 {
		return records, err
	}
	installed, err := all[installedRow](ctx, r, `SELECT tree, package, i.version FROM installed i
		WHERE tree IN (SELECT tree FROM points WHERE server = $1) AND EXISTS (SELECT 1 FROM servers WHERE id = package)
		ORDER BY 1, 2, 3`, server)
	records.Installed = map[string][]trust.Ref{}
	for _, i := range installed {
		records.Installed[i.tree] = append(records.Installed[i.tree], i.Ref)
	}
	return records, err
}

// rowsAtOnce keeps a statement within the databases' limits on parameters.
const rowsAtOnce = 300

// placeholders returns "$1, $2" and so on, for count values that follow so many others.
func placeholders(after, count int) string {
	places := make([]string, count)
	for i := range places {
		places[i] = fmt.Sprint("$", after+i+1)
	}
	return strings.Join(places, ", ")
}

// KnownServers returns those of some ids that anything is on record about.
func (r Reader) KnownServers(ctx context.Context, ids []string) (known []string, err error) {
	for some := range slices.Chunk(ids, rowsAtOnce) {
		found, err := column[string](ctx, r, `SELECT id FROM servers WHERE id IN (`+placeholders(0, len(some))+`)`,
			convert(some, func(id string) any { return id })...)
		if err != nil {
			return nil, err
		}
		known = append(known, found...)
	}
	return known, nil
}

// InstalledVersions returns the versions of a package that some tree has.
func (r Reader) InstalledVersions(ctx context.Context, pkg string) ([]string, error) {
	return column[string](ctx, r, `SELECT DISTINCT version FROM installed WHERE package = $1 ORDER BY 1`, pkg)
}

// InstalledBy returns the servers that have ever had a release in their tree.
func (r Reader) InstalledBy(ctx context.Context, pkg trust.Ref) ([]string, error) {
	return column[string](ctx, r, `SELECT DISTINCT server FROM points
		WHERE tree IN (SELECT tree FROM installed WHERE package = $1 AND version = $2) ORDER BY 1`, pkg.Server, pkg.Version)
}
