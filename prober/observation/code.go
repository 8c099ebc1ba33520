package observation

// Code is what a package's own source does, read without running it.
// Documentation, comments and package metadata are left out.
type Code struct {
	// Reader is the version of the code that read it. Facts from different
	// readers cannot be compared.
	Reader string `json:"reader,omitempty"`
	// Files is the number of source files read, and Unparsed names those that
	// could not be parsed. Searched names those of them that were too large, and
	// were only searched for addresses and secrets.
	Files    int      `json:"files"`
	Unparsed []string `json:"unparsed,omitempty"`
	Searched []string `json:"searched,omitempty"`
	// Wraps is set only in the evidence of releases that did not read the whole [Tree].
	// It names the dependencies whose facts are among these, under node_modules.
	Wraps []string `json:"wraps,omitempty"`

	Uses []Use `json:"uses,omitempty"`
	// Hosts and Mail are the host names and mail addresses in string literals.
	Hosts []Mention `json:"hosts,omitempty"`
	Mail  []Mention `json:"mail,omitempty"`
	// Env names the environment variables that are read.
	Env     []Mention         `json:"env,omitempty"`
	Secrets []HardCodedSecret `json:"secrets,omitempty"`
}

// Position is a place in a package. File is relative to its root.
type Position struct {
	File string `json:"file"`
	Line int    `json:"line"`
}

// Mention is the first place where a value occurs.
type Mention struct {
	Value string `json:"value"`
	Position
}

// Use is the first use of a sensitive API.
type Use struct {
	// API is a qualified name, such as "child_process.exec".
	API string `json:"api"`
	// Reach is "exec", "eval", "read_files", "write_files", "network" or "database".
	Reach string `json:"reach"`
	Position
}

// HardCodedSecret is a credential written in a package. Its value is not kept.
type HardCodedSecret struct {
	Kind     string `json:"kind"`
	Redacted string `json:"redacted"`
	// Harmless is set for a key that is meant to be public, or is in a test.
	Harmless bool `json:"harmless,omitempty"`
	Position
}
