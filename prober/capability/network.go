package capability

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// takesAddress decides about a parameter that is named like an address. Many
// are only kept, shown or looked up, and the server never goes there.
func (t *definition) takesAddress(p *parameter, r role, described, explained bool) bool {
	goes := (t.does()|p.said.does)&network != 0 || t.named("clone")
	ofWebsite := slices.Contains(p.words, "website") || p.said.leads(browser) && len(p.words) > 2
	switch {
	case r.certainty == sure:
		offersAddress := !p.closed || slices.ContainsFunc(p.choices, isAddress)
		return goes || !explained && offersAddress
	case p.named.has(inert), p.qualifiedBy(keptAddresses...), p.onlyMatched(), t.namesOwnRoute(p),
		p.is("uri") && p.showsOwnScheme(),
		t.does()&network == 0 && t.storesField(p):
		return false
	case goes:
		return true
	case t.stores() && hasWord(p.text, "redirect", "redirects", "redirected") && !p.said.has(fetching),
		t.looksUp(p), t.standsForID(p), p.namesOwnResource(), explained, p.closed && !described,
		ofWebsite && t.verb()&(creating|writing) != 0,                                // a field of the record that is being stored
		t.named("shorten", "bookmark", "qr", "encode", "decode") && !p.unexplained(): // the address is only text
		return false
	}
	return (p.named.all|p.said.lead)&remote == 0 && p.said.head&inert == 0
}

// typedAsAddress reports whether the schema's format or default shows an address.
func (p *parameter) typedAsAddress() bool {
	byDefault := p.text == "" && strings.HasPrefix(p.preset, "http") && strings.Contains(p.preset, "://")
	return p.format == "uri" || p.format == "url" || byDefault
}

// linksToFile reports whether a parameter that is named like a file is said to be its URL.
func (p *parameter) linksToFile() bool {
	return beginsWith(p.text, "url", "urls") && !p.said.leads(pathWord|local) && !p.named.has(pathWord)
}

// showsOwnScheme reports whether the description shows a URI that is not a web address.
func (p *parameter) showsOwnScheme() bool {
	return strings.Contains(p.text, "://") && !p.saysWebAddress()
}

// looksUp reports whether an address is only the key of what the tool looks up.
func (t *definition) looksUp(p *parameter) bool {
	stores := t.verb()&(creating|writing|sending) != 0 && !t.name.destroys
	switch {
	case hasWord(p.text, "uri") && p.showsOwnScheme():
		return true
	case p.is("hostname") && t.named("host", "hostname") && !t.name.has(fetching|reading|running):
		return true // it is what the tool manages
	case !p.required, stores:
		return false
	case p.is("hostname", "host"):
		return t.says("dns", "whois", "domain")
	}
	ownResource := p.is("uri") && !t.says("url", "urls", "http", "https", "web")
	ownScheme := strings.Contains(t.description, "://") && !strings.Contains(t.description, "http")
	return p.said.words == 0 && (ownScheme || ownResource)
}

// standsForID reports whether an address only picks out one of the service's own things.
func (t *definition) standsForID(p *parameter) bool {
	return slices.Contains(p.words, "id") || p.qualifiedBy(ownThings...) && t.says(p.words[0])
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
func (p *parameter) saysWebAddress() bool { return p.said.has(sending) || p.saysURL() }

// storesField reports whether an address is a field of the record that is being stored.
func (t *definition) storesField(p *parameter) bool {
	used := p.said.has(sending) ||
		hasWord(p.text, "fetch", "fetched", "download", "downloaded", "import", "call", "called")
	if !t.stores() || p.said.words <= 2 || used {
		return false
	}
	if p.nested {
		return len(p.words) > 1
	}
	// A name such as "backup_url" gives the address a job, as does a word about what answers there.
	plainLink := p.name == "url" || p.is("link", "links")
	hasJob := p.said.has(fetching|reading|route|file|browser|vague) ||
		hasWord(p.text, "server", "base", "image", "video")
	return plainLink && !hasJob && !t.about(address|browser|file|fetching|consuming)
}

// networkTools are programs whose whole job is to contact the host that they are given.
var networkTools = strings.Fields("nmap traceroute telnet curl wget scp recon")

// keptAddresses begin the names of addresses that a visitor's browser opens.
var keptAddresses = []string{"link", "redirect", "return", "success", "cancel", "tracking", "landing", "canonical"}

// ownThings begin the names of addresses that only stand for an id.
var ownThings = strings.Fields("project issue ticket workflow pipeline job build pr pull spreadsheet")

func isAddress(choice observation.Value) bool { return strings.ContainsAny(choice.Text, ".:") }

func (p *parameter) saysURL() bool { return hasWord(p.text, "url", "urls", "http", "https") }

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
	case said.leads(inert | remote), p.named.has(inert), t.name.verb&converting != 0 && t.about(address),
		said.has(route) && !p.saysWebAddress():
		return false
	case said.leadDoes&network != 0:
		return true
	}
	// What a record is created with is stored, unless the description says otherwise.
	stored := t.verb()&(creating|writing|sending) != 0 && !said.has(sending|fetching) &&
		!beginsWith(p.text, "webhook")
	offersChoice := said.words < 10 && hasWord(p.text, "or") || containsAny(p.text, " or a URL", " or URL")
	alternative := said.leads(address) && offersChoice && !hasWord(p.text, "id")
	saysAddress := said.head&address != 0 || said.words < 6 && said.has(address)
	return !stored && (saysAddress || alternative)
}

