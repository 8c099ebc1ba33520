package mcpregistry

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func named(name, _ string) string { return "<" + name + ">" }

func decode(t *testing.T, text string) *Entry {
	t.Helper()
	e, err := Decode([]byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return e
}

func TestEverySpelling(t *testing.T) {
	at := time.Date(2025, 9, 1, 0, 0, 0, 0, time.UTC)
	want := &observation.RegistryEntry{
		Name:        "a/b",
		Listed:      true,
		Repository:  "r",
		Status:      "deprecated",
		PublishedAt: at,
		UpdatedAt:   at,
		Secrets:     []observation.DeclaredSecret{{Name: "K", Via: "env"}},
	}
	for _, text := range []string{
		`{"server":{"name":"a/b","version":"1.5","repository":{"url":"r"},"packages":[{"registryType":"oci","identifier":"p","environmentVariables":[{"name":"K","isSecret":true}]}]},
		  "_meta":{"io.modelcontextprotocol.registry/official":{"status":"deprecated","publishedAt":"2025-09-01T00:00:00Z","isLatest":true}}}`,
		`{"name":"a/b","version":1.5,"status":"Deprecated","repository":"r","packages":[{"registry_type":"oci","identifier":"p","environment_variables":[{"name":"K","is_secret":"true"}]}],
		  "_meta":{"io.modelcontextprotocol.registry":{"published_at":"2025-09-01T02:00:00+02:00","updated_at":"soon","is_latest":true}}}`,
		`{"name":"a/b","status":"deprecated","repository":{"url":"r","id":7},"version_detail":{"version":"1.5","release_date":"2025-09-01T00:00:00Z","is_latest":true},"remotes":null,
		  "packages":[{"registry_name":"docker","name":"p","runtime_arguments":[{"name":"-e","value":"K={k}","variables":{"k":{"is_secret":true}}}]}]}`,
	} {
		e := decode(t, text)
		d := cmp.Diff(want, e.Evidence(true))
		if d != "" || e.Version != "1.5" || !e.Latest || e.Packages[0].RegistryType != "oci" ||
			e.Packages[0].Identifier != "p" {
			t.Errorf("%s gave %+v\n%s", text, e, d)
		}
	}
}

const declared = `{"name":"a/b","packages":[{"transport":{"type":"sse"},
 "runtimeArguments":[{"name":"--mount","value":"src=/","isRequired":true},{"name":"-e","value":"A={a}","variables":{"a":{"default":"1"}}},{"name":"-e","value":"B={b}","variables":{"b":{}}}],
 "packageArguments":[{"type":"positional","valueHint":"dir","isRequired":true},{"name":"mode","choices":["x","y"],"isRequired":true},
  {"name":"--on","format":"boolean","isRequired":true},{"name":"--off","default":false},{"name":"--key","value":"k={k}","variables":{"k":{"isRequired":true,"isSecret":true}}}],
 "environmentVariables":[{"name":"C","isRequired":true},{"name":"D=E","isRequired":true}]}],
 "remotes":[{"url":"https://{region}.a.test/{key}","variables":{"region":{"default":"eu"},"key":{"isSecret":true}},"headers":[{"name":"H","isSecret":true}]}]}`

func TestWhatAnEntryDeclares(t *testing.T) {
	e := decode(t, declared)
	if d := cmp.Diff(observation.Recipe{
		HTTP: true, ExtraArgs: []string{"<dir>", "--mode", "x", "--on", "--key", "k=<k>"},
		Placeholders: []observation.Placeholder{{Name: "C", Value: "<C>"}, {Name: "A", Value: "1"}},
	}, e.Packages[0].Recipe(named)); d != "" {
		t.Error(d)
	}
	d := cmp.Diff([]observation.DeclaredSecret{{Name: "--key", Via: "argument"}, {Name: "H", Via: "header"},
		{Name: "key", Via: "url"}}, e.secrets())
	if d != "" {
		t.Error(d)
	}
	if address, missing := e.Remotes[0].Address(); address != "https://eu.a.test/{key}" || missing != "key" {
		t.Errorf("got %s, lacking %s", address, missing)
	}
}

func TestPublishedFiles(t *testing.T) {
	files, _ := filepath.Glob("../../../../shared/registry-samples/server-json/*.json")
	if len(files) == 0 {
		t.Skip("there are no registry samples beside the checkout")
	}
	for _, file := range files {
		text, _ := os.ReadFile(file)
		e := decode(t, string(text))
		if e.Version == "" || len(e.Packages) == 0 || e.Packages[0].RegistryType == "" || e.Packages[0].Identifier == "" {
			t.Errorf("%s gave %+v", file, e)
		}
	}
}

func FuzzDecode(f *testing.F) {
	f.Add([]byte(declared))
	f.Fuzz(func(t *testing.T, data []byte) {
		e, err := Decode(data)
		if err != nil {
			return
		}
		if e.Evidence(true).Name == "" {
			t.Error("an entry has no name")
		}
		for _, p := range e.Packages {
			p.Recipe(named)
		}
	})
}
