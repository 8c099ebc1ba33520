// Package sbom describes a probed tree as a CycloneDX software bill of materials.
package sbom

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"slices"
	"strings"
	"time"

	cdx "github.com/CycloneDX/cyclonedx-go"
	"github.com/google/uuid"
	"github.com/package-url/packageurl-go"

	"github.com/mcpsonde/mcpsonde/internal/buildinfo"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// MediaType is that of the document.
const MediaType = "application/vnd.cyclonedx+json"

// Of returns an observation's tree as JSON. It refuses one with no whole tree, since a
// bill that lacks packages would be taken for a complete one.
func Of(o *observation.Observation) (json.RawMessage, error) {
	if err := checkTree(o); err != nil {
		return nil, err
	}
	p, version := o.Package, o.PackageVersion()
	own := observation.Component{Ecosystem: p.Ecosystem, Name: p.Name, Version: version}
	facts := factsOf(p)

	root := facts[own.ID()].component(own)
	root.Type, root.Description, root.Publisher = cdx.ComponentTypeApplication, p.Description, p.Publisher
	root.Hashes, root.Licenses = hashes(p.Integrity), licenses(p.License)
	if p.Ecosystem == observation.OCI {
		root.Type = cdx.ComponentTypeContainer
	}
	if p.Local {
		root.PackageURL = "" // no registry has these bytes
	}

	components, refs := []cdx.Component{}, map[string]string{own.ID(): root.BOMRef}
	for _, c := range p.Components(version) {
		if c != own {
			component := facts[c.ID()].component(c)
			components = append(components, component)
			refs[c.ID()] = component.BOMRef
		}
	}

	bom := cdx.NewBOM()
	// The same evidence always gives the same document.
	bom.SerialNumber = uuid.NewSHA1(uuid.NameSpaceURL, []byte(o.Server+o.ObservedAt.String())).URN()
	tool := cdx.Component{Type: cdx.ComponentTypeApplication, Name: "mcpsonde", Version: buildinfo.Version()}
	bom.Metadata = &cdx.Metadata{
		Timestamp: o.ObservedAt.UTC().Format(time.RFC3339), Component: &root,
		Tools: &cdx.ToolsChoice{Components: &[]cdx.Component{tool}},
	}
	bom.Components, bom.Dependencies = &components, graph(p, version, refs)

	// Most tools that read SBOMs do not know 1.7 yet.
	var b bytes.Buffer
	err := cdx.NewBOMEncoder(&b, cdx.BOMFileFormatJSON).SetEscapeHTML(false).EncodeVersion(bom, cdx.SpecVersion1_6)
	return b.Bytes(), err
}

func checkTree(o *observation.Observation) error {
	name := cmp.Or(trust.Ref{Server: o.Server, Version: o.Version}.String(), "this list")
	p := o.Package
	switch {
	case p != nil && isInstalled(p):
		return nil
	case o.Failure != nil && o.Remote == nil:
		return trust.Refuse(trust.Invalid, "%s has no SBOM, since it was not installed: %s", name, o.Failure.Message)
	default:
		return trust.Refuse(trust.Invalid, "%s has no SBOM, since it is not an installed package", name)
	}
}

// isInstalled holds for an npm or Python package whose dependencies were resolved, and any other that was fetched.
func isInstalled(p *observation.Package) bool {
	if p.Ecosystem == observation.NPM || p.Ecosystem == observation.PyPI {
		return p.Resolved
	}
	return p.Resolved || p.Integrity != ""
}

// packageFacts is what the evidence says of one package besides its name.
type packageFacts struct {
	integrity, license string
	otherPlatform      bool
}

// factsOf returns them by NAME@VERSION.
func factsOf(p *observation.Package) map[string]packageFacts {
	facts := map[string]packageFacts{}
	for _, o := range p.Others {
		if o.Kind != observation.OtherWheel {
			facts[o.Name+"@"+o.Version] = packageFacts{integrity: o.Integrity, license: o.License, otherPlatform: o.NotRun()}
		}
	}
	for _, d := range p.Dependencies {
		facts[d.Name+"@"+d.Version] = packageFacts{integrity: d.Integrity}
	}
	for _, pin := range p.Tree {
		id := pin.Name + "@" + pin.Version
		known := facts[id]
		known.license = pin.License
		facts[id] = known
	}
	return facts
}

func (f packageFacts) component(c observation.Component) cdx.Component {
	purl := packageURL(c)
	component := cdx.Component{
		BOMRef: cmp.Or(purl, c.ID()), Type: cdx.ComponentTypeLibrary, Name: c.Name, Version: c.Version,
		PackageURL: purl, Hashes: hashes(f.integrity), Licenses: licenses(f.license),
	}
	if f.otherPlatform {
		component.Scope = cdx.ScopeOptional
	}
	return component
}

// packageURL returns "" for a kind of package that has none.
func packageURL(c observation.Component) string {
	namespace, name := "", c.Name
	if slash := strings.LastIndex(name, "/"); slash >= 0 {
		namespace, name = name[:slash], name[slash+1:]
	}
	purl := packageurl.PackageURL{Namespace: namespace, Name: name, Version: c.Version}
	switch c.Ecosystem {
	case observation.NPM:
		purl.Type = packageurl.TypeNPM
	case observation.PyPI:
		purl.Type = packageurl.TypePyPi
	case observation.OCI:
		purl.Type = packageurl.TypeDocker
	default:
		return ""
	}
	if purl.Normalize() != nil {
		return ""
	}
	return purl.ToString()
}

// graph leaves out the packages whose needs are unknown, which CycloneDX tells from having none.
func graph(p *observation.Package, version string, refs map[string]string) *[]cdx.Dependency {
	needs := p.Needs(version)
	var dependencies []cdx.Dependency
	for id, ref := range refs {
		if len(p.Tree) == 0 && needs[id] == nil {
			continue
		}
		children := []string{}
		for _, child := range needs[id] {
			if refs[child] != "" {
				children = append(children, refs[child])
			}
		}
		dependencies = append(dependencies, cdx.Dependency{Ref: ref, Dependencies: &children})
	}
	if len(dependencies) == 0 {
		return nil
	}
	slices.SortFunc(dependencies, func(a, b cdx.Dependency) int { return strings.Compare(a.Ref, b.Ref) })
	return &dependencies
}

// hashes reads a digest as npm writes it, "sha512-BASE64", or as the others do, "sha256:HEX".
func hashes(integrity string) *[]cdx.Hash {
	name, encoded, _ := strings.Cut(integrity, ":")
	sum, err := hex.DecodeString(encoded)
	if encoded == "" {
		name, encoded, _ = strings.Cut(integrity, "-")
		sum, err = base64.StdEncoding.DecodeString(encoded)
	}
	var algorithm cdx.HashAlgorithm
	switch {
	case err != nil:
		return nil
	case name == "sha512" && len(sum) == 64:
		algorithm = cdx.HashAlgoSHA512
	case name == "sha256" && len(sum) == 32:
		algorithm = cdx.HashAlgoSHA256
	case name == "sha1" && len(sum) == 20:
		algorithm = cdx.HashAlgoSHA1
	default:
		return nil
	}
	return &[]cdx.Hash{{Algorithm: algorithm, Value: hex.EncodeToString(sum)}}
}
