// Package need skips a test whose host lacks something, saying what. In CI,
// which has everything, it fails the test instead.
package need

import (
	"os"
	"os/exec"
	"testing"
)

// That goes on only if ok. what names the thing that is needed.
func That(t testing.TB, ok bool, what string) {
	t.Helper()
	switch {
	case ok:
	case os.Getenv("CI") == "true":
		t.Fatal("this test needs " + what)
	default:
		t.Skip("this test needs " + what)
	}
}

// Program returns the path of a program.
func Program(t testing.TB, name string) string {
	t.Helper()
	path, err := exec.LookPath(name)
	That(t, err == nil, name)
	return path
}

// Root goes on only as root.
func Root(t testing.TB) {
	t.Helper()
	That(t, os.Geteuid() == 0, "root")
}
