// Package capability works out what a tool can reach from its definition alone.
//
// [Of] reads a tool's name, description, input schema and annotations, and
// returns a [Profile] with one [Grant] for each [Capability]. A grant says what
// it rests on: the parameters that carry it, and the parts of the definition
// that own up to it. A capability that only a parameter's name implies is
// undisclosed, which is how a quiet change is told from an open one.
//
// [Sensitive], [Forceful], [Boundless], [Transmits] and [Raises] put narrower
// questions to the same vocabulary, for a caller that weighs an edit to a tool.
//
// The reading is by an English vocabulary. It is what a definition claims, and
// proves nothing about the code behind it.
package capability

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Capability is one kind of reach.
type Capability string

// The capabilities. Exec is of the caller's own commands or code, on the host
// or in a container, and not in a browser page or a CI service. The two for
// files concern the machine that runs the server, and not a remote drive.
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

// Of returns a tool's profile, in time proportional to its definition.
func Of(tool observation.Value) Profile {
	t := read(tool)
	p := Profile{Hints: HintsOf(tool), Parameters: make([]string, len(t.parameters))}
	var inputs [len(all)][]Input
	var carried, described, open set
	for i := range t.parameters {
		param := &t.parameters[i]
		p.Parameters[i] = param.name
		c, said := t.carried(param)
		if c&(readFiles|network) != 0 && param.takesPathOrAddress() {
			c, said = c|readFiles|network, true
		}
		carried |= c
		if said {
			described |= c
		}
		limited := param.closed || param.patterned || param.said.has(confined)
		if !limited || c == exec && param.offersShell() {
			open |= c
		}
		for i := range all {
			if c&(1<<i) != 0 {
				inputs[i] = append(inputs[i], Input{param.name, said})
			}
		}
	}
	stated := t.stated(carried)
	// A tool that says that it runs or sends things takes them through whatever text it has.
	if t.freeText || t.schemaless {
		open |= stated &^ carried & (exec | databases | sendMessages | network)
	}
	if t.summary.has(confined) && !t.summary.leads(unlimited) {
		open &= databases | sendMessages | credentials
	}
	var annotated set
	if p.Hints.Destructive && tool.Get("annotations").Get("destructiveHint").Exists() {
		annotated = destructive
	}
	places := [...]set{t.name.mentions(), t.summary.mentions(), described, annotated}
	places[1] |= stated &^ places[0]
	for i, c := range all {
		bit := set(1) << i
		if (stated|carried|annotated)&bit == 0 {
			continue
		}
		g := Grant{Capability: c, Bounded: open&bit == 0, Central: stated&places[0]&bit != 0, Inputs: inputs[i]}
		for place, s := range places {
			if s&bit != 0 {
				g.Disclosed |= 1 << place
			}
		}
		p.Grants = append(p.Grants, g)
	}
	return p
}
