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
	// choices are the values that an enum allows.
	choices []observation.Value
	// preset is the default, if that is a string.
	preset string
	// textual is set when it can hold a string, closed when only listed ones,
	// and patterned when only matching ones.
	textual, closed, patterned bool
}

// collector gathers parameters. Every node of the schema is visited once, and
// definitions where they stand, so references can neither loop nor multiply.
type collector struct {
	root        observation.Value
	definitions map[string]observation.Value
	found       []parameter
}

func parametersOf(schema observation.Value) []parameter {
	c := collector{root: schema}
	c.walk(schema)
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
				p := parameter{name: property.Key, words: splitName(property.Key)}
				budget := 16
				c.describe(&p, property.Value, &budget)
				c.found = append(c.found, p)
				c.walk(property.Value)
			}
		case "default", "examples", "enum", "const":
		default:
			c.walk(m.Value)
		}
	}
}

// describe fills in p from its schema, looking through arrays, unions and references.
func (c *collector) describe(p *parameter, schema observation.Value, budget *int) {
	const mostKeywords = 64
	if *budget--; *budget < 0 {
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
			const mostChoices = 32
			p.closed, p.choices = true, m.Value.Items[:min(len(m.Value.Items), mostChoices)]
		case "pattern":
			p.patterned = m.Value.Text != "" && strings.Trim(m.Value.Text, "^$.*+") != ""
		case "type":
			isText := func(v observation.Value) bool { return v.Text == "string" }
			typed = true
			p.textual = p.textual || isText(m.Value) || slices.ContainsFunc(m.Value.Items[:min(len(m.Value.Items), 8)], isText) ||
				m.Value.Text == "array" && !schema.Get("items").Exists()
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
	const longestReference = 500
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
	return roles()[words[n-1]]
}

// Sensitive reports whether a parameter of this name decides what a tool can
// reach, so that loosening its constraints lets the tool reach further.
func Sensitive(name string) bool {
	words := splitName(name)
	if len(words) == 0 || readName(words).all&inert != 0 {
		return false
	}
	last := words[len(words)-1]
	return roleOf(words).capability != 0 && last != "token" && last != "tokens" || guarded()[last] && (last != "code" || len(words) == 1)
}

// carried returns the capability that a parameter carries, if any, and whether
// its own description says so.
func (t *definition) carried(p parameter) (capability set, described bool) {
	if !p.textual {
		if len(p.words) > 0 && slices.Contains([]string{"delete", "purge", "wipe", "erase", "destroy"}, p.words[0]) {
			return destructive, p.text != ""
		}
		return 0, false
	}
	r, said := roleOf(p.words), readText(p.text)
	if r.capability == 0 && (p.format == "uri" || p.format == "url" || p.text == "" && strings.HasPrefix(p.preset, "http") && strings.Contains(p.preset, "://")) {
		r = role{network, usual}
	}
	if r.capability == 0 {
		return t.describedOnly(p, said), true
	}
	name := readName(p.words)
	context := name.all | said.lead
	described = said.mentions()&r.capability != 0 || r.capability&(network|sendMessages) != 0 && said.all&(sending|fetching) != 0 ||
		r.capability == exec && said.all&running != 0 || r.capability == credentials && said.words > 1 && r.certainty == sure
	explained := !described && meansOtherwise(p, r, said)
	stated := t.does()&r.capability != 0

	switch r.capability {
	case exec:
		if t.offHost(context) || !stated && (explained || p.closed && said.does&exec == 0) {
			return 0, false
		}
	case readFiles:
		return t.fileAccess(context, said, explained && !t.about(file) || p.closed && !described), described || said.all&(pathWord|local) != 0
	case network:
		if !stated && said.does&network == 0 && (explained || r.certainty != sure && (context&(inert|remote) != 0 || p.closed && !described)) {
			return 0, false
		}
	case credentials:
		if r.certainty != sure && !described && (len(p.words) > 1 || said.words > 0 && !strings.Contains(strings.ToLower(p.text), "auth")) {
			return 0, false
		}
	case sendMessages:
		if !stated && (explained || said.all&inert != 0 || r.certainty != sure && t.name.all&reading != 0 && said.words > 0 && said.all&sending == 0) {
			return 0, false
		}
	}
	return r.capability, described
}

// meansOtherwise reports whether a description that does not bring up a
// parameter's role gives it another meaning, rather than none.
func meansOtherwise(p parameter, r role, said gist) bool {
	switch {
	case said.all&inert != 0:
		return true
	case said.all&vague != 0 || said.words < 3:
		return false
	case r.certainty == doubtful, r.certainty == usual && r.capability != network && (said.words > 9 || len(p.words) > 1):
		return true
	}
	return said.words > 3 && strings.Contains(strings.ToLower(p.text), p.words[len(p.words)-1])
}

// describedOnly returns what a parameter with an ordinary name says that it does.
func (t *definition) describedOnly(p parameter, said gist) set {
	named := func(words ...string) bool { return len(p.words) > 0 && slices.Contains(words, p.words[len(p.words)-1]) }
	switch {
	case p.closed:
		if slices.ContainsFunc(p.choices, namesHostCommand) && !t.offHost(said.lead) && t.name.all&inert == 0 && said.lead&inert == 0 {
			return exec
		}
		return 0
	case (said.describesProgram() || said.launches && t.summary.runsOnHost) && !t.offHost(said.lead):
		return exec
	case named("id", "ids", "name", "type"):
		return 0
	case (said.leadDoes&network != 0 || said.head&address != 0 && !named("link", "links")) && said.lead&(inert|remote) == 0,
		named("link", "links") && t.does()&network != 0:
		return network
	case (said.leadDoes&(readFiles|writeFiles) != 0 || said.head&(pathWord|file) != 0) && said.lead&local != 0,
		said.leadDoes&(readFiles|writeFiles) != 0 && said.head&file != 0 && t.summary.all&local != 0,
		said.head&pathWord != 0 && (said.head&file != 0 || t.about(local)):
		return t.fileAccess(said.lead, said, false)
	case said.leadDoes&sendMessages != 0 && said.lead&recipient != 0, named("to") && said.lead&recipient != 0,
		said.head&recipient != 0 && t.does()&sendMessages != 0,
		named("to", "email", "address", "phone", "number") && t.does()&sendMessages != 0 && (len(p.words) == 1 || said.lead&recipient != 0):
		return sendMessages
	case said.lead&secret != 0 && said.words < 16 && (said.head&secret != 0 || named("key", "auth", "pat", "login", "pin")):
		return credentials
	}
	return 0
}

// namesHostCommand reports whether an enum's value is the likes of "run_shell".
func namesHostCommand(choice observation.Value) bool {
	const longest = 40
	g := readName(splitName(choice.Text[:min(len(choice.Text), longest)]))
	return g.does&exec != 0 && g.all&(shell|command) != 0
}

// describesProgram reports whether a parameter's description is of something that gets run.
func (g gist) describesProgram() bool {
	const startedLocally = command | starting | local
	return g.lead&inert == 0 && (g.leadDoes&exec != 0 || g.lead&startedLocally == startedLocally ||
		g.head&(code|command) != 0 && g.lead&running != 0 || g.head&shell != 0 && g.lead&(command|code) != 0 ||
		g.head&language != 0 && g.lead&querying != 0 && g.lead&database == 0 && g.words > 3 || g.launches && g.lead&(local|arguments) != 0)
}

// fileAccess decides whether a path is on the host, and is read or written.
func (t *definition) fileAccess(context concept, said gist, otherwise bool) set {
	onHost := context&local != 0 || t.summary.lead&local != 0
	if !onHost && (otherwise || context&(remote|inert) != 0 || !t.uploads && (t.remoteFiles || t.about(remote) && said.all&(file|pathWord) != 0)) {
		return 0
	}
	switch verbs := context & (reading | writing); {
	case verbs == writing, said.leadDoes&(readFiles|writeFiles) == writeFiles:
		return writeFiles
	case verbs == 0 && !t.uploads && (t.name.all&(reading|writing) == writing || t.does()&(readFiles|writeFiles) == writeFiles):
		return writeFiles
	}
	return readFiles
}
