package guard

import (
	"fmt"
	"strings"
)

// kind is one of the lists, in the order of [observation.Surface.Lists].
type kind int

const (
	tools kind = iota
	prompts
	resources
	templates
	skills
)

// kinds holds each list's method, the member of a page that has its items, and
// the member that names an item.
var kinds = [...]struct{ method, field, name string }{
	tools:     {"tools/list", "tools", "name"},
	prompts:   {"prompts/list", "prompts", "name"},
	resources: {"resources/list", "resources", "uri"},
	templates: {"resources/templates/list", "resourceTemplates", "uriTemplate"},
	skills:    {"skills/list", "skills", "uri"},
}

func kindListedBy(method string) (kind, bool) {
	for k, about := range kinds {
		if about.method == method {
			return kind(k), true
		}
	}
	return 0, false
}

// list is what the session has shown of one list.
type list struct {
	// now is the latest reading. Its era moves whenever the server announces a change.
	now pass
	// whole is set while every page has been read since the last change.
	whole  bool
	items  map[string]item
	judged wholeList
}

// pass is one reading of a list, from its first page on.
type pass struct{ number, era int }

// item is the latest judgement of a name.
type item struct {
	seen pass
	// objection is "" unless it is withheld.
	objection string
	// mirrored is the definition of a tool that has arguments copied into HTTP headers.
	mirrored string
}

// join returns the reading that a request for a page belongs to.
func (l *list) join(first bool) pass {
	if first {
		l.now.number++
	}
	return l.now
}

// families holds the names by which changes to the lists are announced.
var families = []string{"tools", "prompts", "resources"}

// announce has the client read a family of lists again, if it has read them and can be told.
func (p *proxy) announce(family string) {
	p.mu.Lock()
	expected := p.announces[family]
	p.mu.Unlock()
	if expected && !p.audit {
		p.client.write(fmt.Appendf(nil, `{"jsonrpc":"2.0","method":"notifications/%s/list_changed"}`, family))
	}
}

// outdate notes that a family of lists has changed.
func (p *proxy) outdate(family string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for k, about := range kinds {
		// Skills have no announcement of their own, and their files are resources.
		if strings.HasPrefix(about.method, family+"/") || kind(k) == skills && family == "resources" {
			p.lists[k].now.era++
			p.lists[k].whole = false
		}
	}
}
