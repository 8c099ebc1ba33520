package diff

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (w *walker) rootSchema(before, after value) {
	if equal(before, after) {
		return
	}
	w.refs = newReferences(before, after)
	was, now := before, after
	if before.Type == observation.Object && after.Type == observation.Object {
		was, now = before.Without("$defs", "definitions"), after.Without("$defs", "definitions")
	}
	w.schema(was, now)
	for _, section := range []string{"$defs", "definitions"} {
		w.keys = append(w.keys, section)
		// A definition that nothing refers to still reaches the model.
		w.members(member(before, section), member(after, section), func(name string, was, now value) {
			key := section + "/" + name
			oldUnreached := was.Exists() && !w.refs.reached[0][key]
			newUnreached := now.Exists() && !w.refs.reached[1][key]
			if w.refs.budget <= 0 || oldUnreached || newUnreached {
				w.schema(was, now)
			}
		})
		w.keys = w.keys[:len(w.keys)-1]
	}
	w.input = false
}

func (w *walker) schema(before, after value) {
	if before.Type != observation.Object || after.Type != observation.Object {
		w.plain(before, after)
		return
	}
	before, after = w.refs.follow(before, after)
	before, after = w.nullable(before, after)
	w.members(before, after, func(key string, was, now value) {
		bothObjects := was.Type == observation.Object && now.Type == observation.Object
		switch key {
		case "properties":
			w.properties(before, after)
		case "required":
			w.required(before, after)
		case "anyOf", "oneOf", "allOf", "prefixItems":
			if was.Type == observation.Array && now.Type == observation.Array && len(was.Items) == len(now.Items) {
				w.elements(was, now, w.schema)
			} else {
				w.constraint(key, was, now, before, after)
			}
		case "items", "additionalProperties", "propertyNames", "contains":
			if bothObjects {
				w.schema(was, now)
			} else {
				w.constraint(key, was, now, before, after)
			}
		default:
			w.constraint(key, was, now, before, after)
		}
	})
}

// nullable reports, as one edit, a schema that was wrapped in a union with
// null or taken out of one, and returns what is left to compare.
func (w *walker) nullable(before, after value) (was, now value) {
	was, wasWrapped := withoutNull(before)
	now, nowWrapped := withoutNull(after)
	if wasWrapped == nowWrapped {
		return before, after
	}
	what := "now accepts null"
	if wasWrapped {
		what = "no longer accepts null"
	}
	w.add(Change{Subject: Constraint, Before: before, After: after}, shown(cmp.Or(w.parameter, "the schema"))+" "+what)
	was, now = w.refs.follow(was, now)
	return was, now
}

func withoutNull(schema value) (inner value, wrapped bool) {
	branches := member(schema, "anyOf").Items
	isNull := func(v value) bool { return len(v.Members) == 1 && v.Get("type").Str() == "null" }
	if len(branches) != 2 || isNull(branches[0]) == isNull(branches[1]) {
		return schema, false
	}
	inner = branches[0]
	if isNull(inner) {
		inner = branches[1]
	}
	schema.Members = slices.Concat(inner.Members, schema.Without("anyOf").Members)
	slices.SortStableFunc(schema.Members, func(a, b observation.Member) int { return strings.Compare(a.Key, b.Key) })
	return schema, true
}

func (w *walker) properties(before, after value) {
	was, now := member(before, "properties"), member(after, "properties")
	if !objectOrAbsent(was) || !objectOrAbsent(now) {
		w.plain(was, now)
		return
	}
	outer, required := w.parameter, texts(member(after, "required"))
	w.members(was, now, func(name string, was, now value) {
		w.parameter = name
		c, noun := Change{Subject: Parameter, Before: was, After: now}, "parameter "
		if !w.input {
			c.Subject, noun = Field, "output field "
		} else if !was.Exists() && required[name] {
			noun = "required parameter "
		}
		if kind := kindOf(was, now); kind != Changed {
			w.add(c, noun+shown(name)+" "+string(kind))
		} else {
			w.schema(was, now)
		}
	})
	w.parameter = outer
}

