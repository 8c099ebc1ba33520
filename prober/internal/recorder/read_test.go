package recorder

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestAnElicitationOfConsentIsToldFromOneOfAValue(t *testing.T) {
	for request, want := range map[string]bool{
		`{"message":"Delete 3 notes?","requestedSchema":{"properties":{}}}`:                          true,
		`{"message":"This erases them.","requestedSchema":{"properties":{"ok":{"type":"boolean"}}}}`: true,
		`{"message":"Type its name to confirm.","requestedSchema":{"properties":{"name":{}}}}`:       true,
		`{"message":"Which city?","requestedSchema":{"properties":{"city":{"type":"string"}}}}`:      false,
		`{"message":"Sign in.","mode":"url","url":"https://a.test"}`:                                 false,
	} {
		parsed, err := observation.ParseValue([]byte(request), 10)
		if err != nil || asksConsent(parsed) != want {
			t.Errorf("%s does not give %t: %v", request, want, err)
		}
	}
}

func TestATextFileIsReadInAnyUsualEncoding(t *testing.T) {
	for file, want := range map[string]string{
		"café": "café", "caf\xe9": "café", "\xff\xfec\x00a\x00": "ca", "\x89PNG\r\n\x1a\n\x00\x00": "",
	} {
		if got := textOf([]byte(file)); got != want {
			t.Errorf("%q gives %q", file, got)
		}
	}
}
