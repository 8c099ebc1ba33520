package signs

import (
	"iter"
	"math/bits"
	"slices"
	"strings"
	"unsafe"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

const hole = syntax.Hole

// mark says where a value came from.
type mark uint16

const (
	decoded   mark = 1 << iota
	disguised      // a constant that was spelt in code
	secreted       // … and that names a place, a host or a sensitive API
	fetched        // a connection, or what came over one
	fixedHost      // … to a host that the code names
	socket
	shell   // a running shell, or one of its streams
	allEnv  // the whole environment
	someEnv // what going through the environment picked out
	pooled  // it is the home folder for one of the objects or callers that share it
	planted // it holds a public key, or a command that downloads
	foreign // it holds an entry for an MCP client that starts another package
)

// facts are what a value carries with it into whatever is made of it.
type facts struct {
	marks mark
	// places are those that it may be the path of.
	places kindSet
	// whole and part have a bit for each sign that read a file whose content it holds.
	whole, part uint64
}

func (f *facts) add(other facts) {
	f.marks |= other.marks
	f.places |= other.places
	f.whole |= other.whole
	f.part |= other.part
}

// value is all that an expression may be. A collection stands for its elements too.
type value struct {
	facts
	// texts are the strings that it may be, with a hole for each part that is not constant.
	texts []string
	// items are the strings of a list, in order.
	items []string
	// api is the qualified name of a module's member or a built-in, with "()" for a call.
	api  string
	defs []*definition
	// startsEmpty is set on a variable that is given {}. Merging does not pass it on.
	startsEmpty bool
}

const (
	mostTexts = 24
	mostDefs  = 4
)

func (v *value) empty() bool {
	if v.facts != (facts{}) {
		return false
	}
	return v.texts == nil && v.api == "" && v.defs == nil
}

func (v *value) merge(other value) {
	v.add(other.facts)
	if v.api == "" || other.api != v.api && reachOf(other.api) != "" {
		v.api = other.api
	}
	if v.items == nil {
		v.items = other.items
	}
	if other.texts != nil {
		v.texts = union(v.texts, other.texts, mostTexts, sameText)
	}
	if other.defs != nil {
		v.defs = union(v.defs, other.defs, mostDefs, func(a, b *definition) bool { return a.node == b.node })
	}
}

// sameText compares only the start of long strings, so that merging them stays cheap.
func sameText(a, b string) bool {
	const compared = 512
	return len(a) == len(b) && a[:min(len(a), compared)] == b[:min(len(b), compared)]
}

// union never writes to either list, since values share them.
func union[T any](list, more []T, most int, same func(a, b T) bool) []T {
	if list == nil {
		return more
	}
	// A later pass mostly brings the very list that an earlier one did.
	if len(more) > 0 && len(more) <= len(list) && &more[0] == &list[0] {
		return list
	}
	list = slices.Clip(list)
	for _, item := range more {
		if len(list) >= most {
			break
		}
		if !slices.ContainsFunc(list, func(held T) bool { return same(held, item) }) {
			list = append(list, item)
		}
	}
	return list
}

// pool returns a value as it is kept for all the objects of a class, or all the callers of a function.
func pool(v value) value {
	if slices.Contains(v.texts, "~") {
		v.marks |= pooled
	}
	return v
}

// only returns the one string that a value is, or "".
func (v value) only() string {
	if len(v.texts) == 1 {
		return v.texts[0]
	}
	return ""
}

// text returns the value of a string.
func text(s string) value { return value{facts: factsOf(s), texts: []string{s}} }

// stringOf returns the value of a string in the source. Its list is the node's own field, to spare an allocation.
func stringOf(n *syntax.Node) value {
	return value{facts: factsOf(n.Text), texts: unsafe.Slice(&n.Text, 1)}
}

func factsOf(text string) facts {
	f := facts{places: placesIn(text)}
	if plants(text) {
		f.marks = planted
	}
	return f
}

// placesIn returns the places that a text is the path of.
func placesIn(path string) (places kindSet) {
	const longest = 400
	if len(path) > longest || path == "" {
		return 0
	}
	path = strings.ReplaceAll(path, `\`, "/")
	candidates := search(placeClues(), path)
	if candidates == 0 && path[0] != '~' {
		return 0
	}
	for i, k := range catalogue {
		possible := candidates&(1<<i) != 0 || k.on == deletes && path[0] == '~'
		if possible && k.on != runs && patterns()[i].pattern.MatchString(path) {
			places |= 1 << i
		}
	}
	return places
}

// kinds yields the members of a set that are about one of some actions.
func (s kindSet) kinds(on ...action) iter.Seq[*kind] {
	return func(yield func(*kind) bool) {
		for ; s != 0; s &= s - 1 {
			if k := catalogue[bits.TrailingZeros64(uint64(s))]; slices.Contains(on, k.on) && !yield(k) {
				return
			}
		}
	}
}

// wordSet makes a set of the words in a text.
func wordSet(words string) map[string]bool {
	set := map[string]bool{}
	for word := range strings.FieldsSeq(words) {
		set[word] = true
	}
	return set
}
