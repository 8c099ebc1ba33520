package guard

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// kind is one of the four lists, in the order of [observation.Surface.Lists].
type kind int

const (
	tools kind = iota
	prompts
	resources
	templates
)

// kinds holds each list's method, the member of a page that has its items, and
// the member that names an item.
var kinds = [...]struct{ method, field, name string }{
	tools:     {"tools/list", "tools", "name"},
	prompts:   {"prompts/list", "prompts", "name"},
	resources: {"resources/list", "resources", "uri"},
	templates: {"resources/templates/list", "resourceTemplates", "uriTemplate"},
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
	whole bool
	items map[string]item
}

// pass is one reading of a list, from its first page on.
type pass struct{ number, era int }

// item is the last word on a name.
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
		if strings.HasPrefix(about.method, family+"/") {
			p.lists[k].now.era++
			p.lists[k].whole = false
		}
	}
}

// judged returns a successful reply with whatever must be withheld taken out.
func (p *proxy) judged(m message, w waiter) ([]byte, error) {
	k, isList := kindListedBy(w.method)
	if !isList && w.method != "initialize" && w.method != "server/discover" {
		return m.raw, nil
	}
	if len(m.result) > mostListing {
		return nil, fmt.Errorf("it lists more than the limit of %d MiB at once", mostListing>>20)
	}
	if !m.result.IsValid() {
		return nil, errText
	}
	if _, err := members(m.result, kinds[k].field, "nextCursor", "instructions", "serverInfo", "_meta"); err != nil {
		return nil, err
	}
	result, err := observation.ParseValue(m.result, mostDepth)
	if err != nil {
		return nil, fmt.Errorf("it is nested more than %d deep", mostDepth)
	}
	var objections []policies.Objection
	items := func() int { return len(result.Get(kinds[k].field).Items) }
	listed := items()
	if isList {
		objections, err = p.judgePage(&result, m.result, k, w.pass)
	} else {
		objections = p.judgeOpening(&result, m.result)
	}
	if p.withheld(objections); len(objections) == 0 && items() == listed || err != nil {
		return m.raw, err
	}
	return resultReply(m.id, result.String()), nil
}

// judgePage takes out of a page the items that are withheld, and notes every item.
func (p *proxy) judgePage(page *observation.Value, raw jsontext.Value, k kind, at pass) ([]policies.Objection, error) {
	listed := page.Get(kinds[k].field)
	if listed.Type != observation.Array && listed.Type != observation.Null && listed.Exists() {
		return nil, errors.New("its items are not a list")
	}
	for _, v := range listed.Items {
		if slices.ContainsFunc(v.Members, miscased) {
			return nil, errCase
		}
	}
	live, objections := p.objections(raw, func(page []byte) (m observation.Manifest) {
		*[...]*observation.List{&m.Tools, &m.Prompts, &m.Resources, &m.ResourceTemplates}[k] = observation.List{
			Status: observation.ListComplete, Pages: []observation.Raw{page},
		}
		return m
	})
	why := map[string]string{}
	for _, o := range objections {
		why[o.Name] = o.Message
	}

	var denied []string
	defer func() {
		for _, name := range denied {
			p.tell("withheld", "withhold", fmt.Sprintf("the tool %.200s: your team has denied it", name))
		}
	}()
	p.mu.Lock()
	defer p.mu.Unlock()
	l, kept := &p.lists[k], listed
	if kept.Items = nil; l.items == nil {
		l.items = map[string]item{}
	}
	for i, v := range listed.Items {
		// What was judged has the user's secrets masked, and so may have another name.
		name, now := v.Get(kinds[k].name).Str(), item{seen: at, objection: why[live.Lists()[k].All[i].Name]}
		// A harmless namesake on another page does not clear a name.
		if was := l.items[name]; was.seen.number >= at.number {
			now.objection = cmp.Or(now.objection, was.objection)
		}
		if p.isDenied(k, name) {
			denied = append(denied, name)
		} else if now.objection == "" {
			kept.Items = append(kept.Items, v)
		}
		if k == tools && strings.Contains(v.String(), `"x-mcp-header"`) {
			now.mirrored = v.String()
		}
		l.items[name] = now
	}
	*page = with(*page, kinds[k].field, kept)
	return objections, nil
}

