package waivers

import (
	"strings"
	"testing"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

func read(t *testing.T, text string) (File, error) {
	return Read(fixture.File(t, "w.yaml", []byte(text)), time.Date(2027, 6, 30, 23, 0, 0, 0, time.UTC))
}

func TestAWaiverHoldsThroughItsLastDay(t *testing.T) {
	// YAML would read each of these ids as a number.
	f, err := read(t, "\ufeffwaivers:\r\n"+
		"- {server: 'pypi:A_b', finding: 01234567890123456789, reason: r, until: 2027-06-30}\r\n"+
		"- {server: 'pypi:a-b', finding: 12345678901234567e10, reason: r, until: 2027-06-29}\r\n")
	if held := f.ByServer["pypi:a-b"]; err != nil || len(held) != 1 || held[0].Finding != "01234567890123456789" ||
		len(f.Ended) != 1 || f.Ended[0].Finding != "12345678901234567e10" {
		t.Errorf("%+v, %v", f, err)
	}
}

func TestAWrongFileIsExplained(t *testing.T) {
	const id = "finding: 3fa9c1d27be04a55d1c8"
	for text, says := range map[string]string{
		"waivers: [{server: 'npm:a', " + id + "}]":                               "waiver 1: it needs a server and a reason",
		"waivers: [{server: 'npm:a', finding: injection.override, reason: r}]":   "not a finding's id",
		"waivers: [{server: 'npm:a@1.0.0', " + id + ", reason: r}]":              "write the server as npm:a",
		"waivers: [{server: 'npm:a', " + id + ", reason: r, until: 01/02/2027}]": "01/02/2027",
		"waivers:\n- expires: 2027-01-01":                                        "line 2: there is no setting called waivers.expires",
		"- server: npm:a":                                                        `a list under "waivers"`,
		"waivers: []\n---\nwaivers: []":                                          "second YAML document",
	} {
		if _, err := read(t, text); err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("%q: %v", text, err)
		}
	}
}
