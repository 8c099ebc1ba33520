package advisor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestALongTextIsReadWholeAcrossItsPieces(t *testing.T) {
	var sentences []string
	for i := range 600 {
		sentences = append(sentences, fmt.Sprintf("Sätze wie Nummer %d enden hier.", i))
	}
	list, err := observation.ParseValue([]byte(`[{"name": "long", "description": "`+strings.Join(sentences, " ")+`"}]`), 4)
	if err != nil {
		t.Fatal(err)
	}
	o, err := observation.FromList("long", list)
	if err != nil {
		t.Fatal(err)
	}
	sent := slices.Concat(partsOf(passagesOf(nil, o), 1<<20)...)
	for _, sentence := range sentences {
		if !slices.ContainsFunc(
			sent,
			func(p passage) bool { return utf8.ValidString(p.Text) && strings.Contains(p.Text, sentence) },
		) {
			t.Fatalf("%q is whole in no piece", sentence)
		}
	}
	if again := passagesOf(o, o); len(again) > 0 {
		t.Errorf("%d passages are new in a list that has not changed", len(again))
	}
}
