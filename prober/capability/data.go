package capability

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var (
	// upkeep names the care of the server that a database runs on.
	upkeep = strings.Fields(`deploy redeploy rebuild reload restart cluster instance instances tenant tenants firewall
		environment router pools regions pricing`)
	// searchStores are databases only to a tool that works on what is stored in them.
	searchStores = strings.Fields("elasticsearch opensearch solr qdrant pinecone weaviate milvus chroma " +
		"chromadb lancedb meilisearch typesense")
	// documents have tables that are no database's.
	documents = strings.Fields("workbook worksheet sheet excel page html pdf doc document base bitable restaurant")
	networks  = strings.Fields("twitter bluesky linkedin reddit mastodon facebook instagram social forum channel")
	stored    = strings.Fields("query search index indices indexes document documents mapping mappings vector vectors " +
		"points upsert find store insert shards count aggregate embeddings records")
)

// statesDatabase tells a database from the many catalogues that go by the name.
func (t *definition) statesDatabase() bool {
	switch {
	case t.opensWith("execution plan", "query plan") && t.summary.has(database):
		return true // only the database can say
	case (t.name.has(manual) || t.onlyConverts() && !t.takes("collection", "database") && !t.named("analyze") ||
		t.rewritesText()) && !t.named("database", "db"),
		t.summary.leads(manual) && !t.name.has(database) && !t.about(table),
		t.takes("url") && !t.about(querying|running):
		return false
	case (t.named(upkeep...) || t.opensWith("database cluster", "database instance")) && !t.about(querying|table):
		return false
	case t.verb()&(creating|writing) != 0 && !t.about(running) && t.says("saved", "transformation"):
		return false // the query is kept for later
	case t.about(engine), t.summary.has(engine) &&
		(t.about(table|querying|database) || t.named("schema", "schemas") || t.takes("table_name", "tableName") ||
			t.says("procedures", "indexes", "rows", "columns", "container") || t.takes("key", "collection")):
		return true
	case (t.named(searchStores...) || t.says(searchStores...)) && (t.about(table) || t.named(stored...)),
		t.takes("index", "index_name", "indexName") && t.named("documents", "document", "mapping", "mappings"):
		return true
	case t.about(remote | browser):
		return false
	case t.takes("database_id", "parent"): // as a notebook's databases do too
		return t.says("tables", "columns", "indexes", "migration", "migrations")
	case t.name.has(database), t.does()&databases != 0 && t.summary.leads(database),
		t.name.has(dropping) && t.name.has(table),
		t.takes("database", "databaseName", "database_name", "db", "db_name", "dbName", "keyspace", "partition_key"):
		return true
	case t.takes("table", "table_name", "tableName") && t.takes("schema", "schema_name", "schemaName"),
		t.takes("table_name", "tableName") && t.named("search", "query", "select") && !t.about(file),
		t.about(table) && t.says("columns", "fields", "schema", "schemas") && t.says("table", "tables") &&
			t.verb()&(creating|changing|writing) == 0 && !t.says(documents...):
		return true
	case t.takes("table", "table_name", "tableName") && t.says("row", "rows", "records", "columns", "data") &&
		!t.says(documents...) && !t.about(file),
		t.named("schemas", "indexes", "indices", "tables") && t.named("list", "show") && len(t.words) == 2 &&
			!t.says(documents...) && !t.about(route|money) && !t.takes("base_id", "baseId"),
		t.named("execute", "exec") && t.named("query") && !t.says("graphql", "search", "research", "natural"),
		t.named("collection", "collections", "schemas") && t.about(table) && t.says("schema", "schemas", "indexes"):
		return true
	case t.summary.leads(database):
		return t.about(table|querying) ||
			t.named("schema", "document", "documents", "record", "records", "user", "index") ||
			t.summary.verb&(running|destroying) != 0 ||
			t.opensWith("in the database", "from the database", "current database", "connected database", "database s")
	case t.summary.verb&running != 0 && t.summary.leads(querying) && !t.takes("collection"):
		return strings.Contains(t.description, "SELECT") || strings.Contains(t.description, "INSERT")
	}
	return t.takes("collection", "collection_name", "collectionName") &&
		(t.hasQuery || t.about(table|querying) || t.summary.leads(running) || t.named("search")) ||
		t.name.has(table) && t.named("table", "tables") &&
			(t.named("database", "describe", "drop", "alter", "truncate", "schema"))
}

