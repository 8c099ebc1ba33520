package diff

import (
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

type value = observation.Value

// walker compares the canonical values of one item, or of the opening.
type walker struct {
	item    observation.Item
	changes []Change
	// keys leads from the item to the values in hand. A path is built from it
	// only for a change.
	keys []string
	// parameter is the innermost property, and input is set within inputSchema.
	parameter string
	input     bool
	refs      references
	patterns  patternEffects
}

// edits lists the changes within one item. It is empty only if the two
// canonical values are equal.
func (m *manifest) edits(item observation.Item, before, after value) []Change {
	if equal(before, after) {
		return nil
	}
	if m.patterns == nil {
		m.patterns = patternEffects{}
	}
	w := walker{item: item, patterns: m.patterns}
	if before.Type != observation.Object || after.Type != observation.Object {
		w.plain(before, after)
		return w.changes
	}
	w.members(before, after, func(key string, was, now value) {
		switch key {
		case "inputSchema", "outputSchema":
			w.input = key == "inputSchema"
			w.rootSchema(was, now)
		case "annotations":
			w.annotations(before, after)
		default:
			w.plain(was, now)
		}
	})
	if len(w.changes) == 0 {
		w.add(Change{Subject: Spelling, Before: before, After: after}, "written differently, with the same meaning")
	}
	return w.changes
}

func (w *walker) add(c Change, what string) {
	c.Kind, c.Item, c.Name, c.Path, c.what, c.Summary = kindOf(c.Before, c.After), w.item.Path, w.item.Name,
		w.item.Path, what, what
	var path strings.Builder
	for _, key := range w.keys {
		// A long key over many edits would otherwise multiply in the result.
		const longestKey = 200
		c.Keyword = strings.ToValidUTF8(key[:min(len(key), longestKey)], "")
		path.WriteString(string(observation.Path("").Key(c.Keyword)))
	}
	c.Path += observation.Path(path.String())
	if w.input {
		c.Parameter = w.parameter
	}
	if w.item.Path != "" {
		c.Summary = shown(w.item.Name) + ": " + what
	}
	w.changes = append(w.changes, c)
}

// members visits each key of two canonical objects, once, with the value that
// clients take. The values that a repeated key hides are compared too.
func (w *walker) members(before, after value, visit func(key string, was, now value)) {
	a, b := before.Members, after.Members
	for len(a) > 0 || len(b) > 0 {
		var key string
		if len(b) == 0 || len(a) > 0 && a[0].Key < b[0].Key {
			key = a[0].Key
		} else {
			key = b[0].Key
		}
		var was, now, wasHidden, nowHidden value
		was, wasHidden, a = takeKey(a, key)
		now, nowHidden, b = takeKey(b, key)
		w.keys = append(w.keys, key)
		if !equal(wasHidden, nowHidden) {
			w.add(Change{Subject: Field, Before: wasHidden, After: nowHidden},
				"repeated key "+shown(key)+" "+string(kindOf(wasHidden, nowHidden)))
		}
		visit(key, was, now)
		w.keys = w.keys[:len(w.keys)-1]
	}
}

func takeKey(members []observation.Member, key string) (last, hidden value, rest []observation.Member) {
	for ; len(members) > 0 && members[0].Key == key; members = members[1:] {
		if last.Exists() {
			hidden.Type, hidden.Items = observation.Array, append(hidden.Items, last)
		}
		last = members[0].Value
	}
	return last, hidden, members
}

// plain compares values that have no meaning of their own to us.
func (w *walker) plain(before, after value) {
	switch {
	case before.Type == observation.Object && after.Type == observation.Object:
		w.members(before, after, func(_ string, was, now value) { w.plain(was, now) })
	case arraysOfOneLength(before, after) &&
		slices.ContainsFunc(after.Items, func(v value) bool { return v.Type == observation.Object }):
		w.elements(before, after, w.plain)
	case !equal(before, after):
		w.leaf(before, after)
	}
}

func arraysOfOneLength(a, b value) bool {
	return a.Type == observation.Array && b.Type == observation.Array && len(a.Items) == len(b.Items)
}

func objectOrAbsent(v value) bool { return !v.Exists() || v.Type == observation.Object }

func (w *walker) elements(before, after value, visit func(was, now value)) {
	for i := range after.Items {
		w.keys = append(w.keys, strconv.Itoa(i))
		visit(before.Items[i], after.Items[i])
		w.keys = w.keys[:len(w.keys)-1]
	}
}

func (w *walker) leaf(before, after value) {
	c, key := Change{Subject: Field, Before: before, After: after}, "definition"
	if len(w.keys) > 0 {
		key = w.keys[len(w.keys)-1]
	}
	what := w.of(shown(key))
	switch key {
	case "description", "title", "instructions":
		c.Subject = Description
		what += " " + rewording(before, after)
	case "$schema":
		c.Subject, what = Spelling, "schema dialect "+string(kindOf(before, after))
	default:
		if w.parameter == "" && len(w.keys) > 1 {
			what = shown(w.keys[len(w.keys)-2]) + "." + what
		}
		what += " " + transition(before, after)
	}
	w.add(c, what)
}

// of names a keyword together with the parameter that it belongs to.
func (w *walker) of(keyword string) string {
	switch {
	case w.parameter == "":
		return keyword
	case w.input:
		return keyword + " of " + shown(w.parameter)
	}
	return keyword + " of output " + shown(w.parameter)
}

// transition says how a value changed, quoting it if it is a scalar.
func transition(before, after value) string {
	scalar := func(v value) bool { return v.Exists() && v.Type < observation.Array }
	switch {
	case scalar(before) && scalar(after):
		return "changed from " + shown(before.String()) + " to " + shown(after.String())
	case scalar(after) && !before.Exists():
		return "set to " + shown(after.String())
	}
	return string(kindOf(before, after))
}

// rewording quotes the words that differ between two texts.
func rewording(before, after value) string {
	if before.Type != observation.String || after.Type != observation.String {
		return string(kindOf(before, after))
	}
	was, now := strings.Fields(before.Text), strings.Fields(after.Text)
	for len(was) > 0 && len(now) > 0 && was[0] == now[0] {
		was, now = was[1:], now[1:]
	}
	for len(was) > 0 && len(now) > 0 && was[len(was)-1] == now[len(now)-1] {
		was, now = was[:len(was)-1], now[:len(now)-1]
	}
	quote := func(words []string) string { return `"` + shown(strings.Join(words, " ")) + `"` }
	const fewWords = 4
	switch {
	case len(was)+len(now) == 0:
		return "respaced"
	case len(was) == 0:
		return "gains " + quote(now)
	case len(now) == 0:
		return "loses " + quote(was)
	case len(was) <= fewWords:
		return "has " + quote(now) + " for " + quote(was)
	}
	return "reworded"
}

// annotations compares the annotations of two items, knowing the hints' defaults.
func (w *walker) annotations(before, after value) {
	was, now := before.Get("annotations"), after.Get("annotations")
	if !objectOrAbsent(was) || !objectOrAbsent(now) {
		w.plain(was, now)
		return
	}
	had, has := capability.HintsOf(before), capability.HintsOf(after)
	withdrawn := map[string]bool{
		"readOnlyHint":    had.ReadOnly && !has.ReadOnly,
		"destructiveHint": !had.Destructive && has.Destructive,
		"openWorldHint":   !had.OpenWorld && has.OpenWorld,
	}
	w.members(was, now, func(key string, was, now value) {
		fallback := key == "destructiveHint" || key == "openWorldHint"
		c := Change{Subject: Annotation, Before: was, After: now}
		switch {
		case equal(was, now):
		case !strings.HasSuffix(key, "Hint"):
			w.plain(was, now)
		case !was.Exists() && now.Type == observation.Bool && now.BoolOr(false) == fallback:
			c.Subject = Spelling
			w.add(c, shown(key)+" now spells out its default")
		default:
			if withdrawn[key] {
				c.Effect = Loosened
			}
			w.add(c, shown(key)+" "+transition(was, now))
		}
	})
}
