package capability

import (
	"slices"
	"strings"
)

var (
	// upkeep names the care of the server that a database runs on.
	upkeep = strings.Fields(`deploy redeploy rebuild reload restart cluster instance instances tenant tenants firewall
		environment environments connections connectors router pools regions pricing hosting website`)
	// searchStores are databases only to a tool that works on what is stored in them.
	searchStores = strings.Fields(`elasticsearch opensearch solr qdrant pinecone weaviate milvus chroma chromadb lancedb
		meilisearch typesense`)
	stored = strings.Fields(`query search index indices indexes document documents mapping mappings vector vectors
		points upsert find store insert shards count aggregate embeddings records`)
	// anatomy is what a database's tables have, or lie in, and a restaurant's do not.
	anatomy = strings.Fields(`column columns row rows fields schema schemas structure indexes records procedures
		migration migrations dataset catalog`)
	// documents, and a few other things, have tables with records or rows that are no database's.
	documents = strings.Fields(`workbook worksheet sheet excel page html pdf doc document base bitable airtable cms
		restaurant reservation booking`)
	// rewriting names the tools that work on the text of a query, and run none.
	rewriting = strings.Fields("format lint parse translate transpile convert prettify beautify minify generate")
)

// statesDatabase tells a database from the many catalogues that go by the name.
func (t *definition) statesDatabase() bool {
	const introduction = 400 // further down, a description brings up all that it touches
	namesEngine := t.summary.has(engine) && readText(t.description[:min(len(t.description), introduction)]).has(engine)
	switch {
	case t.opensWith("execution plan", "query plan") && t.about(database|querying):
		return true // only the database can say
	case t.looksAfterDatabase():
		return false
	case t.usesSearchStore():
		return true
	case t.onlyDiscussesDatabase():
		return false
	case t.about(engine), namesEngine && (t.about(table|querying|database) || t.says(anatomy...)):
		return true
	case t.about(remote | browser), t.namesCatalogue():
		return false
	case t.takes("database_id", "parent"): // as a notebook's databases do too
		return t.says("tables", "columns", "indexes", "migration", "migrations")
	case t.name.has(database), t.worksOnTables(), t.runsQueries(),
		t.takes("database", "databaseName", "database_name", "db", "db_name", "dbName", "keyspace", "partition_key"):
		return true
	case t.summary.leads(database):
		return t.worksWithinDatabase()
	}
	queries := t.about(table|querying) || t.named("search") || t.takes("query", "filter", "pipeline", "document")
	return queries && t.takes("collection", "collection_name", "collectionName")
}

// runsQueries reports whether the tool executes a query in a database's language, though it names none.
func (t *definition) runsQueries() bool {
	if t.named("execute", "exec") && t.named("query") {
		return !t.says("graphql", "search", "research", "natural")
	}
	showsSQL := strings.Contains(t.description, "SELECT") || strings.Contains(t.description, "INSERT")
	return t.summary.verb&running != 0 && t.summary.leads(querying) && showsSQL
}

// worksWithinDatabase reports whether a tool that speaks of a database works on what that holds.
func (t *definition) worksWithinDatabase() bool {
	operates := t.about(table|querying) || t.summary.verb&(running|destroying) != 0
	namesContent := t.named("schema", "document", "documents", "record", "records", "user", "index")
	return operates || namesContent ||
		t.opensWith("in the database", "from the database", "current database", "connected database", "database s")
}

// usesSearchStore reports whether the tool works on what a search engine or vector store holds.
func (t *definition) usesSearchStore() bool {
	switch {
	case t.says("documentation", "docs"):
		return false
	case t.named(searchStores...), t.says(searchStores...), t.named("vector") && t.named("search", "query"):
		return t.about(table) || t.named(stored...)
	}
	return t.takes("index", "index_name", "indexName") &&
		t.named("documents", "document", "mapping", "mappings", "shards")
}

// onlyDiscussesDatabase reports whether the tool documents, rewrites or keeps a query, and runs none.
func (t *definition) onlyDiscussesDatabase() bool {
	explains := t.about(manual) && !t.about(table) || t.name.has(manual)
	if explains || t.rewritesText() {
		return !t.named("database", "db")
	}
	keeps := t.verb()&(creating|writing) != 0 && !t.about(running) && t.says("saved", "transformation")
	return keeps || t.takes("url") && !t.about(querying|running)
}

// looksAfterDatabase reports whether the tool works on a database as one of an
// account's things, as in "Move a database to another project", and not on what it holds.
func (t *definition) looksAfterDatabase() bool {
	_, after, _ := strings.Cut(t.opening, " database")
	_, place, placed := strings.Cut(after, " in ")
	hosted := placed && !readText(place).has(database|held)
	return (hosted || t.named(upkeep...)) && !t.about(querying|table)
}

// namesCatalogue reports whether the database is known by its subject, as a food database is.
func (t *definition) namesCatalogue() bool {
	hasStructure := t.about(table|running) || t.says(anatomy...) || t.says("document", "vector", "graph")
	return isKind(wordBefore(t.opening, "database")) && !hasStructure
}

// worksOnTables reports whether the tool's tables are a database's, though it names none.
func (t *definition) worksOnTables() bool {
	takesTable := t.takes("table", "table_name", "tableName")
	namesTables := t.named("table", "tables", "schemas", "indexes", "indices")
	switch {
	case takesTable && t.takes("schema", "schema_name", "schemaName", "catalog"),
		t.opensWith(" a collection") && (t.name.has(dropping|querying) || t.named("count", "find")):
		return true
	case t.says(documents...), t.named(documents...), t.about(file | route | money), t.takes("base_id", "baseId"):
		return false
	case namesTables && t.named("list", "show", "describe", "alter", "drop", "truncate", "schema") &&
		t.saysNoMoreThanItsName():
		return true
	case t.name.has(dropping|querying) && (takesTable || t.opensWith(" a table")):
		return true
	}
	inspects := t.verb()&(creating|changing|writing) == 0 && t.about(table) &&
		t.says("table", "tables", "schema", "schemas", "indexes")
	return (takesTable || inspects) && t.says(anatomy...)
}

// saysNoMoreThanItsName reports whether the first sentence leaves open what the tool's subject is.
func (t *definition) saysNoMoreThanItsName() bool {
	return !slices.ContainsFunc(firstWords(t.opening), func(w string) bool { return isKind(w) && !t.named(w) })
}

// rewritesText reports whether SQL or code is only what the tool writes or tidies.
func (t *definition) rewritesText() bool {
	converts := t.summary.verb&converting != 0 && t.summary.verb&reading == 0 && !t.says("explain", "explains")
	reachesData := t.about(running) || t.takes("collection", "database")
	return (t.named(rewriting...) || converts) && !reachesData
}
