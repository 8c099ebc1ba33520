package ledger

import (
	"fmt"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/databases"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// BenchmarkDependents has 10,000 servers, each with a tree of its own of 114 packages.
func BenchmarkDependents(b *testing.B) {
	const trees, packages = 10_000, 114
	d := newDriver(b, databases.SQLite(b))
	o := seen("1.0.0", remote.Honest)
	o.Package = &observation.Package{Ecosystem: observation.NPM, Name: "forecast", Resolved: true}
	for i := range packages {
		library := observation.Dependency{Name: fmt.Sprint("lib-", i), Version: "1.0.0", Direct: true}
		o.Package.Dependencies = append(o.Package.Dependencies, library)
	}
	d.record(o)

	_, db := d.store.Handles()
	for _, table := range []string{"servers", "points", "standings", "installed"} {
		var rest string // every column but the first, which is the id of the server or the tree
		d.must(db.QueryRow(`SELECT group_concat(name) FROM pragma_table_info($1) WHERE cid > 0`, table).Scan(&rest))
		_, err := db.Exec(`WITH RECURSIVE copies(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM copies WHERE n + 1 < $1)
			INSERT INTO `+table+` SELECT 'npm:server-' || n, `+rest+` FROM copies, `+table, trees)
		d.must(err)
	}
	_, err := db.Exec(`UPDATE points SET tree = server WHERE server LIKE 'npm:server-%';
		UPDATE standings SET body = replace(body, 'npm:forecast', server);
		UPDATE installed SET version = '1.0.1' WHERE package = 'npm:lib-0' AND tree LIKE '%7'`)
	d.must(err)

	for library, holders := range map[string]int{"npm:lib-0": trees / 10, "npm:lib-1": trees} {
		b.Run(fmt.Sprint(holders, " holders"), func(b *testing.B) {
			matches := func(version string) bool { return holders == trees || version == "1.0.1" }
			for b.Loop() {
				found, err := d.Dependents(b.Context(), library, matches)
				d.must(err)
				d.must(d.AddLaunches(b.Context(), library, found))
				if len(found) != holders {
					b.Fatalf("%d hold it", len(found))
				}
			}
		})
	}
}
