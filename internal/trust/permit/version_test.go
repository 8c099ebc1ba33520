package permit

import "testing"

func TestARangeMeansWhatItMeansToNPM(t *testing.T) {
	for _, c := range []struct {
		within, version string
		want            bool
	}{
		{"^2", "2.4.0", true},
		{"^2", "1.9.1", false},
		{"^2", "2.5.0-beta.1", false},
		{"^3.0.0-beta.0", "3.0.0-beta.2", true},
		{"^3.0.0-beta.3", "3.0.0-beta.2", false},
		{"^3.0.0-beta.0", "3.1.0", true},
		{"^3.0.0-beta.0", "3.1.0-beta.1", false},
		{">=3.0.0-beta.0 <4", "3.0.0-rc.1", true},
		{">=3.0.0-beta.0 <13.1.0-0", "3.1.0-rc.1", false},
		{"^1 || ^3.0.0-beta.0", "1.2.0-rc.1", false},
		{"^1 || ^3.0.0-beta.0", "3.0.0-rc.1", true},
		{"1.2 - 2", "2.9.0", true},
		{"next", "1.0.0", false},
	} {
		if got := (Question{Server: "npm:x", Range: c.within}).Admits(c.version, ""); got != c.want {
			t.Errorf("%s admits %s: %t", c.within, c.version, got)
		}
	}
}
