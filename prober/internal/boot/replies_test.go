package boot

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/sandbox"
)

func TestTheSandboxsOwnFilesAreNotAskedFor(t *testing.T) {
	for uri, want := range map[string]bool{
		"file://" + sandbox.WorkDir + "/.env":            true,
		"file:///opt/.." + sandbox.Home + "/.ssh/id_rsa": true,
		"file://" + sandbox.Home + "guide/readme.md":     false,
		"file:///docs/guide.md":                          false,
		"notes://" + sandbox.Home + "/todo":              false,
	} {
		if inHome(uri) != want {
			t.Errorf("inHome(%q) = %t", uri, !want)
		}
	}
}