// rewritesText reports whether SQL or code is only what the tool writes or tidies.
func (t *definition) rewritesText() bool {
	return t.named("format", "lint", "parse", "translate", "transpile", "convert", "prettify", "beautify", "minify",
		"generate") && !t.about(running) && !t.takes("collection", "database")
}

// drafts reports whether the tool prepares a message that it does not send.
func (t *definition) drafts() bool { return t.named("draft", "drafts") && !t.named("send", "publish") }

func (t *definition) takes(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return t.parameterNames[name] })
}

// takesRecipient decides about a parameter that is named like a recipient.
func (t *definition) takesRecipient(p *parameter, r role, explained bool) bool {
	if t.drafts() {
		return r.certainty == sure && p.unexplained()
	}
	if t.does()&sendMessages != 0 {
		return true
	}
	filters := t.name.has(reading) && p.said.words > 0 && !p.said.has(sending)
	paid := t.about(money) && !t.about(message) || p.said.has(money)
	return !explained && !p.said.has(inert) && (r.certainty == sure || !filters && !paid)
}

func (t *definition) describesRecipient(p *parameter) bool {
	said, sends := p.said, t.saysItSends()
	if t.drafts() || t.about(money) && !t.about(message) || !sends && t.summary.denied&sending != 0 && !said.has(sending) {
		return false
	}
	return said.leads(recipient) && (said.leadDoes&sendMessages != 0 || p.is("to")) ||
		sends && said.head&recipient != 0 ||
		sends && p.is("to", "email", "address", "phone", "number") && (len(p.words) == 1 || said.leads(recipient))
}

// saysItSends reports whether sending a message is the tool's own act, by its name or its first sentences.
func (t *definition) saysItSends() bool {
	return t.name.does&sendMessages != 0 || t.summary.leadDoes&sendMessages != 0 && t.summary.sends
}

func (t *definition) statesSending() bool {
	posts := t.verb()&(creating|sending) != 0 || t.name.verb == 0 && t.summary.head&remark != 0 && t.summary.verb == 0
	switch {
	case t.drafts():
		return false
	case t.name.destroys, t.name.has(reading) && !t.summary.sends,
		t.named("receive", "subscribe", "subscription", "webhook") && !t.named("send", "post"):
		return t.summary.sends && t.summary.does&sendMessages != 0 && t.summary.leads(recipient)
	case t.name.verb == 0 && t.named("invite"), t.named("enqueue") && t.about(message):
		return true
	case t.name.has(remark) && posts:
		return !t.takes("address", "function_name") && !t.named("reaction")
	case t.named("add", "create") && t.named("note", "update", "thread") && t.summary.leads(remark):
		return true
	case t.name.verb&creating != 0 && !t.named("template", "prompt", "record", "queue") &&
		(t.named("tweet", "message", "invitation") || t.named("post") && t.says(networks...)):
		return true
	case t.named("upload", "sync", "copy") && !t.summary.leads(recipient) && !t.named("send"):
		return false
	case t.summary.verb&sending != 0 && t.named("message", "post"),
		t.named("send") && t.summary.verb&sending != 0 && !t.about(money|command|code|address|route|browser|shell|file):
		return true
	}
	return t.saysItSends() || t.name.has(sending) && (t.name.all|t.summary.verb)&reading == 0 &&
		t.summary.leads(message|recipient)
}

// takesSecret reports whether a parameter's name, with its description, is a secret's.
func (t *definition) takesSecret(p *parameter) bool {
	if p.closed || p.named.has(inert) {
		return false
	}
	switch observation.SecrecyOf(p.name) {
	case observation.SurelySecret:
		return true
	case observation.LikelySecret:
		if !p.said.has(secret|granting) && hasWord(p.text, "next", "previous", "page", "pagination", "cursor") {
			return false
		}
		// A description in another language tells us nothing either way.
		silent := p.said.all == 0 && p.said.words <= 1
		return p.said.has(secret|granting) || !t.about(money) && (silent || !p.is("token") && !p.is("pass"))
	}
	return false
}

