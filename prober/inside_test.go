//go:build linux

package prober_test

import (
	"archive/tar"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/ociregistry"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func dumpOfBoth(t *testing.T) string {
	return fixture.Write(t, map[string]string{
		"MAL-1.json": `{"id":"MAL-1","affected":[{"package":{"ecosystem":"npm","name":"left"},"versions":["1.0.0"]}]}`,
		"MAL-2.json": `{"id":"MAL-2","affected":[{"package":{"ecosystem":"PyPI","name":"word-list"},"versions":["2"]}]}`,
		"MAL-3.json": `{"id":"MAL-3","affected":[{"package":{"ecosystem":"PyPI","name":"left"},"versions":["1.0.0"]}]}`,
	})
}

func advisoriesIn(o *observation.Observation) (lines []string) {
	if o.Package.Advisories.Whole() {
		for _, a := range o.Package.Advisories.Found {
			lines = append(lines, fmt.Sprint(a.ID, " ", a.Ecosystem))
		}
	}
	return lines
}

func TestThePackagesInAnImageGetAdvisories(t *testing.T) {
	t.Parallel()
	const site = "usr/local/lib/python3.12/site-packages/"
	outside := fixture.File(t, "package.json", []byte(`{"name": "of-the-host", "version": "1.0.0"}`))
	registry := ociregistry.New(t)
	registry.Push("notes:1", ociregistry.Server(t, serving("count"), ociregistry.Tar(t,
		layerEntry{Name: "app/node_modules/left/package.json", Content: `{"name": "left", "version": "1.0.0"}`},
		layerEntry{Name: "app/node_modules/ours/package.json", Content: `{"version": "1.0.0", "private": true}`},
		layerEntry{Name: "app/node_modules/link/package.json", Type: tar.TypeSymlink, Link: outside},
		layerEntry{Name: "usr/local/lib/node_modules/npm/node_modules/tar/package.json", Content: `{"version": "6.0.0"}`},
		layerEntry{Name: site + "Word_List-2.dist-info/METADATA"},
		layerEntry{Name: site + "notes-1.dist-info/direct_url.json", Content: "{}"},
		layerEntry{Name: site + "pip-24.0.dist-info/METADATA"},
	)))
	p := newProber(t, prober.Options{OSVDump: dumpOfBoth(t)})
	for range 2 {
		o := mustProbe(t, p, "oci:"+registry.Host+"/notes:1", prober.Request{})
		wantLines(t, "others", othersIn(o),
			"inside left 1.0.0", "installer tar 6.0.0", "installer pip 24.0", "inside word-list 2")
		wantLines(t, "advisories", advisoriesIn(o), "MAL-1 npm", "MAL-2 pypi")
	}
}

func TestThePackagesInABundleGetAdvisories(t *testing.T) {
	t.Parallel()
	file := fixture.File(t, "notes.mcpb", bundle(t, shellServer, map[string]string{
		"node_modules/left/package.json":   `{"name": "left", "version": "1.0.0"}`,
		"lib/word_list-2.dist-info/RECORD": "words.py,,", "lib/words.py": "",
	}))
	o := mustProbe(t, newProber(t, prober.Options{OSVDump: dumpOfBoth(t)}), file, prober.Request{})
	wantLines(t, "advisories", advisoriesIn(o), "MAL-1 npm", "MAL-2 pypi")
}

func TestNoNameInAnImageFromAPrivateRegistryIsSent(t *testing.T) {
	registry, s := ociregistry.New(t), startSources(t)
	registry.Push("notes:1", ociregistry.Server(t, serving("t"), ociregistry.Tar(t,
		layerEntry{Name: "app/node_modules/payroll/package.json", Content: `{"version": "1.0.0"}`})))
	dumps := httptest.NewServer(http.NotFoundHandler())
	defer dumps.Close()
	s.options.OSVDumpURL = dumps.URL
	login := fmt.Sprintf(`{"auths": {%q: {"username": "ci", "password": "sesame"}}}`, registry.Host)
	t.Setenv("DOCKER_CONFIG", fixture.Write(t, map[string]string{"config.json": login}))
	s.probe(t, "oci:"+registry.Host+"/notes:1")
	if strings.Contains(s.asked(), "payroll") {
		t.Errorf("OSV heard %s", s.asked())
	}
	t.Setenv("DOCKER_CONFIG", fixture.Write(t, map[string]string{"config.json": "{}"}))
	s.probe(t, "oci:"+registry.Host+"/notes:1")
	if !strings.Contains(s.asked(), "payroll") {
		t.Errorf("of a public image, OSV heard %s", s.asked())
	}
}

func TestThePackagesThatOthersInstalledAreRead(t *testing.T) {
	const opensKey = `require("fs").readFileSync(require("os").homedir() + "/.ssh/id_ed25519")`
	files := map[string]string{
		"package.json":                    `{"name": "notes", "version": "1.2.0", "dependencies": {"left": "1"}}`,
		"node_modules/left/package.json":  `{"name": "left", "version": "1.0.0", "dependencies": {"right": "1"}}`,
		"node_modules/right/package.json": `{"name": "right", "version": "1.0.0"}`,
		"node_modules/right/index.js":     opensKey,
		"server.js":                       `require("./serve").serve([]);`,
		"serve.js":                        fixture.Helper(t, "serve.js"),
	}
	var layer []layerEntry
	for name, content := range files {
		layer = append(layer, layerEntry{Name: "app/" + name, Content: content})
	}
	registry, config := ociregistry.New(t), serving("count")
	config.WorkingDir = "/app"
	registry.Push("notes:1.2.0", ociregistry.Server(t, config, ociregistry.Tar(t, layer...)))
	p := newProber(t, prober.Options{})
	for kind, o := range map[string]*observation.Observation{
		"an image":  mustProbe(t, p, "oci:"+registry.Host+"/notes:1.2.0", prober.Request{}),
		"a bundle":  mustProbe(t, p, fixture.File(t, "notes.mcpb", bundle(t, shellServer, files)), prober.Request{}),
		"a program": run(t, p, plant(t, files), "node", "server.js"),
	} {
		var chains []string
		for _, member := range o.Tree.Packages {
			if len(member.Signs) > 0 {
				chains = append(chains, strings.Join(member.Chain, " "))
			}
		}
		wantLines(t, "the signs in "+kind, chains, o.Package.Name+"@1.2.0 left@1.0.0 right@1.0.0")
	}
}
