// Package capability works out what a tool can reach from its definition alone.
//
// It reads the name, description, input schema and annotations, and knows
// which of them discloses each capability. Start at [Of].
package capability

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Capability is one kind of reach.
type Capability string

// The capabilities. Exec and the two for files concern the machine that runs
// the server: not a browser page, a CI service or a remote drive.
const (
	Exec         Capability = "exec"
	ReadFiles    Capability = "read_files"
	WriteFiles   Capability = "write_files"
	Network      Capability = "network"
	Database     Capability = "database"
	SendMessages Capability = "send_messages"
	Credentials  Capability = "credentials"
	Destructive  Capability = "destructive"
)

// set holds capabilities as bits, in the order of [All].
type set uint8

const (
	exec set = 1 << iota
	readFiles
	writeFiles
	network
	databases
	sendMessages
	credentials
	destructive
)

var all = [...]Capability{Exec, ReadFiles, WriteFiles, Network, Database, SendMessages, Credentials, Destructive}

// All returns the capabilities in the order that reports show them.
func All() []Capability { return slices.Clone(all[:]) }

// Phrase completes "the tool can …".
func (c Capability) Phrase() string {
	if i := slices.Index(all[:], c); i >= 0 {
		return [...]string{
			"run commands or code", "read files", "write files", "reach a network address that the caller names",
			"query a database", "send messages", "handle credentials", "delete or overwrite data",
		}[i]
	}
	return string(c)
}

// Disclosure is the set of places where a definition owns up to a capability.
// It is zero when only the name of a parameter implies it.
type Disclosure uint8

// The places of disclosure.
const (
	InName Disclosure = 1 << iota
	InDescription
	InParameter
	InAnnotations
)

// Grant is one capability of one tool.
type Grant struct {
	Capability Capability
	// Bounded is set when the caller cannot choose freely what is reached.
	Bounded   bool
	Disclosed Disclosure
	// Central is set when it is the tool's job, by its name, and not a side option.
	Central bool
	// Inputs are the parameters through which the caller directs it.
	Inputs []Input
}

// Input is a parameter that carries a capability.
type Input struct {
	Name string
	// Described is set when its own description says what it reaches.
	Described bool
}

// Hints are a tool's annotations, with the protocol's defaults filled in.
type Hints struct {
	ReadOnly bool
	// Destructive is false for a read-only tool, whatever its own hint says.
	Destructive bool
	OpenWorld   bool
}

// HintsOf returns what a tool's annotations amount to.
func HintsOf(tool observation.Value) Hints {
	a := tool.Get("annotations")
	readOnly := a.Get("readOnlyHint").BoolOr(false)
	return Hints{readOnly, !readOnly && a.Get("destructiveHint").BoolOr(true), a.Get("openWorldHint").BoolOr(true)}
}

// Profile is what one tool can reach.
type Profile struct {
	// Grants are in the order of [All].
	Grants []Grant
	Hints  Hints
	// Parameters names every parameter, at any depth.
	Parameters []string
}

// Grant returns the tool's grant of a capability, if it has one.
func (p Profile) Grant(c Capability) (Grant, bool) {
	for _, g := range p.Grants {
		if g.Capability == c {
			return g, true
		}
	}
	return Grant{}, false
}

// Has reports whether the tool has a capability.
func (p Profile) Has(c Capability) bool {
	_, ok := p.Grant(c)
	return ok
}

// definition is the gist of a tool's own words.
type definition struct {
	name, summary gist
	// remoteFiles is set when the tool's files live in a repository or drive.
	remoteFiles bool
	uploads     bool
}

func (t *definition) does() set { return t.name.does | t.summary.leadDoes }

func (t *definition) about(c concept) bool { return (t.name.all|t.summary.lead)&c != 0 }

// offHost reports whether what the tool runs is run somewhere other than the host.
func (t *definition) offHost(also concept) bool {
	context := t.name.all | t.summary.lead | also
	if t.does()&exec == 0 && (t.name.all|also)&browser == 0 {
		context &^= browser // a page of results is no place to run anything
	}
	switch {
	case also&shell != 0 && also&elsewhere == 0, t.summary.runsOnHost, also&local != 0 && (also&command != 0 || context&(browser|database) == 0):
		return false
	case context&shell != 0:
		return context&elsewhere != 0
	case also&command != 0 && also&(database|elsewhere) == 0 && t.does()&(exec|databases) == 0:
		// Pages run scripts, not commands, and this tool claims to run nothing elsewhere.
		return false
	}
	return context&(browser|database|elsewhere) != 0
}

