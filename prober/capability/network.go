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
		if goes {
			return true
		}
		return !explained && (!p.closed || slices.ContainsFunc(p.choices, isAddress))
	case p.showsOwnScheme(goes), !goes && t.looksUp(p):
		return false
	case p.named.has(inert), len(p.words) > 1 && slices.Contains(keptAddresses, p.words[0]):
		return false
	case !goes && t.standsForID(p):
		return false
	case !goes && p.namesWebsite() && t.verb()&(creating|writing) != 0:
		return false // a field of the record that is being stored
	case t.namesOwnRoute(p), !goes && p.namesOwnResource():
		return false
	case t.convertsAddress() && p.said.does&network == 0, !goes && !p.unexplained() && t.worksOnAddress():
		return false
	case p.onlyMatched(), p.nested && t.does()&network == 0 && t.storesField(p):
		return false
	case goes:
		return true
	}
	if explained || p.closed && !described {
		return false
	}
	fetches := t.verb()&fetching != 0 && t.about(address)
	return context&remote == 0 && p.said.head&inert == 0 || fetches
}

// showsOwnScheme reports whether the description shows a URI that is not a web address.
func (p *parameter) showsOwnScheme(goes bool) bool {
	if !strings.Contains(p.text, "://") || p.saysWebAddress() {
		return false
	}
	return p.is("uri") || hasWord(p.text, "uri") && !goes
}

// looksUp reports whether a required, undescribed address is the key of what the tool looks up.
func (t *definition) looksUp(p *parameter) bool {
	isKey := p.required && p.said.words == 0 && len(p.words) == 1
	if !isKey {
		return false
	}
	readsResource := p.is("uri") && t.onlyLooks() && !t.about(address)
	return t.hasOwnScheme() || readsResource
}

// standsForID reports whether an address only picks out one of the service's own things.
func (t *definition) standsForID(p *parameter) bool {
	if len(p.words) < 2 {
		return false
	}
	return slices.Contains(p.words, "id") || slices.Contains(ownThings, p.words[0]) && t.says(p.words[0])
}

func (p *parameter) namesWebsite() bool {
	ofPage := p.said.leads(browser) && len(p.words) > 2
	return slices.Contains(p.words, "website") || p.is("websites") || ofPage
}

// namesOwnRoute reports whether an endpoint is one of the routes of the tool's own API.
func (t *definition) namesOwnRoute(p *parameter) bool {
	ofRoute := t.about(route) || p.said.has(route) && p.said.words > 2
	return p.is("endpoint", "endpoints") && !p.saysWebAddress() && ofRoute
}

// namesOwnResource reports whether a URI is the identifier of one of the server's own resources.
func (p *parameter) namesOwnResource() bool {
	qualified := len(p.words) > 1 || p.said.words > 1
	return p.is("uri", "uris") && qualified && !p.saysWebAddress()
}

// saysWebAddress reports whether the description speaks of a URL, or of sending something.
func (p *parameter) saysWebAddress() bool { return p.said.has(sending) || saysURL(p) }

// convertsAddress reports whether the tool only encodes or rewrites addresses.
func (t *definition) convertsAddress() bool {
	converts := (t.name.verb|t.summary.head)&converting != 0 && !t.named("validate")
	return converts && t.about(address) && !t.about(sending)
}

// worksOnAddress reports whether the address itself is what the tool shortens, keeps or signs.
func (t *definition) worksOnAddress() bool {
	return t.named("shorten", "bookmark", "qr", "sign", "signature") && t.verb()&(reading|converting) != reading
}

// storesField reports whether an address is a field of the record that is being stored.
func (t *definition) storesField(p *parameter) bool {
	explained := p.said.words > 2 || len(t.parameters) > manyFields
	used := p.said.has(sending) ||
		hasWord(p.text, "fetch", "fetched", "download", "downloaded", "import", "call", "called")
	storesRecord := t.verb()&(creating|writing|changing) != 0 && len(p.words) > 1
	return storesRecord && explained && !used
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
		goes := t.does()&network != 0 || said.leadDoes&network != 0
		fetches := t.summary.head&fetching != 0 && !t.summary.has(sending) && !said.has(inert)
		return goes || t.summary.from&address != 0 || fetches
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
	saysAddress := said.head&address != 0 || said.words < 6 && said.has(address)
	return !stored && (saysAddress || alternative)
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
		setsOrCalls := t.name.verb&(creating|sending) != 0 || t.named("call", "update")
		return t.schemaless && setsOrCalls && !t.name.has(message)
	case t.schemaless && t.namedForVisiting():
		return true
	case returns, t.onlyConverts() && !goes:
		return false
	case !t.schemaless:
		// "The page" is the one that a browser already has open.
		named := t.name.has(address) || t.name.has(fetching) && !t.opensWith("the web page", "the current")
		takesAnyText := t.freeText && !t.takes("id") && !t.about(remote)
		anywhere := t.summary.has(unlimited) || named
		return goes && takesAnyText && anywhere
	case t.callsOwnAPI(),
		t.named("list", "search"), t.name.has(address) && t.named("get") && !t.named("url", "content"):
		return false
	case t.name.does&network != 0, (t.summary.from|t.summary.into)&address != 0,
		goes && t.says("scrape", "scrapes", "crawl", "crawls", "browse", "visit"):
		return true
	}
	fetches := t.named("fetch", "download", "scrape", "crawl") && t.summary.leads(address)
	return fetches && !t.says("get", "gets") && !t.about(route)
}

// namedForVisiting reports whether the name alone, such as "import_from_url" or "crawl", says that the tool goes to an address.
func (t *definition) namedForVisiting() bool {
	switch {
	case t.named("from", "using", "by") && t.named("url") && t.name.verb&(converting|destroying) == 0,
		t.named(networkTools...):
		return true
	}
	return t.named("navigate", "goto", "scrape", "crawl") && t.name.verb == 0 &&
		!t.named("back", "forward", "status", "cancel", "history")
}

// callsOwnAPI reports whether the tool is about routes, and never speaks of an address.
func (t *definition) callsOwnAPI() bool {
	namesAddress := t.named("url", "urls") || t.name.has(address)
	return t.about(route) && !namesAddress && !t.says("url", "urls", "http")
}
