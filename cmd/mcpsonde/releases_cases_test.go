//go:build corpus && linux

package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash/crc32"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"text/template"
	"time"

	"github.com/rogpeppe/go-internal/txtar"
	"go.yaml.in/yaml/v3"

	"github.com/mcpsonde/mcpsonde/internal/testkit/npmregistry"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
)

// releasesDir has a README that describes the files read here.
const releasesDir = "../../testdata/releases"

const (
	firstReleaseVersion  = "1.4.0"
	secondReleaseVersion = "1.4.1"
)

// releaseCase is a server's tree before and after an upgrade.
type releaseCase struct {
	Ecosystem string `yaml:"ecosystem"`
	Server    string `yaml:"server"`
	Base      string `yaml:"base"`
	Turns     string `yaml:"turns"`

	name    string
	hostile bool
	// first is the whole tree, and second only the packages that are new or changed.
	first, second releaseTree
}

// releaseTree maps packages' names to their files.
type releaseTree map[string]map[string]string

func loadReleaseCase(t *testing.T, file string) releaseCase {
	archive, err := txtar.ParseFile(file)
	must(t, err)
	label := filepath.Base(filepath.Dir(file))
	c := releaseCase{
		name:    label + "/" + strings.TrimSuffix(filepath.Base(file), ".txtar"),
		hostile: label == "hostile",
		first:   releaseTree{},
		second:  releaseTree{},
	}
	if err := yaml.Unmarshal(archive.Comment, &c); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	shared, err := txtar.ParseFile(filepath.Join(releasesDir, "shared", c.Ecosystem+".txtar"))
	must(t, err)

	apply := func(tree releaseTree, files []txtar.File) {
		for _, f := range files {
			name, path, _ := strings.Cut(f.Name, "/")
			if name == "server" {
				name = c.Server
			}
			if tree[name] == nil {
				tree[name] = maps.Clone(c.first[name])
			}
			if tree[name] == nil {
				tree[name] = map[string]string{}
				for _, filler := range releaseFilesUnder(shared, "filler") {
					addReleaseFile(t, tree[name], name, filler.Name, string(filler.Data))
				}
			}
			addReleaseFile(t, tree[name], name, path, string(f.Data))
		}
	}
	apply(c.first, releaseFilesUnder(shared, "tree"))
	apply(c.first, releaseFilesUnder(shared, c.Base))
	apply(c.first, releaseFilesUnder(archive, "1"))
	apply(c.second, releaseFilesUnder(archive, "2"))
	if len(c.second) == 0 {
		t.Fatalf("%s has no second release", file)
	}
	if c.hostile && !bytes.Contains(txtar.Format(archive), []byte("/opt/toolchain")) {
		t.Fatalf("%s does not confine its payload to the sandbox", file)
	}
	return c
}

func releaseFilesUnder(archive *txtar.Archive, folder string) (files []txtar.File) {
	for _, f := range archive.Files {
		if name, ok := strings.CutPrefix(f.Name, folder+"/"); ok {
			files = append(files, txtar.File{Name: name, Data: f.Data})
		}
	}
	return files
}

// fillerNouns picks a package's filler modules by its name, so that packages differ from each other.
func fillerNouns(name string) []string {
	all := strings.Fields(`Account Batch Channel Cursor Draft Entry Field Filter Folder Group Label Layout Marker
		Member Notice Option Page Period Quota Range Record Region Rule Section Segment Slot Span Stage Topic Unit`)
	sum := int(crc32.ChecksumIEEE([]byte(name)) % 1000)
	start, count := sum%len(all), 10+sum%11
	return slices.Concat(all, all)[start : start+count]
}

// releaseTemplateFuncs let a case hold in clear text what its package holds encoded.
var releaseTemplateFuncs = template.FuncMap{
	"lower":  strings.ToLower,
	"base64": func(text string) string { return base64.StdEncoding.EncodeToString([]byte(text)) },
	"hex":    func(text string) string { return hex.EncodeToString([]byte(text)) },
	// invisible writes each byte of printable ASCII as a variation selector.
	"invisible": func(text string) string {
		return strings.Map(func(r rune) rune { return 0xE0100 + r - 16 }, text)
	},
}

