package phrase

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestWordDiffKeepsWordsWhole(t *testing.T) {
	want := []Edit{
		{Text: "Reads the "},
		{Text: "files", Removed: true},
		{Text: "filters", Added: true},
		{Text: " in a folder."},
	}
	if diff := cmp.Diff(want, WordDiff("Reads the files in a folder.", "Reads the filters in a folder.")); diff != "" {
		t.Error(diff)
	}
}