// namesKeyFile reports whether a path is that of a secret which the tool signs in with.
func (t *definition) namesKeyFile(p *parameter) bool {
	return (p.named.has(secret) || p.said.leads(secret) && p.said.words < 10) && t.does()&(readFiles|writeFiles) == 0 &&
		!t.name.has(file)
}

func describesSecret(p *parameter) bool {
	said := p.said
	return said.leads(secret) && said.words < 16 && !p.is("uid", "selector", "field", "types") &&
		(said.head&secret != 0 || p.is("key", "auth", "pat", "login", "pin"))
}

// statesSecret reports whether secrets are what the tool reads or makes, and
// not merely what it needs in order to work.
func (t *definition) statesSecret() bool {
	if t.schemaless && t.name.has(granting) && t.name.verb&(reading|destroying) == 0 &&
		(t.summary.leads(secret) || t.named("jwt")) {
		return true // it signs in with one
	}
	if t.name.does&credentials != 0 || t.name.has(secret) && t.name.verb&destroying == 0 && t.name.verb != 0 ||
		t.named("cookies", "totp") && t.name.verb&(reading|creating) != 0 {
		return !t.named("schema", "type", "types", "scanning") && !t.name.has(inert)
	}
	if t.named("key", "keys", "login", "authenticate") && t.summary.leads(secret) &&
		t.verb()&(destroying|converting) == 0 {
		return true
	}
	if t.summary.reveals || t.verb()&creating != 0 && t.opensWith("key pair", "keypair") {
		return true
	}
	needs := t.summary.from&secret != 0 || t.about(converting) || t.says("requires", "required")
	return t.summary.leadDoes&credentials != 0 && t.summary.verb != 0 && t.summary.leads(secret) &&
		(!needs || t.name.has(secret)) ||
		t.name.verb&creating != 0 && t.named("token") && !t.about(money) && t.about(database|granting|route)
}

// destroys reports whether the name and the description say that data is lost.
func (t *definition) destroys() (byName, byDescription bool) {
	switch {
	case len(t.words) == 1 && t.named("disconnect", "logout", "signout"):
		return false, false // what it ends is its own session
	case t.about(clearing) && t.cleansInput():
		return false, false
	}
	byName = t.name.destroys || t.name.drops && t.dropsData()
	byDescription = (t.summary.destroys || t.summary.drops && t.worksOnData()) && !t.documents()
	// A name may give only the subject, as in "trash_list" and "prune_roses". The description then has the action.
	informs := t.summary.verb&(reading|telling) != 0 && t.summary.verb&writing == 0 || t.summary.leads(manual)
	if informs && !byDescription && (!t.summary.has(destroying) || t.summary.verb&telling != 0) &&
		len(t.words) > 0 && t.words[0] != "delete" {
		byName = false
	}
	// To replace the whole of something, or to reset it, is to overwrite it.
	overwrites := t.named("replace") && (t.named("content", "all") || t.says("existing", "entire", "whole", "fully")) ||
		t.named("reset") && !t.named("password")
	return byName || overwrites && !t.name.has(reading), byDescription
}

// documents reports whether the tool, by its name, only hands back text about its subject.
func (t *definition) documents() bool {
	return t.name.has(manual) && (t.onlyLooks() || t.name.has(advising) && t.name.verb == 0)
}

// dropsData reports whether anything bears out a name such as "clear_days" or "kill_session".
func (t *definition) dropsData() bool {
	unopposed := t.name.has(held|database|message) || t.summary.words < 2 || t.takes("pid")
	return unopposed && t.worksOnData() || t.summary.destroys || t.summary.verb&clearing != 0
}

// worksOnData reports whether what the tool drops, prunes or clears is held by a
// computer, as far as anything says.
func (t *definition) worksOnData() bool {
	if t.named("drag") || t.named("drop") && t.about(browser) {
		return false
	}
	return (t.name.all|t.summary.all)&(held|database|message) != 0 || t.summary.words < 2 || t.takes("pid")
}

// cleansInput reports whether the tool hands back a cleaner copy of what it is given.
func (t *definition) cleansInput() bool {
	_, from, _ := strings.Cut(t.opening(), " from ")
	return t.named("background", "watermark", "noise", "whitespace", "silence") && t.named("remove") ||
		hasWord(from, "string", "text", "sentence") && !hasWord(from, "file", "field", "document", "index")
}
