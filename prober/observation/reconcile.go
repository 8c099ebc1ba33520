package observation

import (
	"slices"
	"time"
)

// Reconcile returns an earlier surface with a later one's text wherever the two
// differ only in what changes by itself. A comparison of the result with the
// later surface shows the real edits alone, in the server's own words.
func (v Volatility) Reconcile(was, now Surface, wasAt, nowAt time.Time) Surface {
	r := reconciler{v, wasAt, nowAt}
	was.Opening, _ = r.value(func() Path { return "" }, "", was.Opening, now.Opening)
	for i, list := range was.ListsToEdit() {
		later := map[Path]Value{}
		for _, item := range now.Lists()[i].All {
			later[item.Path] = item.Value
		}
		list.All = slices.Clone(list.All)
		for n, item := range list.All {
			list.All[n].Value, _ = r.value(func() Path { return item.Path }, "", item.Value, later[item.Path])
		}
	}
	return was
}

type reconciler struct {
	Volatility
	wasAt, nowAt time.Time
}

// value copies only what it changes.
func (r reconciler) value(path func() Path, key string, was, now Value) (_ Value, changed bool) {
	if was.Type != now.Type || binding(key, was) {
		return was, false
	}
	partner := memberFinder(now)
	for i, m := range was.Members {
		child, differs := r.value(func() Path { return path().Key(m.Key) }, within(key, m.Key), m.Value, partner(i, m.Key))
		if differs {
			if !changed {
				was.Members, changed = slices.Clone(was.Members), true
			}
			was.Members[i].Value = child
		}
	}
	for i := range min(len(was.Items), len(now.Items)) {
		if child, differs := r.value(func() Path { return path().Index(i) }, key, was.Items[i], now.Items[i]); differs {
			if !changed {
				was.Items, changed = slices.Clone(was.Items), true
			}
			was.Items[i] = child
		}
	}
	if was.Text != now.Text && r.steadyText(path, was.Text, r.wasAt) == r.steadyText(path, now.Text, r.nowAt) {
		return now, true
	}
	return was, changed
}

// memberFinder looks up an object's members by key. Each is nearly always where
// it was, so an index is built only when one is not.
func memberFinder(object Value) func(likely int, key string) Value {
	var index map[string]Value
	return func(likely int, key string) Value {
		if likely < len(object.Members) && object.Members[likely].Key == key {
			return object.Members[likely].Value
		}
		if index == nil {
			index = make(map[string]Value, len(object.Members))
			for _, m := range object.Members {
				index[m.Key] = m.Value
			}
		}
		return index[key]
	}
}

// Manifest returns a manifest that parses to this surface.
func (s Surface) Manifest() Manifest {
	list := func(field string, items Items) List {
		if !items.Known {
			return List{}
		}
		values := Value{Type: Array}
		for _, item := range items.All {
			values.Items = append(values.Items, item.Value)
		}
		page := Value{Type: Object, Members: []Member{{field, values}}}
		return List{Status: ListComplete, Pages: []Raw{page.appendJSON(nil)}}
	}
	m := Manifest{
		Opening: Raw(s.Opening.String()), Tools: list("tools", s.Tools), Prompts: list("prompts", s.Prompts),
		Resources: list("resources", s.Resources), ResourceTemplates: list("resourceTemplates", s.ResourceTemplates),
	}
	if s.HasSkills() && s.Skills.Known {
		m.Skills = list("skills", s.Skills)
	} else if s.HasSkills() {
		m.Skills.Error = "unread"
	}
	return m
}
