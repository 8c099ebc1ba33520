package guard

import (
	"crypto/rand"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// use is a request that uses something which the server lists.
type use struct {
	// lists is nil for any other message.
	lists []kind
	name  string
	meta  jsontext.Value
}

func useOf(m message) (use, error) {
	var call use
	params := m.params
	switch m.method {
	case "tools/call":
		call.lists = []kind{tools}
	case "prompts/get":
		call.lists = []kind{prompts}
	case "resources/read", "resources/subscribe", "resources/directory/read":
		call.lists = []kind{resources, templates}
	case "completion/complete":
		call.lists = []kind{prompts}
	default:
		return call, nil
	}
	parts, err := members(params, "name", "uri", "_meta", "ref")
	call.meta = parts[2]
	if err == nil && m.method == "completion/complete" {
		parts, err = members(parts[3], "name", "uri", "type")
		if textOf(parts[2]) == "ref/resource" {
			call.lists = []kind{resources, templates}
		}
	}
	name := parts[0]
	if call.lists[0] == resources {
		name = parts[1]
	}
	call.name = textOf(name)
	if err == nil && (call.name == "" || strings.ContainsRune(call.name, 0)) {
		err = errors.New("it does not plainly name what it uses")
	}
	return call, err
}

// mustList reports whether the session has not shown enough to judge a call by.
func (p *proxy) mustList(call use) bool { return len(p.listsNeeded(call)) > 0 }

// listsNeeded returns the lists that must be read before a call can be judged.
func (p *proxy) listsNeeded(call use) (needed []kind) {
	if call.lists == nil || p.audit {
		return nil
	}
	if p.isStopped() || p.isDenied(call.lists[0], call.name) {
		return nil
	}
	mayBeOfSkill := call.lists[0] == resources && p.offersSkills()
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &p.lists[call.lists[0]]
	known, found := l.items[call.name]
	listed := found && known.seen.era == l.now.era
	// Most resources that are read are in no list, while a tool may have been added unannounced.
	resourcesKnown := call.lists[0] == resources && l.whole && p.lists[templates].whole
	if !listed && !resourcesKnown {
		needed = slices.Clone(call.lists)
	}
	if mayBeOfSkill && !p.lists[skills].whole {
		needed = append(needed, skills)
	}
	return needed
}

// withheldMessage leaves out the reason, which may quote the server and so is not for the model.
const withheldMessage = "mcpsonde guard withheld this, because it is not as your team allowed it or " +
	"could not be checked. The server's log in this client says why."

// refusalOf returns the reply to a call that must not reach the server, or nil.
func (p *proxy) refusalOf(m message, call use) []byte {
	if call.lists == nil || p.evidence == nil {
		return nil
	}
	refuse := func(code int, why string) []byte {
		shown := p.mask([]byte(quoted(call.name)))
		if call.lists[0] == resources {
			shown = []byte("a resource") // its address is an argument
		}
		p.tell("refused", "refuse", fmt.Sprintf("%s of %.200s: %s", m.method, shown, why))
		if p.audit {
			return nil
		}
		return errorReply(m.id, code, withheldMessage)
	}
	for _, k := range p.listsNeeded(call) {
		if !slices.Contains(p.listsNeeded(call), k) {
			continue // a listed resource needs no template
		}
		if err := p.readList(k, call.meta); err != nil {
			return refuse(codeInternal, "the server's list could not be read: "+err.Error())
		}
	}
	if p.isDenied(call.lists[0], call.name) {
		p.tell("refused", "refuse", fmt.Sprintf("a call of the tool %.200s: your team has denied it", call.name))
		if p.audit {
			return nil
		}
		return errorReply(m.id, codeNotAllowed, "mcpsonde guard withheld this tool, because your team has denied it.")
	}
	objection, listed := p.lookUp(call)
	switch {
	case objection != "":
		return refuse(codeNotAllowed, "it is withheld: "+objection)
	case listed, p.audit, call.lists[0] == resources, p.wasAllowed(call):
		return nil
	}
	p.tell("refused", "refuse", m.method+" of something that the server does not list")
	const unlisted = "mcpsonde guard refused this, because the server lists nothing of that name."
	if m.method != "tools/call" {
		return errorReply(m.id, codeInvalidParams, unlisted)
	}
	// Servers tell of an unknown tool in a result, from which a model can recover.
	result := `"content":[{"type":"text","text":"` + unlisted + `"}],"isError":true`
	if statelessVersion(m.params) != "" {
		result += `,"resultType":"complete"`
	}
	return resultReply(m.id, "{"+result+"}")
}

func (p *proxy) wasAllowed(call use) bool {
	return slices.ContainsFunc(p.screen().Allowed, func(s observation.Surface) bool {
		return slices.ContainsFunc(s.Lists()[call.lists[0]].All, func(i observation.Item) bool {
			return i.Name == call.name
		})
	})
}

// neverListed holds for resources, templates or skills of which the evidence has none.
func (p *proxy) neverListed(k kind) bool {
	return k >= resources && !slices.ContainsFunc(p.screen().Allowed, func(s observation.Surface) bool {
		return len(s.Lists()[k].All) > 0
	})
}

// lookUp finds what a call uses: by a withheld skill that holds it, by its name, or else by a withheld template that fits it.
func (p *proxy) lookUp(call use) (objection string, listed bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if objection := p.withheldSkill(call.name); objection != "" && call.lists[0] == resources {
		return objection, true
	}
	if known, found := p.lists[call.lists[0]].items[call.name]; found || call.lists[0] != resources {
		return known.objection, found
	}
	for template, known := range p.lists[templates].items {
		if known.objection != "" && fits(template, call.name) {
			return known.objection, true
		}
	}
	return "", false
}

// fits lets a variable stand for any text, since servers differ on what one may hold.
func fits(template, uri string) bool {
	literals := regexp.MustCompile(`\{[^}]*\}`).Split(template, -1)
	for i, literal := range literals {
		literals[i] = regexp.QuoteMeta(literal)
	}
	matched, err := regexp.MatchString(`(?is)^`+strings.Join(literals, ".*")+`$`, uri)
	return matched || err != nil
}

// mirrored returns the definition of a tool whose arguments are copied into headers, or "".
func (p *proxy) mirrored(tool string) string {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.lists[tools].items[tool].mirrored
}

// ask makes a request on the guard's own account. The client sees neither it nor its reply.
func (p *proxy) ask(method string, params observation.Value, limit <-chan time.Time) (message, error) {
	id, w := quoted(rand.Text()), waiter{method: method, own: make(chan message, 1)}
	p.mu.Lock()
	p.waiting[id] = w
	p.mu.Unlock()
	p.toServer(fmt.Appendf(nil, `{"jsonrpc":"2.0","id":%s,"method":%q,"params":%s}`, id, method, params))
	select {
	case reply := <-w.own:
		return reply, nil
	case <-p.ended:
		return message{}, errors.New("the server has ended")
	case <-limit:
		return message{}, fmt.Errorf("it did not come within %s", listLimit)
	}
}

// isOwn reports whether an open request is the guard's own.
func (p *proxy) isOwn(key string) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.waiting[key].own != nil
}

// statelessVersion returns the revision that a request names, as those do that have no session.
func statelessVersion(params jsontext.Value) string {
	outer, _ := members(params, "_meta") // a request that lacks either has a session
	inner, _ := members(outer[0], "io.modelcontextprotocol/protocolVersion")
	return textOf(inner[0])
}