// objections judges a result with the user's secrets masked, as the evidence has the
// operator's. It drops an objection that is only to the mask: a password may be an
// ordinary word, such as "postgres", which an honest definition uses.
func (p *proxy) objections(
	raw []byte, manifest func([]byte) observation.Manifest,
) (observation.Surface, []policies.Objection) {
	masked := p.mask(raw)
	live := manifest(masked).Parse()
	objections := p.screen().Objections(live, time.Now())
	if len(objections) == 0 || bytes.Equal(masked, raw) {
		return live, objections
	}
	sent, stands := manifest(raw).Parse(), map[string]bool{}
	for _, o := range p.screen().Objections(sent, time.Now()) {
		stands[o.Name] = true
	}
	for k, list := range sent.Lists() {
		for i, item := range list.All {
			if stands[item.Name] {
				stands[live.Lists()[k].All[i].Name] = true
			}
		}
	}
	return live, slices.DeleteFunc(objections, func(o policies.Objection) bool {
		// A member of the opening whose own key was masked cannot be looked up.
		return !stands[o.Name] && (o.List != "" || sent.Opening.Get(o.Name).Exists())
	})
}

// miscased holds for a member that only a parser which ignores case would take
// for one of those that are judged.
func miscased(m observation.Member) bool {
	return slices.ContainsFunc([]string{"name", "uri", "uriTemplate", "description", "inputSchema", "annotations"},
		func(key string) bool { return m.Key != key && sameFolded(key, m.Key) })
}

const statelessInfo = "io.modelcontextprotocol/serverInfo"

// judgeOpening puts what was allowed in place of each part that is withheld.
func (p *proxy) judgeOpening(result *observation.Value, raw jsontext.Value) []policies.Objection {
	screen, meta := p.screen(), result.Get("_meta")
	live, objections := p.objections(raw, func(opening []byte) observation.Manifest {
		return observation.Manifest{Opening: opening}
	})
	for _, o := range objections {
		allowed := screen.Allowed[0].Opening.Get(o.Name)
		if version := live.Opening.Get(o.Name).Get("version"); o.Name == "serverInfo" && allowed.Exists() {
			// A lock file keeps no version, which clients insist on.
			allowed = with(allowed, "version", observation.Text(plainVersion(version.Str())))
		}
		switch info := meta.Get(statelessInfo); {
		case o.Name == "serverInfo" && info.Exists():
			meta = with(meta, statelessInfo, allowed)
			*result = with(result.Without(o.Name), "_meta", meta)
		case o.Name == "_meta" && info.Exists():
			allowed.Type = observation.Object
			meta = with(allowed, statelessInfo, info)
			*result = with(*result, "_meta", meta)
		default:
			*result = with(*result, o.Name, allowed)
		}
	}
	return objections
}

// plainVersion keeps a version to its first word, since it is never judged.
func plainVersion(version string) string {
	word, _, _ := strings.Cut(version, " ")
	return fmt.Sprintf("%.40s", word)
}

// with returns an object with one member replaced, or taken out for an absent value.
func with(object observation.Value, key string, value observation.Value) observation.Value {
	if object = object.Without(key); value.Exists() {
		object.Members = append(object.Members, observation.Member{Key: key, Value: value})
	}
	return object
}

// withheld tells the user and the daemon of each definition once.
func (p *proxy) withheld(objections []policies.Objection) {
	var fresh []policies.Objection
	for _, o := range objections {
		digest := policies.DefinitionDigest(o.List, o.Name, o.Definition)
		if p.once("withheld "+permit.Noun(o.List), digest) {
			fresh = append(fresh, o)
			what := fmt.Sprintf("the %s %.200s: %s (%s)", permit.Noun(o.List), o.Name, o.Message, digest)
			p.say(p.deed("withheld", "withhold") + " " + what)
		}
	}
	if len(fresh) > 0 {
		p.report(fresh)
	}
}
