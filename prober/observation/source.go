package observation

import "time"

// Source is a server's source code, read and never run. It is gathered only on
// request, and is no part of an observation's digest.
type Source struct {
	// Repository is nil when no repository is linked and none was given.
	Repository *Repository `json:"repository,omitempty"`
	// Audit is nil when there was no code to read.
	Audit *Audit `json:"audit,omitempty"`
	// Shipped is set when Audit is of the package's files, not the repository's.
	Shipped bool `json:"shipped,omitempty"`
}

// Retrieved reports whether a repository or folder was read. It is false for nil.
func (s *Source) Retrieved() bool {
	return s != nil && s.Repository != nil && s.Repository.Error == ""
}

// Repository is a git repository at one commit, or a folder as it stands.
type Repository struct {
	// Address is a URL without credentials, or the absolute path of a folder.
	Address string    `json:"address"`
	Local   bool      `json:"local,omitempty"`
	At      time.Time `json:"at"`
	// Error says why it was not retrieved. Gone is set when the host said that
	// there is no such public repository.
	Error string `json:"error,omitempty"`
	Gone  bool   `json:"gone,omitempty"`

	// Commit is "" for a folder that was read as it stands.
	Commit string `json:"commit,omitempty"`
	// Pinned is set when the release or the operator named the commit.
	Pinned bool `json:"pinned,omitempty"`
	// Directory is the part of a larger repository that was read.
	Directory string `json:"directory,omitempty"`
	// ActiveAt is the time of the newest commit that was seen.
	ActiveAt time.Time `json:"active_at,omitzero"`
	// License names the licence file.
	License string `json:"license,omitempty"`
	Forge   *Forge `json:"forge,omitempty"`
}

// Forge is what a repository's host says about it.
type Forge struct {
	At       time.Time `json:"at"`
	Archived bool      `json:"archived,omitempty"`
	// ArchivedUnknown is set when the host does not say, as GitLab does not to strangers.
	ArchivedUnknown bool      `json:"archived_unknown,omitempty"`
	PushedAt        time.Time `json:"pushed_at,omitzero"`
	License         string    `json:"license,omitempty"`
	Stars           int       `json:"stars,omitempty"`
}

// Audit is what following a server's code showed. Tests, examples and
// benchmarks are left out.
type Audit struct {
	Files int `json:"files"`
	// Unparsed names the files that could not be read or followed to their end.
	Unparsed []string `json:"unparsed,omitempty"`
	// Handlers is the number of functions found that receive tool calls.
	Handlers int               `json:"handlers"`
	Flows    []Flow            `json:"flows,omitempty"`
	Signs    []Sign            `json:"signs,omitempty"`
	Secrets  []HardCodedSecret `json:"secrets,omitempty"`
}

// Sink is a kind of API that must not be handed a caller's text.
type Sink string

// The sinks.
const (
	SinkCommand Sink = "command"
	SinkEval    Sink = "eval"
	SinkSQL     Sink = "sql"
	SinkPath    Sink = "path"
)

// Flow is a value that reaches a sink. Its Position is the sink's.
type Flow struct {
	Sink Sink   `json:"sink"`
	API  string `json:"api"`
	Position
	// Tool is "" when the code does not say which tool it is.
	Tool     string `json:"tool,omitempty"`
	Argument string `json:"argument,omitempty"`
	// Text is the string that the sink gets, with "…" for what is not constant.
	Text string `json:"text,omitempty"`
	// Trace holds the handler, then each call on the way to the sink.
	Trace []Position `json:"trace,omitempty"`
	// Whole is set when the caller chooses the command, query or path from its
	// first character, rather than filling a gap in the server's own.
	Whole bool `json:"whole,omitempty"`
	// Doubt is "" for a flow that was followed, unchecked, from a tool's
	// argument. Otherwise it says what is less than certain.
	Doubt string `json:"doubt,omitempty"`
}

// Sign is the first place where the code shows one trait of its design.
type Sign struct {
	Kind SignKind `json:"kind"`
	// Subject tells apart the signs of a kind that is about a tool or capability.
	Subject string `json:"subject,omitempty"`
	// Detail is the name or literal that shows it.
	Detail string `json:"detail,omitempty"`
	Position
}

// SignKind is a trait of a server's design.
type SignKind string

// The kinds of sign.
const (
	SignStdio          SignKind = "stdio"
	SignStreamableHTTP SignKind = "streamable_http"
	SignSSE            SignKind = "sse"
	SignSessions       SignKind = "sessions"
	SignStateless      SignKind = "stateless"
	SignDiscovery      SignKind = "discovery" // the opening of 2026-07-28
	SignInitialize     SignKind = "initialize"
	SignDeclares       SignKind = "declares"   // a capability
	SignImplements     SignKind = "implements" // a capability
	SignOAuth          SignKind = "oauth"
	SignStaticToken    SignKind = "static_token"
	SignCredential     SignKind = "credential" // it holds one of its own
	SignTool           SignKind = "tool"
	SignLooseSchema    SignKind = "loose_schema" // of a tool
	SignAnnotated      SignKind = "annotated"    // of a tool
	SignReadOnly       SignKind = "read_only"    // a tool's claim
	SignWrites         SignKind = "writes"       // a tool's handler changes files or rows
	SignErrors         SignKind = "structured_errors"
	SignBounds         SignKind = "bounded_output"
)
