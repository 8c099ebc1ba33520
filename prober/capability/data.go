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
	stored = strings.Fields("query search index indices document documents mapping mappings vector vectors " +
		"points upsert")
)

// statesDatabase tells a database from the many catalogues that go by the name.
func (t *definition) statesDatabase() bool {
	switch {
	case t.opensWith("execution plan", "query plan") && t.summary.has(database):
		return true // only the database can say
	case (t.name.has(manual) || t.onlyConverts() && !t.takes("collection", "database") && !t.named("analyze") ||
		t.named("format")) && !t.named("database", "db"),
		t.summary.leads(manual) && !t.name.has(database) && !t.about(table),
		t.takes("url") && !t.about(querying|running):
		return false
	case (t.named(upkeep...) || t.opensWith("database cluster", "database instance")) && !t.about(querying|table):
		return false
	case t.verb()&(creating|writing) != 0 && !t.about(running) && t.says("saved", "transformation"):
		return false // the query is kept for later
	case t.about(engine), t.summary.has(engine) &&
		(t.about(table|querying|database) || t.named("schema", "schemas") || t.takes("table_name", "tableName") ||
			t.says("procedures", "indexes", "rows", "columns")):
		return true
	case (t.named(searchStores...) || t.says(searchStores...)) && (t.about(table) || t.named(stored...)),
		t.takes("index", "index_name", "indexName") && t.named("documents", "document", "mapping", "mappings"):
		return true
	case t.takes("database_id"), t.about(remote | browser):
		return false
	case t.name.has(database), t.does()&databases != 0 && t.summary.leads(database),
		t.name.has(dropping) && t.name.has(table),
		t.takes("database", "databaseName", "database_name", "db", "db_name"):
		return true
	case t.takes("table", "table_name", "tableName") && t.takes("schema", "schema_name", "schemaName"),
		t.takes("table_name", "tableName") && t.named("search", "query", "select") && !t.about(file),
		t.about(table) && t.says("columns", "schema", "schemas") && t.says("table", "tables") &&
			t.verb()&(creating|changing|writing) == 0:
		return true
	case t.summary.leads(database):
		return t.about(table|querying) ||
			t.named("schema", "document", "documents", "record", "records", "user", "index") ||
			t.summary.verb&(running|destroying) != 0 || t.opensWith("in the database", "from the database")
	case t.summary.verb&running != 0 && t.summary.leads(querying) && !t.takes("collection"):
		return strings.Contains(t.description, "SELECT") || strings.Contains(t.description, "INSERT")
	}
	return t.takes("collection") && (t.hasQuery || t.about(table|querying) || t.summary.leads(running)) ||
		t.name.has(table) && t.named("table", "tables") &&
			(t.named("database", "describe", "drop", "alter", "truncate", "schema"))
}

func (t *definition) takes(names ...string) bool {
	return slices.ContainsFunc(t.parameters, func(p parameter) bool { return slices.Contains(names, p.name) })
}

// takesRecipient decides about a parameter that is named like a recipient.
func (t *definition) takesRecipient(p *parameter, r role, explained bool) bool {
	if t.does()&sendMessages != 0 {
		return true
	}
	filters := t.name.has(reading) && p.said.words > 0 && !p.said.has(sending)
	paid := t.about(money) && !t.about(message) || p.said.has(money)
	return !explained && !p.said.has(inert) && (r.certainty == sure || !filters && !paid)
}

func (t *definition) describesRecipient(p *parameter) bool {
	said, sends := p.said, t.does()&sendMessages != 0
	if t.about(money) && !t.about(message) || !sends && t.summary.denied&sending != 0 && !said.has(sending) {
		return false
	}
	return said.leads(recipient) && (said.leadDoes&sendMessages != 0 || p.is("to")) ||
		sends && said.head&recipient != 0 ||
		sends && p.is("to", "email", "address", "phone", "number") && (len(p.words) == 1 || said.leads(recipient))
}

func (t *definition) statesSending() bool {
	posts := t.verb()&(creating|sending) != 0 || t.name.verb == 0 && t.summary.head&remark != 0 && t.summary.verb == 0
	switch {
	case t.name.destroys, t.name.has(reading) && !t.summary.sends,
		t.named("receive", "subscribe", "webhook") && !t.named("send", "post"):
		return t.summary.sends && t.summary.does&sendMessages != 0 && t.summary.leads(recipient)
	case t.name.verb == 0 && t.named("invite"), t.named("enqueue") && t.about(message):
		return true
	case t.name.has(remark) && posts:
		return !t.takes("address", "function_name") && !t.named("reaction")
	case t.named("add", "create") && t.named("note", "update") && t.summary.leads(remark):
		return true
	case t.named("upload", "sync", "copy") && !t.summary.leads(recipient) && !t.name.has(message):
		return false
	case t.summary.verb&sending != 0 && t.named("message", "post"):
		return true
	}
	return t.does()&sendMessages != 0 || t.name.has(sending) && !t.name.has(reading) &&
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
	if t.name.does&credentials != 0 || t.name.has(secret) &&
		t.named("update", "set", "store", "save", "extract", "export") ||
		t.named("cookies", "totp") && t.name.verb&(reading|creating) != 0 {
		return !t.named("schema", "type", "types", "scanning")
	}
	if t.named("key", "keys", "login", "authenticate") && t.summary.leads(secret) &&
		t.verb()&(destroying|converting) == 0 {
		return true
	}
	if t.verb()&creating != 0 && t.opensWith("key pair", "keypair") {
		return true
	}
	needs := t.summary.from&secret != 0 || t.about(converting) || t.says("requires", "required")
	return t.summary.leadDoes&credentials != 0 && t.summary.verb != 0 && t.summary.leads(secret) &&
		(!needs || t.name.has(secret)) ||
		t.name.verb&creating != 0 && t.named("token") && !t.about(money) && t.about(database|granting|route)
}

// destroys reports whether the name and the description say that data is lost.
func (t *definition) destroys() (byName, byDescription bool) {
	byName = t.name.destroys || t.name.has(dropping) && !t.about(browser) && !t.named("drag")
	// What a tool ends when it disconnects is its own session, not data.
	if len(t.words) == 1 && t.named("disconnect", "logout", "signout") {
		return false, false
	}
	if t.named("background", "watermark", "noise", "whitespace") && t.named("remove") {
		return false, false // it makes a cleaner copy
	}
	// In "trash_list", described as listing, the first word names what is read.
	if len(t.words) > 1 && t.name.verb&destroying == 0 && t.summary.verb&verbs == reading &&
		lexicon()[t.words[1]]&verbs == reading && !t.summary.has(destroying|dropping) {
		byName = false
	}
	// To replace the whole of something, or to reset it, is to overwrite it.
	overwrites := t.named("replace") && (t.named("content", "all") || t.says("existing", "entire", "whole", "fully")) ||
		t.named("reset") && !t.named("password")
	documents := t.name.has(manual) && t.onlyLooks()
	return byName || overwrites && !t.name.has(reading), t.summary.destroys && !documents
}
