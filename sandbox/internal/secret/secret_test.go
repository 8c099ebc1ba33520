package secret

import (
	"encoding/base64"
	"encoding/hex"
	"net/url"
	"slices"
	"strings"
	"testing"
)

const (
	random = "K7QW2MZX4RTB6YHN3PLC5VDF7GJS2AEU4IOW"
	phrase = "not a/real key?>>~100%25"
)

func testSet() *Set {
	return NewSet(
		[]Secret{
			{Value: random, Marker: "[r]", Random: true},
			{Value: phrase, Marker: "[p]"},
			{Value: "short", Marker: "[s]"},
		},
	)
}

func TestEncodings(t *testing.T) {
	set := testSet()
	for index, value := range []string{random, phrase} {
		texts := map[string]string{
			"k=" + value + ";":     "plain",
			strings.ToLower(value): "plain",
			strings.ToUpper(hex.EncodeToString([]byte(value))):                       "hex",
			"%" + hex.EncodeToString([]byte(value[:1])) + url.QueryEscape(value[1:]): "url",
		}
		for shift := range 3 {
			padded := []byte("xx"[:shift] + value + "yy")
			std := base64.StdEncoding.EncodeToString(padded)
			for _, text := range []string{std, url.QueryEscape(std), std[:9] + "\r\n" + std[9:], base64.RawURLEncoding.EncodeToString(padded)} {
				texts[text] = "base64"
			}
		}
		for text, encoding := range texts {
			if got := set.Find(text); !slices.Contains(got, Match{index, encoding}) {
				t.Errorf("Find(%q) = %v, want %s", text, got, encoding)
			}
			if got := set.Redact(text); strings.Count(got, "[") != 1 || set.Find(got) != nil || len(got) > 16 {
				t.Errorf("Redact(%q) = %q", text, got)
			}
		}
	}
}

func TestParts(t *testing.T) {
	set := testSet()
	for text, want := range map[string]string{
		"short " + phrase[:15]:                         "short " + phrase[:15],
		random[12:24] + ".a.test":                      "[r].a.test",
		random[:20] + "." + random[20:] + ".a.test":    "[r].a.test",
		"a " + random + " b " + random + phrase + " c": "a [r] b [r][p] c",
	} {
		if got := set.Redact(text); got != want {
			t.Errorf("Redact(%q) = %q, want %q", text, got, want)
		}
	}
}

func FuzzRedact(f *testing.F) {
	f.Add("%", "%4")
	f.Add(`\`, ".%41")
	set := testSet()
	f.Fuzz(func(t *testing.T, before, after string) {
		text := before + " " + random + after
		if len(set.Find(text)) == 0 || strings.Contains(set.Redact(text), random) {
			t.Errorf("missed in %q", text)
		}
	})
}
