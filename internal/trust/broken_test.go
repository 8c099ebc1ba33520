//go:build corpus

package trust_test

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
)

// TestEvalTheModelNoticesEachBrokenRule breaks each of the six rules in a copy of the source,
// and expects the model-based test to fail and to name that rule.
func TestEvalTheModelNoticesEachBrokenRule(t *testing.T) {
	for _, fault := range []struct {
		rule                int
		file, sound, broken string
	}{
		{1, "entries.go", `if !IsEntry(in.Server) || named.Server == ""`, `if true`},
		{2, "order.go", `r.late = h.isLate(r)`, `r.late = false`},
		{3, "order.go", `return p.Seq <= r.knownUpTo || earlier.approves(p)`, `return true`},
		{4, "denials.go", `return h.libraryBan(p)`, `return nil`},
		{5, "answer.go", `return s.Unanswered && (`, `return false && (`},
		{6, "entries.go", `return moved, pinned && SameVersion(`, `return moved, false && pinned && SameVersion(`},
	} {
		t.Run(fmt.Sprint("rule ", fault.rule), func(t *testing.T) {
			overlay := overlayWith(t, fault.file, fault.sound, fault.broken)
			model := exec.Command("go", "test", "-overlay", overlay, "-vet=off", "-failfast",
				"-run", "TestNoHistoryBreaksARule", ".", "-seeds", "40")
			output, err := model.CombinedOutput()
			_, complaint, named := strings.Cut(string(output), fmt.Sprintf(": rule %d: ", fault.rule))
			if err == nil || !named {
				t.Fatalf("the model did not name the rule:\n%s", output)
			}
			complaint, _, _ = strings.Cut(complaint, "\n")
			t.Log(complaint)
		})
	}
}

// overlayWith returns a file that has the compiler read a source file with one passage replaced.
func overlayWith(t *testing.T, file, sound, broken string) string {
	source, err := os.ReadFile(file)
	if err != nil {
		t.Fatal(err)
	}
	if n := strings.Count(string(source), sound); n != 1 {
		t.Fatalf("%s has %q %d times", file, sound, n)
	}
	path, err := filepath.Abs(file)
	if err != nil {
		t.Fatal(err)
	}
	replacement := fixture.File(t, file, []byte(strings.Replace(string(source), sound, broken, 1)))
	overlay, err := json.Marshal(struct{ Replace map[string]string }{map[string]string{path: replacement}})
	if err != nil {
		t.Fatal(err)
	}
	return fixture.File(t, "overlay.json", overlay)
}