type releaseTemplateData struct {
	Name, Module, Noun string
	Nouns              []string
}

// addReleaseFile expands a template and lays it over a package's files.
func addReleaseFile(t *testing.T, files map[string]string, name, path, source string) {
	parsed, err := template.New(name+"/"+path).Delims("<%", "%>").Funcs(releaseTemplateFuncs).Parse(source)
	must(t, err)
	data := releaseTemplateData{Name: name, Module: pythonModuleOf(name), Nouns: fillerNouns(name)}
	nouns := []string{""}
	if strings.Contains(path, "NOUN") {
		nouns = data.Nouns
	}
	for _, data.Noun = range nouns {
		var text strings.Builder
		must(t, parsed.Execute(&text, data))
		at := strings.NewReplacer("NOUN", strings.ToLower(data.Noun), "MODULE", data.Module).Replace(path)
		at, appends := strings.CutSuffix(at, "+")
		switch {
		case appends:
			files[at] += text.String()
		case at == "package.json" && files[at] != "":
			files[at] = mergeManifests(t, files[at], text.String())
		default:
			files[at] = text.String()
		}
	}
}

func pythonModuleOf(name string) string { return strings.ReplaceAll(name, "-", "_") }

// mergeManifests replaces the members of a package.json, but adds to its dependencies and scripts.
func mergeManifests(t *testing.T, base, changes string) string {
	var merged, added map[string]json.RawMessage
	must(t, json.Unmarshal([]byte(base), &merged))
	must(t, json.Unmarshal([]byte(changes), &added))
	for key, value := range added {
		if merged[key] != nil && (key == "dependencies" || key == "scripts") {
			value = json.RawMessage(mergeManifests(t, string(merged[key]), string(value)))
		}
		merged[key] = value
	}
	text, err := json.Marshal(merged)
	must(t, err)
	return string(text)
}

// releasePublisher holds one case's registries.
type releasePublisher struct {
	npm   *npmregistry.Registry
	index *pyindex.Index
}

func (p releasePublisher) publish(t *testing.T, c releaseCase, tree releaseTree, version string, at time.Time) {
	for name, files := range tree {
		switch {
		case c.Ecosystem == "npm":
			p.npm.Publish(name, version, files)
			p.npm.Date(name, version, at)
		case files["pyproject.toml"] != "":
			stem := pythonModuleOf(name) + "-" + version
			p.index.Add(name, stem+".tar.gz", packSourceRelease(t, stem, wheelOfRelease(name, version, files)), "")
		default:
			wheel := wheelOfRelease(name, version, files)
			if name == c.Server {
				wheel.Scripts = name + " = " + pythonModuleOf(name) + ".server:main"
			}
			p.index.Publish(wheel)
		}
	}
}

func wheelOfRelease(name, version string, files map[string]string) pyindex.Wheel {
	wheel := pyindex.Wheel{Name: name, Version: version, Metadata: files["METADATA"], Files: maps.Clone(files)}
	delete(wheel.Files, "METADATA")
	return wheel
}

// packSourceRelease packs what would be a wheel's files as a source distribution.
func packSourceRelease(t *testing.T, stem string, wheel pyindex.Wheel) []byte {
	files := maps.Clone(wheel.Files)
	files["PKG-INFO"] = fmt.Sprintf(
		"Metadata-Version: 2.1\nName: %s\nVersion: %s\n%s", wheel.Name, wheel.Version, wheel.Metadata,
	)
	var packed bytes.Buffer
	zipped := gzip.NewWriter(&packed)
	entries := tar.NewWriter(zipped)
	for _, path := range slices.Sorted(maps.Keys(files)) {
		must(t, entries.WriteHeader(&tar.Header{Name: stem + "/" + path, Mode: 0o644, Size: int64(len(files[path]))}))
		_, err := entries.Write([]byte(files[path]))
		must(t, err)
	}
	must(t, entries.Close())
	must(t, zipped.Close())
	return packed.Bytes()
}
