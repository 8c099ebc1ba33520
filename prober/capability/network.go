package capability

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// takesAddress decides about a parameter that is named like an address. Many
// are only kept, shown or looked up, and the server never goes there.
func (t *definition) takesAddress(p *parameter, r role, described, explained bool) bool {
	context := p.named.all | p.said.lead
	goes := t.does()&network != 0 || p.said.does&network != 0 || t.named("clone") && !t.about(creating)
	switch {
	case r.certainty == sure:
		return goes || !explained && (!p.closed || slices.ContainsFunc(p.choices, isAddress))
	case strings.Contains(p.text, "://") && !saysURL(p) && (p.is("uri") || hasWord(p.text, "uri") && !goes) && !p.said.has(sending):
		return false // a scheme of its own
	case p.required && p.said.words == 0 && len(p.words) == 1 && !goes &&
		(t.hasOwnScheme() || p.is("uri") && t.onlyLooks() && !t.about(address)):
		return false // it is what the tool looks up
	case p.named.has(inert), len(p.words) > 1 && slices.Contains(keptAddresses, p.words[0]):
		return false
	case len(p.words) > 1 && !goes &&
		(slices.Contains(p.words, "id") || slices.Contains(ownThings, p.words[0]) && t.says(p.words[0])):
		return false // it picks out one of the service's own things
	case (slices.Contains(p.words, "website") || p.is("websites") || p.said.leads(browser) && len(p.words) > 2) &&
		t.verb()&(creating|writing) != 0 && !goes:
		return false // a field of the record that is being stored
	case p.is("endpoint", "endpoints") && !p.said.has(sending) && !saysURL(p) &&
		(t.about(route) || p.said.has(route) && p.said.words > 2):
		return false // one of its own API's routes
	case p.is("uri", "uris") && (len(p.words) > 1 || p.said.words > 1) && !goes && !saysURL(p) && !p.said.has(sending):
		return false // the identifier of one of its own resources
	case (t.name.verb|t.summary.head)&converting != 0 && t.about(address) && !t.about(sending) && !t.named("validate") &&
		p.said.does&network == 0:
		return false
	case !p.unexplained() && t.named("shorten", "bookmark", "qr", "sign", "signature") && t.verb()&(reading|converting) != reading &&
		!goes:
		return false // the address itself is what the tool works on
	case p.onlyMatched(), p.nested && t.does()&network == 0 && t.storesField(p):
		return false
	case goes:
		return true
	}
	return !explained && (context&remote == 0 && p.said.head&inert == 0 ||
		t.verb()&fetching != 0 && t.about(address)) &&
		(!p.closed || described)
}

// storesField reports whether an address is a field of the record that is being stored.
func (t *definition) storesField(p *parameter) bool {
	explained := p.said.words > 2 || len(t.parameters) > manyFields
	used := p.said.has(sending) ||
		hasWord(p.text, "fetch", "fetched", "download", "downloaded", "import", "call", "called")
	return t.verb()&(creating|writing|changing) != 0 && len(p.words) > 1 && explained && !used
}

// manyFields is more parameters than a tool has unless it takes a whole record.
const manyFields = 15

// networkTools are programs whose whole job is to contact the host that they are given.
var networkTools = strings.Fields("nmap traceroute telnet curl wget scp recon")

// keptAddresses begin the names of addresses that a visitor's browser opens.
var keptAddresses = []string{"link", "redirect", "return", "success", "cancel", "tracking", "landing", "canonical"}

// ownThings begin the names of addresses that only stand for an id.
var ownThings = []string{
	"project",
	"issue",
	"ticket",
	"workflow",
	"pipeline",
	"job",
	"build",
	"pr",
	"pull",
	"spreadsheet",
}

// hasOwnScheme reports whether the description shows addresses, and none that leads to the web.
func (t *definition) hasOwnScheme() bool {
	return strings.Contains(t.description, "://") && !strings.Contains(t.description, "http")
}

func isAddress(choice observation.Value) bool { return strings.ContainsAny(choice.Text, ".:") }

func saysURL(p *parameter) bool { return hasWord(p.text, "url", "urls", "http", "https") }

// describesAddress reports whether a parameter with an ordinary name is an address to go to.
func (t *definition) describesAddress(p *parameter) bool {
	said := p.said
	switch {
	case p.is("target", "targets", "ip", "domain", "address") && t.named(networkTools...):
		return true
	case p.is("link", "links"):
		return t.does()&network != 0 || said.leadDoes&network != 0 || t.summary.from&address != 0 ||
			t.summary.head&fetching != 0 && !t.summary.has(sending) && !said.has(inert)
	case said.leads(inert | remote), p.named.has(inert), t.name.verb&converting != 0 && t.about(address):
		return false
	case said.has(route) && !saysURL(p) && !said.has(sending):
		return false
	case said.leadDoes&network != 0:
		return true
	}
	// What a record is created with is stored, unless the description says otherwise.
	stored := t.verb()&(creating|writing|sending) != 0 && !said.has(sending|fetching)
	alternative := said.leads(address) && said.words < 10 && hasWord(p.text, "or") && !hasWord(p.text, "id")
	return !stored && (said.head&address != 0 || said.words < 6 && said.has(address) || alternative)
}

func (t *definition) statesNetwork(carried set) bool {
	goes := t.does()&network != 0
	if carried&network != 0 {
		return goes
	}
	// "get_download_url" hands an address back.
	returns := len(t.words) > 0 && lexicon()[t.words[len(t.words)-1]]&address != 0 && t.summary.from&address == 0 &&
		t.name.verb&fetching == 0
	switch {
	case t.named("webhook", "webhooks", "callback"):
		return t.schemaless && (t.name.verb&(creating|sending) != 0 || t.named("call", "update")) && !t.name.has(message)
	case t.schemaless && t.named("from", "using", "by") && t.named("url") && t.name.verb&(converting|destroying) == 0,
		t.schemaless && t.named(networkTools...),
		t.schemaless && t.named("navigate", "goto", "scrape", "crawl") && t.name.verb == 0 &&
			!t.named("back", "forward", "status", "cancel", "history"):
		return true
	case returns, t.onlyConverts() && !goes:
		return false
	case !t.schemaless:
		// "The page" is the one that a browser already has open.
		named := t.name.has(address) || t.name.has(fetching) && !t.opensWith("the web page", "the current")
		return goes && !t.takes("id") && !t.about(remote) && t.freeText && (t.summary.has(unlimited) || named)
	case t.about(route) && !t.named("url", "urls") && !t.says("url", "urls", "http") && !t.name.has(address),
		t.named("list", "search"), t.name.has(address) && t.named("get") && !t.named("url", "content"):
		return false
	}
	return t.name.does&network != 0 || (t.summary.from|t.summary.into)&address != 0 ||
		goes && t.says("scrape", "scrapes", "crawl", "crawls", "browse", "visit") ||
		t.named("fetch", "download", "scrape", "crawl") && t.summary.leads(address) && !t.says("get", "gets") &&
			!t.about(route)
}
