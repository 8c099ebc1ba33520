package sbom

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/go-cmp/cmp"
	"github.com/santhosh-tekuri/jsonschema/v6"

	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// publishedSchema returns CycloneDX's own, from the copy that its Go library ships.
func publishedSchema(t *testing.T) *jsonschema.Schema {
	folder, err := exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "github.com/CycloneDX/cyclonedx-go").Output()
	if err != nil {
		t.Fatal(err)
	}
	const base = "http://cyclonedx.org/schema/"
	compiler := jsonschema.NewCompiler()
	compiler.AssertFormat()
	for name, file := range map[string]string{
		"bom-1.6.schema.json": "bom-1.6.schema.json", "spdx.schema.json": "spdx.schema.json",
		"jsf-0.82.schema.json": "jsf-0.82.schemax.json",
	} {
		text, err := os.ReadFile(filepath.Join(strings.TrimSpace(string(folder)), "schema", file))
		if err != nil {
			t.Fatal(err)
		}
		document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
		if err != nil {
			t.Fatal(err)
		}
		if err := compiler.AddResource(base+name, document); err != nil {
			t.Fatal(err)
		}
	}
	return compiler.MustCompile(base + "bom-1.6.schema.json")
}

// valid returns an observation's SBOM, having checked it against the schema.
func valid(t *testing.T, schema *jsonschema.Schema, p observation.Package) (bom cdx.BOM) {
	t.Helper()
	text, err := Of(&observation.Observation{Server: "x", Version: "1.0.0", ObservedAt: time.Now(), Package: &p})
	if err != nil {
		t.Fatal(err)
	}
	document, err := jsonschema.UnmarshalJSON(bytes.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	if err := schema.Validate(document); err != nil {
		t.Errorf("%v\n%s", err, text)
	}
	if err := json.Unmarshal(text, &bom); err != nil {
		t.Fatal(err)
	}
	return bom
}

func TestATreeHasItsPackagesAndItsGraph(t *testing.T) {
	zeros := "sha512-" + strings.Repeat("A", 86) + "=="
	bom := valid(t, publishedSchema(t), observation.Package{
		Ecosystem: observation.NPM, Name: "@tide/app", Integrity: zeros, License: "MIT", Resolved: true,
		Dependencies: []observation.Dependency{
			{Name: "a", Version: "1.0.0+b", Integrity: zeros, Direct: true}, {Name: "b", Version: "2.0.0", Integrity: "md5-AA"},
		},
		Others: []observation.Other{
			{Kind: observation.OtherPlatform, Ecosystem: observation.NPM, Name: "mac", Version: "3.0.0"},
		},
		Tree: []observation.Pin{
			{Name: "@tide/app", Version: "1.0.0", Own: true},
			{Name: "a", Version: "1.0.0+b", License: "(MIT OR Apache-2.0)", NeededBy: []string{"@tide/app@1.0.0", "b@2.0.0"}},
			{Name: "b", Version: "2.0.0", License: `See "<b>" \u202e`, NeededBy: []string{"a@1.0.0+b"}},
			{Name: "mac", Version: "3.0.0", NotRun: true, NeededBy: []string{"b@2.0.0"}},
		},
	})
	const app, a, b, mac = "pkg:npm/%40tide/app@1.0.0", "pkg:npm/a@1.0.0%2Bb", "pkg:npm/b@2.0.0", "pkg:npm/mac@3.0.0"
	want := []cdx.Component{
		{
			BOMRef: a, PackageURL: a, Type: "library", Name: "a", Version: "1.0.0+b",
			Hashes:   &[]cdx.Hash{{Algorithm: "SHA-512", Value: strings.Repeat("0", 128)}},
			Licenses: &cdx.Licenses{{Expression: "(MIT OR Apache-2.0)"}},
		},
		{
			BOMRef: b, PackageURL: b, Type: "library", Name: "b", Version: "2.0.0",
			Licenses: &cdx.Licenses{{License: &cdx.License{Name: `See "<b>" \u202e`}}},
		},
		{BOMRef: mac, PackageURL: mac, Type: "library", Name: "mac", Version: "3.0.0", Scope: "optional"},
	}
	if diff := cmp.Diff(want, *bom.Components); diff != "" {
		t.Error(diff)
	}
	graph := []cdx.Dependency{
		{Ref: app, Dependencies: &[]string{a}},
		{Ref: a, Dependencies: &[]string{b}},
		{Ref: b, Dependencies: &[]string{a, mac}},
		{Ref: mac},
	}
	if diff := cmp.Diff(graph, *bom.Dependencies); diff != "" {
		t.Error(diff)
	}
	if root := bom.Metadata.Component; root.PackageURL != app || (*root.Licenses)[0].License.ID != "MIT" {
		t.Errorf("the server is %+v", root)
	}
}

func TestEveryKindOfPackageAndEveryLicenceIDIsValid(t *testing.T) {
	schema, digest := publishedSchema(t), "sha256:"+strings.Repeat("ab", 32)
	inside := []observation.Other{{Kind: observation.OtherInside, Ecosystem: observation.PyPI, Name: "A_b", Version: "1"}}
	for purl, p := range map[string]observation.Package{
		"pkg:docker/mcp/tides@1.0.0": {Ecosystem: observation.OCI, Name: "mcp/tides", Integrity: digest, Others: inside},
		"pkg:pypi/tides@1.0.0":       {Ecosystem: observation.PyPI, Name: "Tides", Integrity: digest, Resolved: true},
		"":                           {Ecosystem: observation.MCPB, Name: "tides", Integrity: digest, Local: true},
	} {
		root := valid(t, schema, p).Metadata.Component
		if root.PackageURL != purl || (*root.Hashes)[0].Value != strings.Repeat("ab", 32) {
			t.Errorf("%s is %+v", p.Ecosystem, root)
		}
	}
	for _, id := range commonLicenses {
		valid(t, schema, observation.Package{Ecosystem: observation.NPM, Name: "a", Resolved: true, License: id})
	}
}

func TestWhatHasNoWholeTreeIsRefused(t *testing.T) {
	for want, o := range map[string]observation.Observation{
		"not an installed package": {Server: "https://tides.test", Remote: &observation.Remote{}},
		"it has no such version": {
			Server: "npm:a", Package: &observation.Package{Ecosystem: observation.NPM, Integrity: "sha512-a"},
			Failure: &observation.Failure{Message: "it has no such version"},
		},
	} {
		if _, err := Of(&o); !trust.Is(err, trust.Invalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("for %s the error is %v", o.Server, err)
		}
	}
}
