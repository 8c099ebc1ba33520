package npm

import (
	"errors"
	"fmt"
	"io/fs"

	"github.com/mcpsonde/mcpsonde/prober/internal/bom"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// manifest is a package.json, with the folder that it describes.
type manifest struct {
	observation.Value
	files fs.FS
}

func readJSON(files fs.FS, name string) (observation.Value, error) {
	text, err := source.Head(files, name, 64<<20)
	if err != nil {
		return observation.Value{}, err
	}
	doc, err := observation.ParseValue(bom.Trim(text), 200)
	if err == nil && doc.Type != observation.Object {
		err = errors.New("it is not an object")
	}
	if err != nil {
		return doc, fmt.Errorf("%s is not valid: %w", name, err)
	}
	return doc.LastOfRepeats(), nil
}

func readManifest(files fs.FS) (manifest, error) {
	doc, err := readJSON(files, "package.json")
	if errors.Is(err, fs.ErrNotExist) {
		err = errors.New("it has no package.json")
	}
	return manifest{doc, files}, err
}

// Describe sets what a package.json says, be it the registry's copy or the real one.
func Describe(doc observation.Value, facts *observation.Package) {
	facts.Description, facts.Homepage = doc.Get("description").Str(), doc.Get("homepage").Str()
	facts.License, facts.Repository = textOr(doc.Get("license"), "type"), textOr(doc.Get("repository"), "url")
	facts.RegistryName, facts.Keywords = doc.Get("mcpName").Str(), nil
	for _, keyword := range doc.Get("keywords").Items {
		facts.Keywords = append(facts.Keywords, keyword.Str())
	}
	facts.InstallScripts = manifest{Value: doc}.scripts()
}

func (m manifest) has(name string) bool {
	if m.files == nil {
		return false
	}
	info, err := fs.Stat(m.files, name)
	return err == nil && info.Mode().IsRegular()
}

// installEvents are the scripts that npm runs on installing, in its order.
var installEvents = []string{"preinstall", "install", "postinstall"}

// nativeBuild is the install script that npm gives a package with a binding.gyp.
const nativeBuild = "node-gyp rebuild"

// dependencyFields name what a package asks for. Where they repeat a name, the last decides.
var dependencyFields = []string{"peerDependencies", "dependencies", "optionalDependencies"}

// scripts returns what npm would run on installing the package.
func (m manifest) scripts() (scripts []observation.Script) {
	declared := m.Get("scripts")
	for _, name := range installEvents {
		command := declared.Get(name).Str()
		noInstallScript := name == "install" && command == "" && len(scripts) == 0
		if noInstallScript && m.Get("gypfile").BoolOr(true) && m.has("binding.gyp") {
			command = nativeBuild
		}
		if command != "" {
			scripts = append(scripts, observation.Script{Name: name, Command: command})
		}
	}
	return scripts
}

// needs returns the names of the packages that it asks for.
func (m manifest) needs() (names []string) {
	for _, field := range dependencyFields {
		for _, member := range m.Get(field).Members {
			names = append(names, member.Key)
		}
	}
	return names
}

// advice warns of a Node that the package says it cannot run on.
func (m manifest) advice(t source.Toolchain) string {
	return t.NodeAdvice(m.Get("engines").Get("node").Str())
}
