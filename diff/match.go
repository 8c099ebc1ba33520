package diff

import (
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Match pairs the items of two lists: by name, and then those that were
// renamed. The result follows the new list, with removed items last.
func Match(before, after []observation.Item) []Pair {
	m := matcher{before: before, pairs: make([]Pair, len(after)), taken: make([]bool, len(before))}
	for i, item := range after {
		m.pairs[i].New = item
	}
	if repeatsName(before) || repeatsName(after) {
		m.pass(false, func(i observation.Item) string { return i.Value.Canonical().String() })
	}
	m.pass(false, func(i observation.Item) string { return "=" + i.Name })
	// Each further pass is a likeness that survives a rename. It counts only
	// where it picks out one item, unless the items are alike in everything.
	m.pass(false, func(i observation.Item) string {
		if rest := unnamed(i); rest.Get("description").Str() != "" {
			return rest.Canonical().String()
		}
		return ""
	})
	m.pass(true, func(i observation.Item) string { return i.Value.Get("description").Str() })
	m.pass(true, func(i observation.Item) string { return strings.Map(letterOf, i.Name) })
	m.pass(true, func(i observation.Item) string {
		if schema := i.Value.Get("inputSchema"); len(schema.Get("properties").Members) > 1 {
			return schema.Canonical().String()
		}
		return ""
	})
	for i, item := range before {
		if !m.taken[i] {
			m.pairs = append(m.pairs, Pair{Old: item})
		}
	}
	return m.pairs
}

type matcher struct {
	before  []observation.Item
	pairs   []Pair
	taken   []bool
	matched int
}

// pass pairs the unmatched items that have the same key, which "" is not.
func (m *matcher) pass(onlyUnique bool, key func(observation.Item) string) {
	if m.matched == len(m.before) || m.matched == len(m.pairs) {
		return
	}
	waiting := map[string][]int{}
	for i, item := range m.before {
		if !m.taken[i] {
			k := key(item)
			waiting[k] = append(waiting[k], i)
		}
	}
	delete(waiting, "")
	for j := range m.pairs {
		if p := &m.pairs[j]; !p.Old.Value.Exists() {
			k := key(p.New)
			if candidates := waiting[k]; len(candidates) == 1 || len(candidates) > 1 && !onlyUnique {
				p.Old, m.taken[candidates[0]], waiting[k] = m.before[candidates[0]], true, candidates[1:]
				m.matched++
			}
		}
	}
}

func repeatsName(items []observation.Item) bool {
	return slices.ContainsFunc(items, func(i observation.Item) bool { return strings.Contains(string(i.Path), "~#") })
}

// unnamed returns an item's value without the member that names it.
func unnamed(i observation.Item) observation.Value {
	v := i.Value
	v.Members = slices.DeleteFunc(slices.Clone(v.Members), func(m observation.Member) bool {
		naming := m.Key == "name" || m.Key == "uri" || m.Key == "uriTemplate"
		return naming && m.Value.Type == observation.String && m.Value.Text == i.Name
	})
	return v
}

func letterOf(r rune) rune {
	if unicode.IsLetter(r) || unicode.IsDigit(r) {
		return unicode.ToLower(r)
	}
	return -1
}
