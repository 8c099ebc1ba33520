package npmrc

import (
	"strings"
	"testing"
)

func FuzzSettings(f *testing.F) {
	f.Add("a = \"b\" ; c\r\n//h/:_auth=${X?}\n#d=e\nf='\nca[]=\\")
	f.Fuzz(func(t *testing.T, text string) {
		if s := (variables{"X": "y"}).parse(text); len(s) > 1+strings.Count(text, "\n")+strings.Count(text, "\r") {
			t.Errorf("%d settings from %q", len(s), text)
		}
	})
}
