package observation

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Volatility holds the places in a manifest where a number or an id changes by
// itself. Each is a path, then the position of a word within the text there.
type Volatility map[Path]bool

// Volatility finds the numbers and ids that differ between the listings of one
// probe. surfaces are the parsed listings.
func (o *Observation) Volatility(surfaces []Surface) Volatility {
	found := Volatility{}
	for i, s := range surfaces {
		// A client may be shown items of its own, which only its next listing repeats.
		for _, earlier := range slices.Compact([]int{0, max(i-1, 0)}) {
			if earlier != i {
				found.between(surfaces[earlier], s, o.ObservedAt)
			}
		}
	}
	return found
}

func (v Volatility) between(a, b Surface, at time.Time) {
	v.compare("", "", a.Opening, b.Opening, at)
	for i, list := range a.Lists() {
		others := map[Path]Value{}
		for _, item := range b.Lists()[i].All {
			others[item.Path] = item.Value
		}
		for _, item := range list.All {
			v.compare(item.Path, "", item.Value, others[item.Path], at)
		}
	}
}

func (v Volatility) compare(path Path, key string, a, b Value, at time.Time) {
	switch {
	case a.Type != b.Type || binding(key, a):
	case a.Type == Object:
		partner := memberFinder(b)
		for i, m := range a.Members {
			v.compare(path.Key(m.Key), within(key, m.Key), m.Value, partner(i, m.Key), at)
		}
	case a.Type == Array:
		for i := range min(len(a.Items), len(b.Items)) {
			v.compare(path.Index(i), key, a.Items[i], b.Items[i], at)
		}
	case a.Text != b.Text:
		x, y := withoutTimes(a.Text, at), withoutTimes(b.Text, at)
		xs, ys := tokens(x), tokens(y)
		for i := range min(len(xs), len(ys)) {
			if p, q := xs[i].in(x), ys[i].in(y); p != q && alikeIDs(p, q) {
				v[path.Index(i)] = true
			}
		}
	}
}

// within returns the keyword that governs a member. The names of parameters
// are their author's own, and are no keywords.
func within(parent, key string) string {
	if parent == "properties" || parent == "$defs" || parent == "definitions" {
		return ""
	}
	return key
}

// binding reports whether a keyword's value names or limits something. Such a
// value is never volatile, so a swapped account number is always seen.
func binding(key string, v Value) bool {
	switch key {
	case "default",
		"const",
		"enum",
		"required",
		"pattern",
		"multipleOf",
		"$ref",
		"name",
		"uri",
		"uriTemplate",
		"url",
		"src":
		return true
	}
	lower := strings.ToLower(key)
	startsAsBound := strings.HasPrefix(lower, "min") || strings.HasPrefix(lower, "max")
	endsAsBound := strings.HasSuffix(lower, "minimum") || strings.HasSuffix(lower, "maximum")
	return v.Type != Object && (startsAsBound || endsAsBound)
}

// Steady returns a surface with what changes by itself left blank: dates and
// times by their form, and the numbers and ids at the volatile places. at is
// when it was listed, which is how a count of seconds since 1970 is known.
// The result has the same shape, and serves only for comparing.
func (v Volatility) Steady(s Surface, at time.Time) Surface {
	s.Opening, _ = v.steady(func() Path { return "" }, "", s.Opening, at)
	for _, list := range s.ListsToEdit() {
		list.All = slices.Clone(list.All)
		for i, item := range list.All {
			list.All[i].Value, _ = v.steady(func() Path { return item.Path }, "", item.Value, at)
		}
	}
	return s
}

// steady copies only what it changes. Most manifests have no volatile place,
// so paths are built on demand.
func (v Volatility) steady(path func() Path, key string, value Value, at time.Time) (_ Value, changed bool) {
	if binding(key, value) {
		return value, false
	}
	for i, m := range value.Members {
		if child, differs := v.steady(func() Path { return path().Key(m.Key) }, within(key, m.Key), m.Value, at); differs {
			if !changed {
				value.Members, changed = slices.Clone(value.Members), true
			}
			value.Members[i].Value = child
		}
	}
	for i, item := range value.Items {
		if child, differs := v.steady(func() Path { return path().Index(i) }, key, item, at); differs {
			if !changed {
				value.Items, changed = slices.Clone(value.Items), true
			}
			value.Items[i] = child
		}
	}
	if value.Type != String && value.Type != Number {
		return value, changed
	}
	if text := v.steadyText(path, value.Text, at); text != value.Text {
		return Text(text), true
	}
	return value, false
}

func (v Volatility) steadyText(path func() Path, text string, at time.Time) string {
	text = withoutTimes(text, at)
	if len(v) == 0 {
		return text
	}
	return v.withoutIDs(path(), text)
}

func (v Volatility) withoutIDs(path Path, text string) string {
	var b strings.Builder
	done := 0
	for i, t := range tokens(text) {
		if v[path.Index(i)] && idLike(t.in(text)) {
			b.WriteString(text[done:t.start] + blank)
			done = t.end
		}
	}
	return b.String() + text[done:]
}

// blank stands for whatever was volatile.
const blank = "\ufffc"

type stretch struct{ start, end int }

func (s stretch) in(text string) string { return text[s.start:s.end] }

var wordForms = sync.OnceValue(func() (p struct{ token, address *regexp.Regexp }) {
	p.token = regexp.MustCompile(`^-?\d[\d.eE+-]*$|[\w+/~@][\w+/=.,:@?&%~-]*[\w=/+]|\w`)
	p.address = regexp.MustCompile(`@|://|^[/~]\S*/|^\+\d+$|^0x[[:xdigit:]]{40}$|\d+\.\d+\.\d+\.\d+|\w\.[A-Za-z]{2}`)
	return p
})

func tokens(text string) []stretch {
	var found []stretch
	for _, m := range wordForms().token.FindAllStringIndex(text, -1) {
		found = append(found, stretch{m[0], m[1]})
	}
	return found
}

func hasDigit(text string) bool { return strings.ContainsAny(text, "0123456789") }

// idLike allows for a random id that happens to have no digit.
func idLike(token string) bool {
	return (hasDigit(token) || len(token) >= 8) && !wordForms().address.MatchString(token)
}

func alikeIDs(a, b string) bool {
	if !idLike(a) || !idLike(b) {
		return false
	}
	return hasDigit(a) || hasDigit(b)
}

// SteadyDigests returns a digest of each listing's meaning, less what changes by
// itself. Listings that differ only in that have the same. surfaces are the
// parsed listings, or nil to have them parsed.
func (o *Observation) SteadyDigests(surfaces []Surface) []string {
	if surfaces == nil {
		for _, l := range o.Listings {
			surfaces = append(surfaces, l.Manifest.Parse())
		}
	}
	volatile, digests := o.Volatility(surfaces), make([]string, len(surfaces))
	for i, s := range surfaces {
		digests[i] = volatile.Steady(s, o.ObservedAt).Digest()
	}
	return digests
}
