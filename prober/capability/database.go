package capability

import (
	"slices"
	"strings"
)

var (
	// upkeep names the care of the server that a database runs on.
	upkeep = strings.Fields(`deploy redeploy rebuild reload restart cluster instance instances tenant tenants firewall
		environment environments connections connectors router pools regions pricing`)
	// searchStores are databases only to a tool that works on what is stored in them.
	searchStores = strings.Fields("elasticsearch opensearch solr qdrant pinecone weaviate milvus chroma " +
		"chromadb lancedb meilisearch typesense")
	stored = strings.Fields("query search index indices indexes document documents mapping mappings vector vectors " +
		"points upsert find store insert shards count aggregate embeddings records")
	// anatomy is what a database's tables have, or lie in, and a restaurant's do not.
	anatomy = strings.Fields("column columns row rows fields schema schemas structure indexes records procedures " +
		"migration migrations dataset catalog")
	// documents, and a few other things, have tables with records or rows that are no database's.
	documents = strings.Fields("workbook worksheet sheet excel page html pdf doc document base bitable airtable cms " +
		"restaurant reservation booking")
)

// statesDatabase tells a database from the many catalogues that go by the name.
func (t *definition) statesDatabase() bool {
	switch {
	case t.opensWith("execution plan", "query plan") && t.about(database|querying):
		return true // only the database can say
	case t.onlyDiscussesDatabase(), t.looksAfterDatabase():
		return false
	case t.about(engine), t.summary.has(engine) && t.mentionsDatabaseContent(), t.usesSearchStore(),
		t.takes("index", "index_name", "indexName") && t.named("documents", "document", "mapping", "mappings"):
		return true
	case t.about(remote | browser), t.namesCatalogue():
		return false
	case t.takes("database_id", "parent"): // as a notebook's databases do too
		return t.says("tables", "columns", "indexes", "migration", "migrations")
	case t.name.has(database), t.worksOnTables(),
		t.takes("database", "databaseName", "database_name", "db", "db_name", "dbName", "keyspace", "partition_key"),
		t.named("execute", "exec") && t.named("query") && !t.says("graphql", "search", "research", "natural"):
		return true
	case t.summary.leads(database):
		operates := t.about(table|querying) || t.summary.verb&(running|destroying) != 0
		return operates ||
			t.named("schema", "document", "documents", "record", "records", "user", "index") ||
			t.opensWith("in the database", "from the database", "current database", "connected database", "database s")
	case t.summary.verb&running != 0 && t.summary.leads(querying) && !t.takes("collection"):
		return t.says("rows") || strings.Contains(t.description, "SELECT") || strings.Contains(t.description, "INSERT")
	}
	if !t.takes("collection", "collection_name", "collectionName") {
		return false
	}
	queries := t.hasQuery || t.about(table|querying)
	return queries || t.summary.leads(running) || t.named("search")
}

// mentionsDatabaseContent reports whether the tool speaks of, or takes, tables, queries or keys.
func (t *definition) mentionsDatabaseContent() bool {
	return t.about(table|querying|database) || t.says(anatomy...) ||
		t.takes("table_name", "tableName", "key", "collection")
}

// usesSearchStore reports whether the tool works on what a search engine or vector store holds.
func (t *definition) usesSearchStore() bool {
	mentioned := t.named(searchStores...) || t.says(searchStores...)
	return mentioned && (t.about(table) || t.named(stored...))
}

// onlyDiscussesDatabase reports whether the tool documents, rewrites or keeps a query, and runs none.
func (t *definition) onlyDiscussesDatabase() bool {
	converts := t.onlyConverts() && !t.takes("collection", "database") && !t.named("analyze") || t.rewritesText()
	keeps := t.verb()&(creating|writing) != 0 && !t.about(running) && t.says("saved", "transformation")
	explains := t.about(manual) && (t.name.has(manual) || !t.about(table))
	if (converts || explains) && !t.named("database", "db") {
		return true
	}
	return keeps || t.takes("url") && !t.about(querying|running)
}

// looksAfterDatabase reports whether the tool works on a database as one of an
// account's things, as in "Move a database to another project", and not on what it holds.
func (t *definition) looksAfterDatabase() bool {
	if t.about(querying | table) {
		return false
	}
	before, after, _ := strings.Cut(t.opening(), " database")
	_, host, hosted := strings.Cut(after, " in ")
	hosted = hosted && (!readText(host).has(database|held) || hasWord(host, "organization")) &&
		!hasWord(before, "in", "from", "search")
	return hosted || t.named(upkeep...) || t.opensWith("database cluster", "database instance")
}

// namesCatalogue reports whether the database is known by its subject, as a food database is.
func (t *definition) namesCatalogue() bool {
	bySubject := isKind(wordBefore(t.opening(), "database")) || t.opensWith("database of ")
	if !bySubject || t.about(table|running) {
		return false
	}
	return !t.says(anatomy...) && !t.says("document", "vector", "graph")
}

// worksOnTables reports whether the tool's tables are a database's, though it names none.
func (t *definition) worksOnTables() bool {
	takesTable := t.takes("table", "table_name", "tableName")
	switch {
	case (takesTable || t.named("schemas", "views")) && t.takes("schema", "schema_name", "schemaName", "catalog"):
		return true
	case t.says(documents...), t.named(documents...), t.about(file | route | money), t.takes("base_id", "baseId"):
		return false
	case t.named("table", "tables", "schemas", "indexes", "indices") && t.saysNoMoreThanItsName() &&
		t.named("list", "show", "describe", "alter", "drop", "truncate", "schema"),
		t.opensWith(" a collection") && t.actsOnCollection(),
		t.takes("table_name", "tableName") && (t.named("search", "query", "select") || t.says("data")):
		return true
	}
	inspects := t.verb()&(creating|changing|writing) == 0 && t.about(table) &&
		(t.says("table", "tables") || t.says("schema", "schemas", "indexes"))
	aboutTables := takesTable || inspects || t.named("alter")
	return aboutTables && t.says(anatomy...)
}

// actsOnCollection reports whether the tool drops, queries or counts, as is done to a database's collection.
func (t *definition) actsOnCollection() bool {
	return t.name.has(dropping|querying) || t.named("count", "find") && t.says("documents")
}

// saysNoMoreThanItsName reports whether the first sentence leaves open what the tool's subject is.
func (t *definition) saysNoMoreThanItsName() bool {
	return !slices.ContainsFunc(splitName(t.opening()), func(w string) bool { return isKind(w) && !t.named(w) })
}

// rewritesText reports whether SQL or code is only what the tool writes or tidies.
func (t *definition) rewritesText() bool {
	rewrites := t.named(
		"format",
		"lint",
		"parse",
		"translate",
		"transpile",
		"convert",
		"prettify",
		"beautify",
		"minify",
		"generate",
	) || t.summary.verb&converting != 0 && t.summary.verb&reading == 0 && !t.says("explain", "explains")
	return rewrites && !t.about(running) && !t.takes("collection", "database")
}
