//go:build linux

package prober_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/prober"
)

func TestAProberThatStaysOpenKeepsItsCacheWithinTheBound(t *testing.T) {
	const each, fitting = 1 << 20, 2
	r := npmregistry.New(t)
	options := prober.Options{NPMRegistry: r.URL, CacheDir: t.TempDir(), CacheBytes: fitting*each + 3*each/4}
	p := newProber(t, options)
	for i := range fitting + 2 {
		name, files := fmt.Sprint("tool", i), listing(t, "good")
		files["data.txt"] = strings.Repeat("a", each)
		r.Publish(name, "1.0.0", files)
		wantTools(t, mustProbe(t, p, "npm:"+name, prober.Request{}), "good")
		kept, _ := filepath.Glob(filepath.Join(options.CacheDir, "trees/*/files/node_modules/*/data.txt"))
		if len(kept) != min(i+1, fitting) {
			t.Errorf("after %d installs, %d are kept", i+1, len(kept))
		}
	}
}
