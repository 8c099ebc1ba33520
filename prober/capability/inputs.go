package capability

import (
	"net/url"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// parameter is one property of an input schema, at any depth.
type parameter struct {
	name   string
	words  []string
	text   string
	format string
	// named and said are the gists of its name and of its description.
	named, said gist
	// choices are the values that an enum allows.
	choices []observation.Value
	// preset is the default, if that is a string.
	preset string
	// textual is set when it can hold a string, closed when only listed ones,
	// and patterned when only matching ones.
	textual, closed, patterned bool
	// bare is set for a list that does not say what it is a list of.
	bare bool
	// nested is set for a member of another parameter, deep if that one is nested
	// too, and decorative if it is only shown, as an icon is.
	nested, deep, decorative bool
	// required is known only of a parameter that is not nested.
	required bool
}

// is reports whether the last word of the parameter's name is one of these.
func (p *parameter) is(words ...string) bool {
	return len(p.words) > 0 && slices.Contains(words, p.words[len(p.words)-1])
}

// starts reports whether the first word of the parameter's name is one of these.
func (p *parameter) starts(words ...string) bool {
	return len(p.words) > 0 && slices.Contains(words, p.words[0])
}

// qualifiedBy reports whether the name has several words, of which the first is one of these.
func (p *parameter) qualifiedBy(words ...string) bool { return len(p.words) > 1 && p.starts(words...) }

// unexplained reports whether it is an option that takes any text and does not say what for.
func (p *parameter) unexplained() bool {
	isOption := !p.required && !p.nested
	takesAnyText := !p.closed && !p.bare
	saysNothing := p.said.words == 0 || p.said.all == vague && p.said.words < 4
	return isOption && takesAnyText && saysNothing
}

// onlyMatched reports whether the value is compared with others, and never opened.
func (p *parameter) onlyMatched() bool {
	return containsAny(p.text, " to filter", " to match", " to search for")
}

// takesPathOrAddress reports whether the name or description offers both, as "path_or_url" does.
func (p *parameter) takesPathOrAddress() bool {
	if slices.Contains(p.words, "or") {
		return p.named.has(pathWord|file) && p.named.has(address)
	}
	localFile := p.said.leads(local) && p.said.leads(file)
	diskPath := p.said.leads(pathWord) && !p.said.leads(browser|manual|remote)
	orAddress := p.said.leads(address) && p.saysURL() && hasWord(p.text, "or")
	return (localFile || diskPath) && orAddress
}

// holdsContent reports whether the value is what a file holds, and not where it is.
func (p *parameter) holdsContent() bool {
	return p.said.head&(pathWord|file) == 0 && !p.said.leads(local) && beginsWith(p.text, "content", "contents", "base64")
}

// namesOutput reports whether the parameter's name says that a result goes there.
func (p *parameter) namesOutput() bool {
	return p.named.has(output) || p.qualifiedBy("dump", "export", "download", "downloads")
}

// collector gathers parameters. Every node of the schema is visited at most
// once, so references can neither loop nor multiply.
type collector struct {
	root        observation.Value
	definitions map[string]observation.Value
	// referred holds the references met, in order, and referrers the parameter that first made each.
	referred  []string
	referrers map[string]*parameter
	found     []parameter
	// within is the parameter whose members are being walked.
	within *parameter
}

// A definition can be shared by any number of parameters, so only so much of one is read.
const (
	longestReference = 500
	mostChoices      = 32
)

func parametersOf(schema observation.Value) []parameter {
	c := collector{root: schema, referrers: map[string]*parameter{}}
	for i, m := range schema.Members {
		if m.Key != "$defs" && m.Key != "definitions" {
			c.walk(observation.Value{Members: schema.Members[i : i+1]})
		}
	}
	// Generators copy a whole API's definitions into each tool. Only those that it refers to are its inputs.
	for i := 0; i < len(c.referred); i++ {
		switch ref := c.referred[i]; {
		case ref == "#", strings.HasPrefix(ref, "#/properties/"):
		case c.definition(ref).Exists() && !strings.Contains(ref, "%") && len(ref) < longestReference:
			c.within = c.referrers[ref]
			c.walk(c.definition(ref))
		default: // it could lead to any of them
			c.found, c.within = nil, nil
			c.walk(schema)
			return c.found
		}
	}
	return c.found
}

func (c *collector) walk(schema observation.Value) {
	for _, item := range schema.Items {
		c.walk(item)
	}
	for _, m := range schema.Members {
		switch m.Key {
		case "properties":
			for _, property := range m.Value.Members {
				p := parameter{name: property.Key, words: observation.NameWords(property.Key)}
				budget := 16
				c.describe(&p, property.Value, &budget)
				outer := c.within
				p.nested = outer != nil
				if p.nested {
					p.deep = outer.nested
					p.decorative = outer.decorative || outer.is("icon", "cover", "avatar", "logo", "thumbnail")
				}
				c.found, c.within = append(c.found, p), &p
				c.walk(property.Value)
				c.within = outer
			}
		case "$ref", "$dynamicRef":
			c.refer(m.Value.Str())
		case "default", "examples", "enum", "const":
		default:
			c.walk(m.Value)
		}
	}
}

func (c *collector) refer(ref string) {
	if _, seen := c.referrers[ref]; !seen {
		c.referrers[ref], c.referred = c.within, append(c.referred, ref)
	}
}

// describe fills in p from its schema, looking through arrays, unions and references.
func (c *collector) describe(p *parameter, schema observation.Value, budget *int) {
	const mostKeywords = 64
	*budget--
	if *budget < 0 {
		p.textual = true
		return
	}
	typed := false
	schema.Members = schema.Members[:min(len(schema.Members), mostKeywords)]
	for _, m := range schema.Members {
		switch m.Key {
		case "description":
			const enough = 2000 // a definition can be shared by any number of parameters
			if p.text == "" {
				p.text = m.Value.Text[:min(len(m.Value.Text), enough)]
			}
		case "format":
			p.format = m.Value.Str()
		case "default":
			p.preset = m.Value.Str()
		case "enum", "const":
			p.closed, p.choices = true, m.Value.Items[:min(len(m.Value.Items), mostChoices)]
		case "pattern":
			p.patterned = m.Value.Text != "" && strings.Trim(m.Value.Text, "^$.*+") != ""
		case "type":
			isText := func(v observation.Value) bool { return v.Text == "string" }
			typed = true
			p.bare = m.Value.Text == "array" && !schema.Get("items").Exists()
			allowsText := isText(m.Value) || slices.ContainsFunc(m.Value.Items[:min(len(m.Value.Items), 8)], isText)
			p.textual = p.textual || p.bare || allowsText
		case "items":
			c.describe(p, m.Value, budget)
		case "$ref":
			typed = true
			c.describe(p, c.definition(m.Value.Str()), budget)
		case "anyOf", "oneOf", "allOf":
			typed = true
			for _, branch := range m.Value.Items[:min(len(m.Value.Items), 8)] {
				c.describe(p, branch, budget)
			}
		}
	}
	p.textual = p.textual || !typed
}

func (c *collector) definition(ref string) observation.Value {
	if c.definitions == nil {
		c.definitions = map[string]observation.Value{}
		for _, section := range []string{"$defs", "definitions", "properties"} {
			for _, m := range c.root.Get(section).Members {
				c.definitions[string(observation.Path("#").Key(section).Key(m.Key))] = m.Value
			}
		}
	}
	if plain, err := url.PathUnescape(ref[:min(len(ref), longestReference)]); err == nil {
		return c.definitions[plain]
	}
	return observation.Value{}
}

// roleOf returns what a parameter's name suggests.
func roleOf(words []string) role {
	n := len(words)
	if n == 0 {
		return role{}
	}
	if n > 1 {
		if r, ok := roles()[words[n-2]+"+"+words[n-1]]; ok {
			return r
		}
	}
	if r, ok := roles()[words[n-1]]; ok {
		return r
	}
	// Words that are run together, as in "logfile".
	for _, ending := range []string{"file", "filename", "path", "url"} {
		start, joined := strings.CutSuffix(words[n-1], ending)
		compound := joined && len(start) > 2 && !strings.HasSuffix(start, "pro")
		if compound && lexicon()[words[n-1]] == 0 {
			return roles()[ending]
		}
	}
	return role{}
}

// Sensitive reports whether a parameter of this name decides what a tool can
// reach, so that loosening its constraints lets the tool reach further.
func Sensitive(name string) bool {
	words := observation.NameWords(name)
	if len(words) == 0 || readName(words).has(inert) {
		return false
	}
	if roleOf(words).capability != 0 || observation.SecrecyOf(name) == observation.SurelySecret {
		return true
	}
	last := words[len(words)-1]
	return guarded()[last] && (last != "code" || len(words) == 1)
}

// documented adds what a description says of the arguments in the manner of a
// docstring, which is where Python servers describe them. If the schema lists
// none, those that the description lists stand in for them.
func documented(parameters []parameter, description string, schemaless bool) []parameter {
	start := -1
	for _, heading := range []string{"Args:", "Arguments:", "Parameters:", "PARAMETERS:", ":param "} {
		start = strings.Index(description, heading)
		if start >= 0 {
			break
		}
	}
	if start < 0 {
		return parameters
	}
	index := make(map[string]int, len(parameters))
	for i, p := range slices.Backward(parameters) {
		index[p.name] = i
	}
	for line := range strings.Lines(description[start:]) {
		label, text, ok := strings.Cut(strings.TrimLeft(strings.TrimPrefix(strings.TrimSpace(line), ":param"), "-* "),
			":")
		name, kind, _ := strings.Cut(label, " ")
		name = strings.Trim(name, "`*")
		isProse := kind != "" && kind[0] != '('
		isName := name != "" && !strings.ContainsAny(name, `"'{`)
		if !ok || isProse || !isName {
			continue
		}
		if slices.Contains([]string{"Returns", "Raises", "Example", "Examples"}, name) {
			break
		}
		i, listed := index[name]
		startsLower := 'a' <= name[0] && name[0] <= 'z'
		if !listed && schemaless && startsLower {
			i, listed, index[name] = len(parameters), true, len(parameters)
			textual := !strings.HasPrefix(kind, "(bool") && !strings.HasPrefix(kind, "(int")
			parameters = append(parameters, parameter{name: name, words: observation.NameWords(name), textual: textual})
		}
		if listed && parameters[i].text == "" {
			parameters[i].text = strings.TrimSpace(text)
		}
	}
	return parameters
}
