package observation

// Pin is one package of a tree, with all that an installer needs to put the same
// bytes in the same place again. It names no registry, so any that has the release will do.
type Pin struct {
	Name    string `json:"name"`
	Version string `json:"version"`
	// Own marks the probed package.
	Own bool `json:"own,omitempty"`
	// Digests are that of an npm package's tarball, or those of all the files of a Python
	// release. A package that came within another's tarball has none.
	Digests []string `json:"digests,omitempty"`
	License string   `json:"license,omitempty"`
	// NeededBy holds NAME@VERSION of each package that depends on it, sorted.
	NeededBy []string `json:"needed_by,omitempty"`
	// NotRun is set if it is only installed on other platforms or versions of the runtime.
	NotRun bool `json:"not_run,omitempty"`

	// Place is an npm package's folder, such as "node_modules/a/node_modules/b".
	Place string `json:"place,omitempty"`
	// Lock is the rest of an npm package's entry in package-lock.json.
	Lock *LockEntry `json:"lock,omitempty"`
	// Marker says where a Python release is installed, as PEP 508 would. It is "" for everywhere.
	Marker string `json:"marker,omitempty"`
}

// LockEntry is what "npm ci" goes by, under the names that package-lock.json has for it.
type LockEntry struct {
	Needs     map[string]string   `json:"dependencies,omitempty"`
	Wants     map[string]string   `json:"optionalDependencies,omitempty"`
	Peers     map[string]string   `json:"peerDependencies,omitempty"`
	PeersMeta map[string]PeerMeta `json:"peerDependenciesMeta,omitempty"`
	Bundles   []string            `json:"bundleDependencies,omitempty"`
	Bin       map[string]string   `json:"bin,omitempty"`

	OS      []string `json:"os,omitempty"`
	CPU     []string `json:"cpu,omitempty"`
	Libc    []string `json:"libc,omitempty"`
	Engines Value    `json:"engines,omitzero"`

	Optional bool `json:"optional,omitempty"`
	InBundle bool `json:"inBundle,omitempty"`
	Scripted bool `json:"hasInstallScript,omitempty"`
}

// PeerMeta qualifies a peer dependency.
type PeerMeta struct {
	Optional bool `json:"optional,omitempty"`
}