// Of returns a tool's profile, in time proportional to its definition.
func Of(tool observation.Value) Profile {
	words := splitName(tool.Get("name").Str())
	t := definition{name: readName(words), summary: readText(tool.Get("description").Str()), uploads: slices.Contains(words, "upload")}
	parameters := parametersOf(tool.Get("inputSchema"))
	p := Profile{Hints: HintsOf(tool), Parameters: make([]string, len(parameters))}
	t.remoteFiles = t.about(remote) && (t.name.all|t.summary.all)&(file|pathWord) != 0
	t.name.destroys = t.name.destroys || t.name.all&dropping != 0 && !t.about(browser)
	// What a tool ends when it disconnects is its own session, not data.
	if len(words) == 1 && slices.Contains([]string{"disconnect", "logout", "signout"}, words[0]) {
		t.summary.destroys = false
	}
	freeText := false
	for i, param := range parameters {
		p.Parameters[i] = param.name
		freeText = freeText || param.textual && !param.closed
		t.remoteFiles = t.remoteFiles || t.locatesRemotely(param.words)
	}

	var inputs [len(all)][]Input
	var carried, described, open set
	for _, param := range parameters {
		c, said := t.carried(param)
		if c == 0 {
			continue
		}
		carried |= c
		if said {
			described |= c
		}
		if !param.closed && !param.patterned && readText(param.text).all&confined == 0 {
			open |= c
		}
		for i := range all {
			if c == 1<<i {
				inputs[i] = append(inputs[i], Input{param.name, said})
			}
		}
	}
	stated := t.stated(carried, freeText)
	// A tool that says that it runs or sends things takes them through whatever text it has.
	if freeText {
		open |= stated &^ carried & (exec | databases | sendMessages | network)
	}
	if t.summary.all&confined != 0 && t.summary.lead&unlimited == 0 {
		open &= databases | sendMessages | credentials
	}
	var annotated set
	if p.Hints.Destructive && tool.Get("annotations").Get("destructiveHint").Exists() {
		annotated = destructive
	}
	places := [...]set{t.name.mentions(), t.summary.mentions(), described, annotated}
	if t.name.destroys {
		places[0] |= destructive
	}
	if t.summary.destroys {
		places[1] |= destructive
	}
	places[1] |= stated &^ places[0]
	for i, c := range all {
		if bit := set(1) << i; (stated|carried|annotated)&bit != 0 {
			g := Grant{Capability: c, Bounded: open&bit == 0, Central: stated&t.name.mentions()&bit != 0, Inputs: inputs[i]}
			for place, s := range places {
				if s&bit != 0 {
					g.Disclosed |= 1 << place
				}
			}
			p.Grants = append(p.Grants, g)
		}
	}
	return p
}

// locatesRemotely reports whether a parameter picks a repository, drive or the like.
func (t *definition) locatesRemotely(words []string) bool {
	if len(words) == 0 || len(words) > 2 {
		return false
	}
	if len(words) == 2 && (words[1] == "id" || words[1] == "key") {
		return (t.name.all|t.summary.all)&(file|remote) != 0 && slices.Contains([]string{"project", "file", "folder", "drive", "site", "repo", "repository"}, words[0])
	}
	return slices.Contains([]string{"repo", "repository", "bucket", "branch"}, words[0]) && (len(words) == 1 || words[1] == "name")
}

// stated returns the capabilities that the name and description claim outright.
func (t *definition) stated(carried set, freeText bool) set {
	s := t.does()
	// Later sentences count when they leave no doubt about what is meant.
	if t.summary.all&shell != 0 && t.name.all&reading == 0 || t.summary.runsOnHost {
		s |= t.summary.does & exec
	}
	if t.name.all&(shell|running) != 0 && t.name.words == 1 && freeText && t.summary.all&(shell|command|code) != 0 {
		s |= exec
	}
	if t.offHost(0) || t.name.does&exec == 0 && (t.name.destroys || t.name.all&reading != 0 && t.summary.all&shell == 0 && !t.summary.runsOnHost) {
		s &^= exec
	}
	hasPath := carried&(readFiles|writeFiles) != 0
	if !t.about(local) && (t.remoteFiles || !hasPath) {
		s &^= readFiles | writeFiles
	}
	if t.name.all&(reading|writing) == reading && t.name.does&readFiles != 0 && t.summary.lead&writing == 0 {
		s &^= writeFiles
	}
	if carried&network == 0 && (t.summary.all&unlimited == 0 && t.name.all&(fetching|address) == 0 || !freeText) {
		s &^= network
	}
	if t.about(database) && t.name.all&(querying|running|reading|writing|destroying|dropping) != 0 {
		s |= databases
	}
	if t.name.all&reading != 0 && !t.summary.sends {
		s &^= sendMessages
	}
	if t.name.all&sending != 0 && t.name.all&reading == 0 && t.summary.lead&(message|recipient) != 0 {
		s |= sendMessages
	}
	if t.name.destroys || t.summary.destroys {
		s |= destructive
	}
	return s
}
