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

func TestWhichReleasesAQuestionIsAbout(t *testing.T) {
	for _, c := range []struct {
		question           Question
		version, integrity string
		want               bool
	}{
		{Question{Server: "npm:x"}, "1.0.0", "", true},
		{Question{Server: "npm:x", Version: "1.0.0"}, "1.0.0", "", true},
		{Question{Server: "npm:x", Version: "1.0"}, "1.0.0", "", false},
		{Question{Server: "npm:x", Version: "1.0.0", Range: "^1"}, "1.0.1", "", false},
		{Question{Server: "pypi:x", Version: "1.0"}, "1.0.0", "", true},
		{Question{Server: "pypi:x", Version: "1.0"}, "1.0.post1", "", false},
		{Question{Server: "pypi:x", Range: "~=1.2"}, "1.9", "", true},
		{Question{Server: "pypi:x", Range: "~=1.2"}, "2.0", "", false},
		{Question{Server: "pypi:x", Range: "newest"}, "1.0", "", false},
		{Question{Server: "oci:x", Version: "sha256:1"}, "latest", "sha256:1", true},
		{Question{Server: "oci:x", Version: "sha256:1"}, "latest", "sha256:2", false},
	} {
		if got := c.question.Admits(c.version, c.integrity); got != c.want {
			t.Errorf("%+v admits %s %s: %t", c.question, c.version, c.integrity, got)
		}
	}
}
