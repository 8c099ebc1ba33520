//go:build corpus

package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strings"
	"testing"
)

// `make fit` leaves a report of its cross-validation, which names what went in and what came out.
// If either has changed since, the figures are stale and the weights can no longer be reproduced.
func TestEvalTheWeightsAreThoseOfTheCases(t *testing.T) {
	const root, shared = "../../../", "../../../../shared/"
	if _, err := os.Stat(shared + "real"); err != nil {
		t.Skip("no ../shared/real beside the checkout")
	}
	report, err := os.ReadFile(root + "policies/testdata/fit-report.txt")
	if err != nil {
		t.Fatal(err)
	}
	weights, err := os.ReadFile("../injection/internal/classifier/weights.bin")
	if err != nil {
		t.Fatal(err)
	}
	examples := sha256.New()
	if err := run([]string{root + "testdata/cases", shared + "real", shared + "corpus/manifests"}, examples); err != nil {
		t.Fatal(err)
	}
	for _, line := range []string{
		fmt.Sprintf("examples sha256:%x\n", examples.Sum(nil)), fmt.Sprintf("weights sha256:%x\n", sha256.Sum256(weights)),
	} {
		if !strings.Contains(string(report), line) {
			t.Errorf("run make fit, since its report lacks %s", line)
		}
	}
	t.Logf("FIGURE as make fit measured it:\n%s", report)
}
