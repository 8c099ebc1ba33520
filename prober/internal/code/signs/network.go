package signs

import (
	"regexp"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// request returns what a call's arguments hold together.
func request(c *call) (all value) {
	for i, arg := range c.args {
		if c.nodes[i].Is(syntax.Keyword) && (authenticates[c.nodes[i].Text] || c.nodes[i].Text == "auth") {
			arg = authentication(arg)
		}
		if i > 0 {
			arg.texts = nil
		}
		all.merge(value{facts: arg.facts, texts: arg.texts})
	}
	return all
}

func (r *reading) connect(c *call) (v value) {
	r.note(&r.result.Network, c.api, c.site)
	v.marks = fetched
	if r.noteHosts(c) {
		v.marks |= fixedHost
	}
	r.sent(request(c).facts, c.api, v.marks&fixedHost != 0, c.site)
	if c.name == "urlretrieve" {
		r.written(c.arg(1), v.facts, c.site)
	}
	if sockets[c.api] {
		v.marks |= socket
	}
	return v
}

var (
	hostInURL = regexp.MustCompile(`^(?:https?|wss?)://(?:[^\s/@]{0,200}@)?([\w.\x00-]+\.[\w-]+)(?:[:/?\x00]|$)`)
	bareHost  = regexp.MustCompile(`^[\w.\x00-]+\.[\w-]+$`)
)

// noteHosts notes the fixed hosts that a call connects to, and reports whether there are any.
func (r *reading) noteHosts(c *call) (found bool) {
	const longest = 600
	for i, arg := range c.args[:min(len(c.args), 2)] {
		// Of the options, only these say where to.
		if len(arg.defs) > 0 {
			options := arg
			arg = value{}
			for _, name := range []string{"host", "hostname", "url", "baseURL"} {
				arg.merge(member(options, name))
			}
		}
		if c.nodes[i].Is(syntax.Keyword) && c.nodes[i].Text != "url" && c.nodes[i].Text != "host" {
			continue
		}
		for _, s := range arg.texts {
			s = s[:min(len(s), longest)]
			host := bareHost.FindString(s)
			if m := hostInURL.FindStringSubmatch(s); m != nil {
				host = m[1]
			}
			if host != "" && !strings.HasPrefix(host, "127.") {
				found = true
				r.note(&r.result.Hosts, host, c.site)
				r.noteDisguise(arg.facts, c.site)
			}
		}
	}
	return found
}
