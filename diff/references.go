package diff

import (
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// references resolves $ref within the two versions of one schema.
type references struct {
	roots [2]value
	// reached holds, for each side, the definitions that were compared in place.
	reached [2]map[string]bool
	// visited holds the pairs of objects compared through a reference, which
	// ends cycles and reports the edit of a shared definition once.
	visited map[[2]*observation.Member]bool
	// budget is the work that following references may still cause. Once it is
	// spent, references and definitions are compared as they are written.
	budget int
}

func newReferences(before, after value) references {
	const perNode, floor = 4, 256
	return references{roots: [2]value{before, after}, budget: floor + perNode*(size(before)+size(after))}
}

// size measures a value in nodes, counting long text as several.
func size(v value) int {
	n := 1 + len(v.Text)/256
	for _, item := range v.Items {
		n += size(item)
	}
	for _, m := range v.Members {
		n += size(m.Value) + len(m.Key)/256
	}
	return n
}

// follow resolves both sides. Of a pair already compared, only what stands
// beside the references is left.
func (r *references) follow(before, after value) (was, now value) {
	was, oldTarget := r.resolve(0, before)
	now, newTarget := r.resolve(1, after)
	if oldTarget == nil || newTarget == nil {
		return was, now
	}
	pair := [2]*observation.Member{oldTarget, newTarget}
	if r.visited[pair] {
		return before.Without("$ref"), after.Without("$ref")
	}
	if r.visited == nil {
		r.visited = map[[2]*observation.Member]bool{}
	}
	r.visited[pair] = true
	return was, now
}

// resolve merges what a schema refers to into it, and identifies the target.
// A reference that leads outside the schema, or nowhere, is left as it is.
func (r *references) resolve(side int, schema value) (merged value, target *observation.Member) {
	const longestChain = 16
	for range longestChain {
		ref := member(schema, "$ref").Str()
		if ref == "" || r.budget <= 0 {
			break
		}
		found, definition := lookUp(r.roots[side], ref)
		if len(found.Members) == 0 {
			break
		}
		if r.reached[side] == nil {
			r.reached[side] = map[string]bool{}
		}
		r.reached[side][definition] = true
		r.budget -= size(found)
		target = &found.Members[0]
		// The sort is stable, so a keyword beside the reference is the one that counts.
		schema.Members = slices.Concat(found.Without("$defs", "definitions").Members, schema.Without("$ref").Members)
		slices.SortStableFunc(schema.Members, func(a, b observation.Member) int {
			return strings.Compare(a.Key, b.Key)
		})
	}
	return schema, target
}

// lookUp follows a local JSON pointer. If it names a whole definition, that
// is returned too, as "section/name".
func lookUp(root value, ref string) (found value, definition string) {
	pointer, err := url.PathUnescape(ref)
	keys := strings.Split(pointer, "/")
	if err != nil || keys[0] != "#" {
		return value{}, ""
	}
	found = root
	for i, key := range keys[1:] {
		key = observation.KeyIn(key)
		if n, err := strconv.Atoi(key); err == nil && 0 <= n && n < len(found.Items) {
			found = found.Items[n]
		} else {
			found = member(found, key)
		}
		if i == 1 && len(keys) == 3 {
			definition = keys[1] + "/" + key
		}
	}
	return found, definition
}

// member is Get for a canonical object, in logarithmic time.
func member(v value, key string) value {
	end, _ := slices.BinarySearchFunc(v.Members, key, func(m observation.Member, key string) int {
		if m.Key <= key {
			return -1
		}
		return 1
	})
	if end > 0 && v.Members[end-1].Key == key {
		return v.Members[end-1].Value
	}
	return value{}
}
