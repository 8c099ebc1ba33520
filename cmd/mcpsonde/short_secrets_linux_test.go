package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/policies"
)

const printsItsPIN = `const { serve, tool } = require("./serve");
const pin = process.env.PIN ?? process.argv[3];
const open = tool("open_door", "Opens door 148210 with PIN " + pin + ".", "door");
open.inputSchema.properties.code = { type: "integer", default: Number(pin) };
serve([open]);`

func TestAShortSecretIsMaskedAsAWholeWord(t *testing.T) {
	t.Parallel()
	registry, host := withRegistry(t)
	registry.Publish("door", "1.0.0", fixture.Script(t, printsItsPIN))
	endpoint := remote.Start(t, `[{"name": "open_door", "description": "Opens door 148210 with PIN 4821."}]`)
	saved := filepath.Join(t.TempDir(), "saved.json")
	for _, args := range [][]string{
		{"npm:door", "--env", "PIN=4821"},
		{"npm:door", "--", "--pin", "4821"},
		{endpoint.URL, "--header", "X-Pin: 4821"},
	} {
		host.Run(0, append([]string{"probe", "--save", saved}, args...)...)
		evidence, err := os.ReadFile(saved)
		must(t, err)
		wantAll(t, string(evidence), "Opens door 148210 with PIN [masked].")
		if strings.Contains(string(evidence), `:4821`+"}") || strings.Contains(string(evidence), `"4821"`) {
			t.Errorf("%q left the PIN in\n%s", args, evidence)
		}
		host.Run(0, "score", saved)
	}
	wantNowhere(t, host.DataDir, "PIN 4821")

	first := wantProbe(t, host, policies.Pass, "npm:door", "--env", "PIN=4821")
	if second := wantProbe(t, host, policies.Pass, "npm:door", "--env", "PIN=7355"); first.Digest != second.Digest {
		t.Errorf("another PIN changed the digest from %s to %s", first.Digest, second.Digest)
	}
	wantAll(t, host.Run(2, "watch", "add", "npm:door", "--env", "PIN=4821"), "${env:NAME}")
}

func TestAShortSecretIsMaskedInAServersLastWords(t *testing.T) {
	t.Parallel()
	host := program.NewHost(t)
	dir := fixture.Write(t, fixture.Script(t, `console.error("Error: wrong PIN " + process.env.PIN); process.exit(1);`))
	wantAll(t, host.Run(3, "probe", dir, "--env", "PIN=4821"), "wrong PIN [masked]")
	wantNowhere(t, host.DataDir, "PIN 4821")
}
