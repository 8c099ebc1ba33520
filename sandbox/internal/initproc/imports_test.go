//go:build linux

package initproc

import (
	"go/build"
	"slices"
	"testing"
)

func TestImportsLetTheInitRunFirst(t *testing.T) {
	p, err := build.ImportDir(".", 0)
	if err != nil {
		t.Fatal(err)
	}
	if !slices.Equal(p.Imports, []string{"runtime", "syscall", "unsafe"}) {
		t.Errorf("imports %v: every sandbox would wait for other libraries to start", p.Imports)
	}
}
