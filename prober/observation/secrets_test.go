package observation

import (
	"encoding/base64"
	"strings"
	"testing"
)

func randomLooking(n int) string { return strings.Repeat("q7Rw2Zk9Lm4T", 20)[:n] }

func TestFindSecrets(t *testing.T) {
	jwt := func(claims string) string {
		encode := base64.RawURLEncoding.EncodeToString
		return encode([]byte(`{"alg":"HS256"}`)) + "." + encode([]byte(claims)) + "." + randomLooking(43)
	}
	header := "-----BEGIN RSA " + "PRIVATE KEY-----"
	cases := map[string]string{
		jwt(`{"role":"service"}`):                "live",
		jwt(`{"role":"anon"}`):                   "harmless",
		header + "\n" + randomLooking(64) + "\n": "live",
		header:                                   "none",
		"postgres://app:" + randomLooking(14) + "@db.test": "live",
		"postgres://user:password@db.test":                 "harmless",
		"https://host.test:8080/a@b":                       "none",
		"AKIA" + "IOSFODNN7" + "EXAMPLE":                   "harmless",
		"task-" + randomLooking(40):                        "none",
	}
	for _, f := range keyFormats {
		cases[f.prefix+randomLooking(f.least)] = map[bool]string{false: "live", true: "harmless"}[f.public]
		cases[f.prefix+strings.Repeat("x", f.least)] = "harmless"
		cases[f.prefix+randomLooking(8)] = "none"
	}
	for text, want := range cases {
		got := "none"
		for _, s := range FindSecrets(`key = "` + text + `";`) {
			got = map[bool]string{false: "live", true: "harmless"}[s.Harmless]
		}
		if got != want {
			t.Errorf("%s: got %s, want %s", text, got, want)
		}
		if redacted := RedactSecrets(text); want == "live" && strings.Contains(redacted, randomLooking(8)) {
			t.Errorf("%s is redacted as %s", text, redacted)
		}
	}
}

func FuzzFindSecrets(f *testing.F) {
	f.Add("redis://a:" + randomLooking(12) + "@b.test eyJa.eyJb.c")
	f.Add("-----BEGIN " + "PRIVATE KEY")
	f.Fuzz(func(t *testing.T, text string) {
		end := 0
		for _, s := range FindSecrets(text) {
			if s.Start < end || s.End <= s.Start || s.End > len(text) {
				t.Fatalf("%+v after %d in %q", s, end, text)
			}
			end = s.End
		}
	})
}
