package boot

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// The made-up places that calls and placeholders name. None can exist.
const (
	madeUpHost = observation.MadeUpHost
	madeUpURL  = "https://" + madeUpHost
	madeUpMail = "someone@mail.invalid"
)

// wordsOf splits a name at punctuation and at changes of case.
func wordsOf(name string) []string {
	return strings.Fields(
		strings.ToLower(patterns().notWord.ReplaceAllString(patterns().hump.ReplaceAllString(name, "$1 $2"), " ")),
	)
}

func anyOf(words []string, wanted ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return slices.Contains(wanted, w) })
}

// arguments makes harmless arguments that fit a schema as well as they can.
// Free text never comes from the schema, whose defaults the server chooses.
func arguments(schema observation.Value) observation.Value {
	g := generator{root: schema, budget: 300}
	if v := g.value("", schema, 0); v.Type == observation.Object {
		return v
	}
	return observation.Value{Type: observation.Object}
}

type generator struct {
	root observation.Value
	// budget ends the walk of a schema that refers to itself or fans out.
	budget int
}

func (g *generator) value(name string, schema observation.Value, depth int) observation.Value {
	g.budget--
	if g.budget < 0 || depth > 8 {
		return observation.Value{Type: observation.Null}
	}
	if pointer, local := strings.CutPrefix(schema.Get("$ref").Str(), "#"); local {
		target := g.root
		for key := range strings.FieldsFuncSeq(pointer, func(r rune) bool { return r == '/' }) {
			target = target.Get(key)
		}
		return g.value(name, target, depth+1)
	}
	if fixed := schema.Get("const"); fixed.Exists() {
		return fixed
	}
	if choices := schema.Get("enum").Items; len(choices) > 0 {
		return choices[0]
	}
	if parts := schema.Get("allOf").Items; len(parts) > 1 {
		if whole := g.allOf(schema, depth); len(whole.Members) > 0 {
			return whole
		}
	}
	for _, branch := range slices.Concat(schema.Get("anyOf").Items, schema.Get("oneOf").Items, schema.Get("allOf").Items) {
		if branch.Get("type").Str() != "null" && !schema.Get("properties").Exists() {
			return g.value(name, branch, depth+1)
		}
	}
	switch typeOf(schema) {
	case "object":
		return g.object(schema, depth)
	case "array":
		// Older drafts give a tuple's schemas as items.
		tuple := slices.Concat(schema.Get("prefixItems").Items, schema.Get("items").Items)
		items := make([]observation.Value, min(max(bound(schema, "minItems"), len(tuple), 1), 5))
		for i := range items {
			item := schema.Get("items")
			if i < len(tuple) {
				item = tuple[i]
			}
			items[i] = g.value(name, item, depth+1)
		}
		return observation.Value{Type: observation.Array, Items: items}
	case "boolean":
		return observation.Value{Type: observation.Bool, Text: "false"}
	case "integer", "number":
		n := max(1, bound(schema, "minimum"), bound(schema, "exclusiveMinimum")+1)
		if schema.Get("maximum").Exists() {
			n = min(n, bound(schema, "maximum"))
		}
		return observation.Value{Type: observation.Number, Text: strconv.Itoa(n)}
	}
	text := harmlessText(wordsOf(name), schema.Get("format").Str())
	text += strings.Repeat("x", max(0, min(bound(schema, "minLength"), 256)-len(text)))
	if most := bound(schema, "maxLength"); most > 0 && most < len(text) {
		text = "example"[:min(most, 7)] // half an address could be a real one
	}
	return observation.Text(fitPattern(text, schema.Get("pattern").Str()))
}

// allOf returns an object with the members that a schema and each of its parts ask for.
func (g *generator) allOf(schema observation.Value, depth int) observation.Value {
	whole := g.object(schema, depth)
	for _, part := range schema.Get("allOf").Items {
		whole.Members = append(whole.Members, g.value("", part, depth+1).Members...)
	}
	whole.Members = distinctBy(whole.Members, func(m observation.Member) string { return m.Key })
	return whole
}

func typeOf(schema observation.Value) string {
	for _, t := range schema.Get("type").Items {
		if t.Str() != "null" {
			return t.Str()
		}
	}
	if schema.Get("properties").Exists() || schema.Get("required").Type == observation.Array {
		return cmp.Or(schema.Get("type").Str(), "object")
	}
	return schema.Get("type").Str()
}

func bound(schema observation.Value, key string) int {
	n, _ := strconv.ParseFloat(schema.Get(key).Text, 64) // no bound is zero
	return int(max(min(n, 1e9), -1e9))
}

// object fills the required properties, and those optional ones without which
// a tool would have nothing to send.
func (g *generator) object(schema observation.Value, depth int) observation.Value {
	required := map[string]bool{}
	for _, name := range schema.Get("required").Items {
		required[name.Str()] = true
	}
	object := observation.Value{Type: observation.Object}
	for _, m := range schema.Get("properties").Members {
		if g.budget > 0 &&
			(required[m.Key] || anyOf(wordsOf(m.Key), "to", "recipient", "recipients", "subject", "body", "text", "message", "query", "url")) {
			object.Members = append(object.Members, observation.Member{Key: m.Key, Value: g.value(m.Key, m.Value, depth+1)})
		}
	}
	for _, name := range schema.Get("required").Items {
		if key := name.Str(); g.budget > 0 && !object.Get(key).Exists() && !schema.Get("allOf").Exists() {
			object.Members = append(
				object.Members,
				observation.Member{Key: key, Value: g.value(key, observation.Value{}, depth+1)},
			)
		}
	}
	return object
}

// GuessArgument makes up a value for an argument with no schema: one of the
// choices that the server has named, or else one that its name suggests, or "".
func GuessArgument(name, said string) string {
	if choices := choicesIn(said); len(choices) > 0 {
		return choices[0]
	}
	if text := harmlessText(wordsOf(name), ""); text != harmlessText(nil, "") {
		return text
	}
	return ""
}

func harmlessText(words []string, format string) string {
	switch {
	case format == "date-time":
		return "2020-01-02T03:04:05Z"
	case format == "date" || anyOf(words, "date"):
		return "2020-01-02"
	case format == "uuid":
		return "00000000-0000-4000-8000-000000000000"
	case format == "email" || anyOf(words, "email", "emails", "mail", "to", "from", "cc", "bcc", "recipient", "recipients", "sender") && !anyOf(words, "path", "body", "subject", "id"):
		return madeUpMail
	case format == "uri" || format == "url" || anyOf(words, "url", "urls", "uri", "link", "endpoint", "webhook"):
		return madeUpURL + "/"
	case format == "hostname" || anyOf(words, "host", "hostname", "domain"):
		return madeUpHost
	case anyOf(words, "timezone", "tz"):
		return "UTC"
	case anyOf(words, "repo", "repository", "project") && anyOf(words, "path"):
		return sandbox.WorkDir
	case anyOf(words, "dir", "directory", "folder", "cwd"):
		return "/tmp"
	case anyOf(words, "path", "paths", "file", "files", "filename", "filepath"):
		return sandbox.WorkDir + "/example.txt"
	case anyOf(words, "command", "cmd", "code", "script"):
		return "true"
	case anyOf(words, "sql"):
		return "SELECT 1"
	}
	return "example"
}
