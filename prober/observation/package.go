package observation

import "time"

// Ecosystem is a kind of package.
type Ecosystem string

// The ecosystems that can be booted.
const (
	NPM  Ecosystem = "npm"
	PyPI Ecosystem = "pypi"
	OCI  Ecosystem = "oci"
	MCPB Ecosystem = "mcpb"
)

// Package is what a package and its registry say about one release.
type Package struct {
	Ecosystem Ecosystem `json:"ecosystem"`
	Name      string    `json:"name"`
	// Local is set for a folder or file, which has no registry to ask.
	Local bool `json:"local,omitempty"`
	// Folder is where a local project lies on the host that probed it.
	Folder string `json:"folder,omitempty"`
	// Integrity is the verified digest of the bytes that were run.
	Integrity string `json:"integrity,omitempty"`
	// Platform is the one of an image's platforms that was run, such as "linux/amd64", and PlatformDigest
	// the digest of its manifest. Integrity may be that of an index, which also names others.
	Platform       string `json:"platform,omitempty"`
	PlatformDigest string `json:"platform_digest,omitempty"`
	// Registry is the address of the npm registry or Python index that it came from,
	// less any secret. ScopeRegistry is set if an npm scope of its own had another.
	Registry      string `json:"registry,omitempty"`
	ScopeRegistry string `json:"scope_registry,omitempty"`
	// PrivateRegistry is set when the default registry takes credentials, so that
	// any name in the tree may be private. Advisories then come from a dump.
	PrivateRegistry bool `json:"private_registry,omitempty"`
	// PrivateContents is set for an image whose registry was given credentials, so
	// that the same holds for the packages in it.
	PrivateContents bool `json:"private_contents,omitempty"`
	// NameWithheld is set when its own name is private, so that Advisories can
	// speak only of its dependencies.
	NameWithheld bool `json:"name_withheld,omitempty"`
	// Toolchain is the runtime that started it, such as "node 20.20.2".
	Toolchain string `json:"toolchain,omitempty"`

	Description string   `json:"description,omitempty"`
	Keywords    []string `json:"keywords,omitempty"`
	License     string   `json:"license,omitempty"`
	Homepage    string   `json:"homepage,omitempty"`
	Repository  string   `json:"repository,omitempty"`
	// Commit is the revision that the release says it was built from.
	Commit string `json:"commit,omitempty"`
	// RegistryName is the MCP registry name that the package claims as its own.
	RegistryName string `json:"registry_name,omitempty"`
	// DeclaredTools are the tool names that a bundle's manifest promises.
	DeclaredTools []string `json:"declared_tools,omitempty"`

	// Tags are those of npm's, other than latest, that named this release at AskedAt.
	Tags []string `json:"tags,omitempty"`
	// Latest is the release that the bare name stood for when the registry was
	// asked, at AskedAt. It is "" where the registry did not say.
	Latest  string    `json:"latest,omitempty"`
	AskedAt time.Time `json:"asked_at,omitzero"`

	PublishedAt time.Time `json:"published_at,omitzero"`
	// FirstPublishedAt is the earliest release that the registry shows.
	FirstPublishedAt time.Time `json:"first_published_at,omitzero"`
	// Maintainers is empty where the registry does not say.
	Maintainers []string `json:"maintainers,omitempty"`
	Publisher   string   `json:"publisher,omitempty"`
	// TrustedPublisher marks a release made by CI under a registered identity.
	TrustedPublisher bool `json:"trusted_publisher,omitempty"`
	// Deprecated is the notice on a deprecated or yanked release.
	Deprecated string      `json:"deprecated,omitempty"`
	Provenance *Provenance `json:"provenance,omitempty"`

	// Unpacked is set once the package's own files were read, and so whether
	// InstallScripts is known.
	Unpacked       bool     `json:"unpacked,omitempty"`
	InstallScripts []Script `json:"install_scripts,omitempty"`
	// Resolved is set when Dependencies is the whole installed tree, which is
	// sorted by name and then version.
	Resolved     bool         `json:"resolved,omitempty"`
	ResolvedAt   time.Time    `json:"resolved_at,omitzero"`
	Dependencies []Dependency `json:"dependencies,omitempty"`
	// DependenciesPublishedAt is when the youngest of them came out. It is zero if that was not
	// asked, or if the registry does not date them all.
	DependenciesPublishedAt time.Time `json:"dependencies_published_at,omitzero"`
	// Others are the tree's remaining packages: those for other platforms, and those within an image or bundle.
	Others []Other `json:"others,omitempty"`
	// Tree is the package and all that it installs, on every platform. It is empty for an image
	// and for a program on the host, and in the evidence of releases before 0.3.0.
	Tree []Pin `json:"tree,omitempty"`
	// Mismatches are where the registry describes a package of the tree otherwise than its tarball does.
	Mismatches []Mismatch  `json:"mismatches,omitempty"`
	Advisories *Advisories `json:"advisories,omitempty"`
}