func (t *definition) statesNetwork(carried set) bool {
	goes := t.does()&network != 0
	switch {
	case carried&network != 0:
		return goes
	case t.named("webhook", "webhooks", "callback"):
		setsOrCalls := t.name.verb&(creating|sending) != 0 || t.named("call", "update")
		return t.schemaless && setsOrCalls && !t.name.has(message)
	case t.schemaless && t.namedForVisiting():
		return true
	case t.returnsAddress(), t.opensWith("the web page", "current page", "current web"): // a browser has it open
		return false
	case t.schemaless:
		return t.impliesAddress()
	}
	takesAnyText := t.freeText && !t.takes("id") && !t.about(remote)
	ofOwnThings := len(t.records) > 0 || t.named("list") // such as an account's websites
	anywhere := t.summary.has(unlimited) || t.name.has(address|fetching)
	if ofOwnThings && !t.summary.boundless {
		return false
	}
	return goes && takesAnyText && anywhere
}

// returnsAddress reports whether the tool hands an address back, as "get_download_url" does.
func (t *definition) returnsAddress() bool {
	endsInAddress := len(t.words) > 0 && lexicon()[t.words[len(t.words)-1]]&address != 0
	takesOne := t.summary.from&address != 0 || t.name.verb&fetching != 0 || t.opensWith("a web")
	return endsInAddress && !takesOne
}

// impliesAddress reports whether a tool that lists no parameters must be given an address to go to.
func (t *definition) impliesAddress() bool {
	rewritesAddress := t.onlyConverts() && t.does()&network == 0 && !t.opensWith(" web")
	getsOwnSite := t.name.has(address) && t.named("get") && !t.named("url", "content")
	callsOwnAPI := t.about(route) && !t.named("url", "urls") && !t.says("url", "urls", "http")
	switch {
	case rewritesAddress, getsOwnSite, callsOwnAPI, t.named("list", "search"),
		t.opensWith("id or url", "id or uri", "click", "page element"):
		return false
	case t.name.does&network != 0, (t.summary.from|t.summary.into)&address != 0,
		t.does()&network != 0 && t.says("scrape", "scrapes", "crawl", "crawls", "browse", "visit"),
		t.opensWith("http ") && t.opensWith(" request") && t.verb()&reading == 0:
		return true
	}
	fetches := t.named("fetch", "download", "scrape", "crawl") && t.summary.leads(address)
	examines := t.summary.object&address != 0 && t.summary.object&(reading|fetching|converting) != 0 &&
		!t.opensWith("the url")
	return (fetches || examines) && !t.says("get", "gets")
}

// namedForVisiting reports whether the name is like "import_from_url" or "crawl".
func (t *definition) namedForVisiting() bool {
	drawsOnURL := t.named("from", "using", "by") && t.named("url") && t.name.verb&(converting|destroying) == 0
	visits := t.named("navigate", "goto", "scrape", "crawl") && t.name.verb == 0 &&
		!t.named("back", "forward", "status", "cancel", "history")
	return drawsOnURL || visits || t.named(networkTools...)
}
