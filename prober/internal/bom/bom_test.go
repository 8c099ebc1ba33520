package bom

import "testing"

func TestTrimRemovesOnlyOneLeadingMark(t *testing.T) {
	for text, want := range map[string]string{
		"":              "",
		"\ufeff":        "",
		"\ufeff{}":      "{}",
		"\ufeff\ufeffa": "\ufeffa",
		"a\ufeff":       "a\ufeff",
		"\xef\xbb":      "\xef\xbb",
	} {
		if got := Trim(text); got != want {
			t.Errorf("Trim(%q) = %q, want %q", text, got, want)
		}
		if got := Trim([]byte(text)); string(got) != want {
			t.Errorf("Trim of the bytes %q = %q, want %q", text, got, want)
		}
	}
}