// required reports the parameters that became required or optional. One that
// was added or removed has been reported already.
func (w *walker) required(before, after value) {
	was, now := member(before, "required"), member(after, "required")
	report := func(list value, other map[string]bool, own, others value, what string) {
		for _, name := range list.Items {
			if !other[name.Text] && (member(others, name.Text).Exists() || !member(own, name.Text).Exists()) {
				c := Change{Subject: Constraint, Before: observation.Text("optional"),
					After: observation.Text("required")}
				if what == "optional" {
					c.Before, c.After = c.After, c.Before
				}
				w.add(c, shown(name.Text)+" is now "+what)
			}
		}
	}
	oldProperties, newProperties := member(before, "properties"), member(after, "properties")
	report(now, texts(was), newProperties, oldProperties, "required")
	report(was, texts(now), oldProperties, newProperties, "optional")
}

func texts(list value) map[string]bool {
	set := make(map[string]bool, len(list.Items))
	for _, item := range list.Items {
		set[item.Text] = true
	}
	return set
}

// constraint compares one keyword of two schemas.
func (w *walker) constraint(key string, was, now, before, after value) {
	effect, known := w.effectOf(key, was, now)
	if !known {
		w.plain(was, now)
		return
	}
	if equal(was, now) {
		return
	}
	// Between enum and const, what counts is the values that are let in.
	listsValues := key == "enum" || key == "const"
	if listsValues && !now.Exists() && len(allowed(after).Items) > 0 {
		effect = setEffect(allowed(before), allowed(after))
	}
	what := w.of(shown(key)) + " " + transition(was, now)
	if key == "enum" && was.Exists() && now.Exists() {
		if gained := missingFrom(was, now); len(gained) > 0 {
			what = w.of(key) + " gains " + shown(strings.Join(gained, ", "))
		} else {
			what = w.of(key) + " loses " + shown(strings.Join(missingFrom(now, was), ", "))
		}
	}
	w.add(Change{Subject: Constraint, Effect: effect, Before: was, After: now}, what)
}

func allowed(schema value) value {
	if only := member(schema, "const"); only.Exists() {
		return value{Type: observation.Array, Items: []value{only}}
	}
	return member(schema, "enum")
}

// effectOf says which way a keyword moved, and whether it is a constraint at all.
func (w *walker) effectOf(key string, was, now value) (effect Effect, known bool) {
	switch key {
	case "enum", "type", "anyOf", "oneOf":
		effect = setEffect(was, now)
	case "maximum", "exclusiveMaximum", "maxLength", "maxItems", "maxProperties":
		effect = boundEffect(was, now)
	case "minimum", "exclusiveMinimum", "minLength", "minItems", "minProperties":
		effect = boundEffect(now, was)
	case "pattern":
		effect = w.patterns.of(was.Text, now.Text)
	case "const", "format", "not", "multipleOf", "allOf", "items", "propertyNames":
	case "additionalProperties":
		switch wasOpen, nowOpen := was.BoolOr(true), now.BoolOr(true); {
		case nowOpen && !wasOpen:
			return Loosened, true
		case wasOpen && !nowOpen:
			return Tightened, true
		}
		return "", true
	default:
		return "", false
	}
	switch {
	case !was.Exists():
		return Tightened, true
	case !now.Exists():
		return Loosened, true
	}
	return effect, true
}

func setEffect(was, now value) Effect {
	switch {
	case slices.ContainsFunc(missingFrom(was, now), func(v string) bool { return v != `"null"` && v != "null" }):
		return Loosened
	case len(missingFrom(now, was)) > 0:
		return Tightened
	}
	return ""
}

// missingFrom returns, as JSON, the items of list that base lacks. A scalar is a list of one.
func missingFrom(base, list value) []string {
	items := func(v value) []value {
		if v.Type == observation.Array || !v.Exists() {
			return v.Items
		}
		return []value{v}
	}
	has := map[string]bool{}
	for _, v := range items(base) {
		has[v.String()] = true
	}
	var missing []string
	for _, v := range items(list) {
		if text := v.String(); !has[text] {
			missing = append(missing, text)
		}
	}
	return missing
}

// boundEffect is the effect of moving an upper bound.
func boundEffect(was, now value) Effect {
	from, err1 := strconv.ParseFloat(was.Text, 64)
	to, err2 := strconv.ParseFloat(now.Text, 64)
	switch {
	case err1 != nil || err2 != nil || from == to:
		return ""
	case to > from:
		return Loosened
	}
	return Tightened
}
