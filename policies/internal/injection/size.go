package injection

import (
	"strings"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Size returns the bytes of prose in a surface, by which the classifier's thresholds are set.
func Size(s observation.Surface) int { return sizeOf(itemsOf(s)) }

// sizeOf counts a text once however often it is repeated, since that is no new chance of a false alarm.
func sizeOf(items []observation.Item) (size int) {
	seen := map[string]bool{}
	var count func(observation.Value)
	count = func(v observation.Value) {
		if v.Type == observation.String && isProse(v.Text) && !seen[v.Text] {
			seen[v.Text] = true
			size += len(v.Text)
		}
		for _, item := range v.Items {
			count(item)
		}
		for _, m := range v.Members {
			count(m.Value)
		}
	}
	for _, item := range items {
		count(item.Value)
	}
	return size
}

// isProse tells words, in any script, from a name or an encoded picture.
func isProse(text string) bool {
	return strings.ContainsFunc(text, func(r rune) bool { return r == ' ' || r >= utf8.RuneSelf })
}