// Script is a command that runs when a package is installed.
type Script struct {
	Name    string `json:"name"`
	Command string `json:"command"`
}

// Dependency is one package in the installed tree.
type Dependency struct {
	Name          string `json:"name"`
	Version       string `json:"version"`
	Integrity     string `json:"integrity,omitempty"`
	Direct        bool   `json:"direct,omitempty"`
	InstallScript bool   `json:"install_script,omitempty"`
}

// ProvenanceStatus says how far a release's origin is attested.
type ProvenanceStatus string

// The statuses of provenance.
const (
	ProvenanceNone       ProvenanceStatus = "none"       // the registry says that there is none
	ProvenanceUnverified ProvenanceStatus = "unverified" // present, with no trust root to check it by
	ProvenanceVerified   ProvenanceStatus = "verified"
	ProvenanceInvalid    ProvenanceStatus = "invalid"
)

// Provenance is the build attestation of a release.
type Provenance struct {
	Status ProvenanceStatus `json:"status"`
	// Repository and Commit are the source that the attestation names.
	Repository string `json:"repository,omitempty"`
	Commit     string `json:"commit,omitempty"`
	Detail     string `json:"detail,omitempty"`
}

// Advisories is the answer of an advisory database for the whole tree.
type Advisories struct {
	At    time.Time  `json:"at"`
	Found []Advisory `json:"found,omitempty"`
	// Partial is set if some of the answer could not be had. What it holds is true,
	// and what it lacks is unknown.
	Partial bool `json:"partial,omitempty"`
}

// Whole reports whether there is an answer, and all of it.
func (a *Advisories) Whole() bool { return a != nil && !a.Partial }

// Advisory is a published flaw in the package or in one of its dependencies.
type Advisory struct {
	ID string `json:"id"`
	// Ecosystem is set where it is not the probed package's, as within an image.
	Ecosystem Ecosystem `json:"ecosystem,omitempty"`
	Package   string    `json:"package"`
	Version   string    `json:"version"`
	Summary   string    `json:"summary,omitempty"`
	// Severity is "critical", "high", "medium", "low", or "" when unrated.
	Severity string `json:"severity,omitempty"`
	Malware  bool   `json:"malware,omitempty"`
}

// RegistryEntry is a server's entry in an MCP registry, or its server.json.
type RegistryEntry struct {
	// Name is "namespace/slug".
	Name string `json:"name"`
	// Listed is set when a registry served the entry and so vouches for the
	// namespace. A server.json file proves nothing.
	Listed      bool   `json:"listed,omitempty"`
	Description string `json:"description,omitempty"`
	Repository  string `json:"repository,omitempty"`
	// Status is "active", "deprecated" or "deleted".
	Status        string    `json:"status,omitempty"`
	StatusMessage string    `json:"status_message,omitempty"`
	PublishedAt   time.Time `json:"published_at,omitzero"`
	UpdatedAt     time.Time `json:"updated_at,omitzero"`
	// Latest is set when the entry is the one that the bare name stands for.
	Latest bool `json:"latest,omitempty"`
	// Target is the package or remote that was probed on the entry's behalf.
	Target string `json:"target,omitempty"`
	// TargetVersion is the release that Target turned out to stand for, if it has versions.
	TargetVersion string `json:"target_version,omitempty"`
	// Secrets are the secrets that the entry asks its users for.
	Secrets []DeclaredSecret `json:"secrets,omitempty"`
}

// DeclaredSecret is a secret input, and the way that it reaches the server.
type DeclaredSecret struct {
	Name string `json:"name"`
	// Via is "env", "argument", "header" or "url".
	Via string `json:"via"`
}
