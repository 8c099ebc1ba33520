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

// judged returns a successful reply with whatever must be withheld taken out.
func (p *proxy) judged(m message, w waiter) ([]byte, error) {
	k, isList := kindListedBy(w.method)
	switch {
	case w.method == "initialize", w.method == "server/discover":
		return p.judgedOpening(m)
	case w.method == "skills/get":
		return p.judgedSkill(m)
	case isList && w.own == nil: // the guard judges its own once it has every page
		return p.judgedPage(m, k, w.pass)
	default:
		return m.raw, nil
	}
}

func (p *proxy) judgedOpening(m message) ([]byte, error) {
	result, err := parseResult(m.result, tools)
	if err != nil {
		return nil, err
	}
	if observation.OffersSkills(result) {
		p.declaresSkills.Store(true)
	}
	objections := p.judgeOpening(&result, m.result)
	if len(objections) == 0 {
		return m.raw, nil
	}
	p.withheld(objections)
	return resultReply(m.id, result.String()), nil
}

func (p *proxy) judgedPage(m message, k kind, at pass) ([]byte, error) {
	page, items, err := parsePage(m.result, k)
	if err != nil {
		return nil, err
	}
	var shown []observation.Value
	for _, item := range p.noteItems(k, items, p.objectionsTo(k, items, at), at) {
		if name := item.Get(kinds[k].name).Str(); p.isDenied(k, name) {
			p.tell("withheld", "withhold", fmt.Sprintf("the tool %.200s: your team has denied it", name))
			continue
		}
		shown = append(shown, item)
	}
	if len(shown) == len(items) {
		return m.raw, nil
	}
	return resultReply(m.id, withItems(page, k, shown).String()), nil
}

// parseResult refuses a result that is too large to judge, or that two parsers could read differently.
func parseResult(raw jsontext.Value, k kind) (observation.Value, error) {
	if len(raw) > mostListing {
		return observation.Value{}, fmt.Errorf("it lists more than the limit of %d MiB at once", mostListing>>20)
	}
	if !raw.IsValid() {
		return observation.Value{}, errText
	}
	if _, err := members(raw, kinds[k].field, "nextCursor", "instructions", "serverInfo", "_meta"); err != nil {
		return observation.Value{}, err
	}
	result, err := observation.ParseValue(raw, mostDepth)
	if err != nil {
		return result, fmt.Errorf("it is nested more than %d deep", mostDepth)
	}
	return result, nil
}

func parsePage(raw jsontext.Value, k kind) (page observation.Value, items []observation.Value, err error) {
	page, err = parseResult(raw, k)
	if err != nil {
		return page, nil, err
	}
	listed := page.Get(kinds[k].field)
	if listed.Type != observation.Array && listed.Type != observation.Null && listed.Exists() {
		return page, nil, errors.New("its items are not a list")
	}
	for _, v := range listed.Items {
		if slices.ContainsFunc(v.Members, miscased) {
			return page, nil, errCase
		}
	}
	return page, listed.Items, nil
}

func withItems(page observation.Value, k kind, items []observation.Value) observation.Value {
	return with(page, kinds[k].field, observation.Value{Type: observation.Array, Items: items})
}

// manifestOf returns a manifest that has one list, of one page.
func manifestOf(k kind, page []byte) observation.Manifest {
	list := observation.List{Status: observation.ListComplete, Pages: []observation.Raw{page}}
	switch k {
	case tools:
		return observation.Manifest{Tools: list}
	case prompts:
		return observation.Manifest{Prompts: list}
	case resources:
		return observation.Manifest{Resources: list}
	case templates:
		return observation.Manifest{ResourceTemplates: list}
	default:
		return observation.Manifest{Skills: list}
	}
}

// judgeItems returns the objection to each item, or "" for one that may be shown, and tells of them.
func (p *proxy) judgeItems(k kind, items []observation.Value) []string {
	page := withItems(observation.Value{Type: observation.Object}, k, items)
	live, objections := p.objections([]byte(page.String()), func(page []byte) observation.Manifest {
		return manifestOf(k, page)
	})
	p.withheld(objections)
	byName := map[string]string{}
	for _, o := range objections {
		byName[o.Name] = o.Message
	}
	byItem := make([]string, len(items))
	for i := range items {
		// What was judged has the user's secrets masked, and so may have another name.
		byItem[i] = byName[live.Lists()[k].All[i].Name]
	}
	return byItem
}

// noteItems remembers each item with its objection, and returns those that have none.
func (p *proxy) noteItems(k kind, items []observation.Value, objections []string, at pass) []observation.Value {
	p.mu.Lock()
	defer p.mu.Unlock()
	l := &p.lists[k]
	if l.items == nil {
		l.items = map[string]item{}
	}
	var cleared []observation.Value
	for i, v := range items {
		name, now := v.Get(kinds[k].name).Str(), item{seen: at, objection: objections[i]}
		// A withheld name stays withheld even if another page has a harmless item of that name.
		if was := l.items[name]; was.seen.number >= at.number {
			now.objection = cmp.Or(now.objection, was.objection)
		}
		if now.objection == "" {
			cleared = append(cleared, v)
		}
		if k == tools && strings.Contains(v.String(), `"x-mcp-header"`) {
			now.mirrored = v.String()
		}
		l.items[name] = now
	}
	return cleared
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
	return slices.ContainsFunc(
		[]string{"name", "uri", "uriTemplate", "description", "inputSchema", "annotations", "frontmatter", "_meta"},
		func(key string) bool { return m.Key != key && sameFolded(key, m.Key) },
	)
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
		if o.Name == "serverInfo" && allowed.Exists() {
			version := live.Opening.Get(o.Name).Get("version")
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
	object = object.Without(key)
	if value.Exists() {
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
