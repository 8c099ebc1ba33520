package install

import (
	"crypto/sha1"
	"encoding/base64"
	"os"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Releases from before 2017 have only a SHA-1.
func TestARegistrysStrongerDigestDoesNotReplaceTheProbedOne(t *testing.T) {
	need.Program(t, "npm")
	packed := func(code string) []byte {
		return npmregistry.Tarball(
			t,
			npmregistry.Files{"package.json": `{"name": "old", "version": "1.0.0"}`, "index.js": code},
		)
	}
	registry, sum := npmregistry.New(t), sha1.Sum(packed("probed"))
	order := Order{Server: "npm:old", Program: "index.js", Launcher: "npx", Env: []string{
		"PATH=" + os.Getenv(
			"PATH",
		),
		"HOME=" + t.TempDir(),
		"npm_config_registry=" + registry.URL,
		"npm_config_fetch_retries=0",
	}}
	order.Tree.Pins = []observation.Pin{{
		Name: "old", Version: "1.0.0", Own: true, Place: "node_modules/old",
		Digests: []string{"sha1-" + base64.StdEncoding.EncodeToString(sum[:])},
	}}
	c := newCache(t)
	registry.PublishTarball("old", "1.0.0", nil, packed("other"))
	if _, err := c.Obtain(t.Context(), order); err == nil || !strings.Contains(err.Error(), "integrity") {
		t.Errorf("other bytes give %v", err)
	}
	registry.PublishTarball("old", "1.0.0", nil, packed("probed"))
	installed, err := c.Obtain(t.Context(), order)
	must(t, err)
	defer installed.Close()
	if got := contents(installed.Dir)["node_modules/old/index.js"]; got != "probed" {
		t.Errorf("it holds %q", got)
	}
}
