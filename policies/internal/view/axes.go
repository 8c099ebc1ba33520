package view

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	obs "github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	exploitableRules = "code.command-injection code.code-injection code.sql-injection code.path-traversal"
	hygieneRules     = exploitableRules + " code.committed-secret code.possible-* code.offered-execution"
)

// design is what the source shows of how a server is built.
type design struct {
	signs    []obs.Sign
	outcomes Outcomes
}

func (d design) all(kinds ...obs.SignKind) []obs.Sign {
	return slices.DeleteFunc(slices.Clone(d.signs), func(s obs.Sign) bool { return !slices.Contains(kinds, s.Kind) })
}

func (d design) has(kinds ...obs.SignKind) bool { return len(d.all(kinds...)) > 0 }

// paired returns the signs of one kind whose subject has, or lacks, a sign of another.
func (d design) paired(kind, other obs.SignKind, wanted bool) []obs.Sign {
	subjects := map[string]bool{}
	for _, s := range d.all(other) {
		subjects[s.Subject] = true
	}
	return slices.DeleteFunc(d.all(kind), func(s obs.Sign) bool { return subjects[s.Subject] != wanted })
}

func axis(state State, detail string, signs ...obs.Sign) Axis {
	a := Axis{State: state, Detail: detail, Evidence: []rule.Evidence{}}
	for _, s := range signs[:min(len(signs), words.MostEvidence)] {
		a.Evidence = append(
			a.Evidence,
			rule.Evidence{
				Location: words.Place(s.Position),
				Excerpt:  words.Excerpt(strings.TrimSpace(s.Subject + " " + s.Detail)),
			},
		)
	}
	return a
}

func (d design) servesHTTP() bool { return d.has(obs.SignStreamableHTTP, obs.SignSSE) }

func (d design) transport() Axis {
	switch current, old := d.all(obs.SignStreamableHTTP), d.all(obs.SignSSE); {
	case len(old) > 0 && len(current) > 0:
		return axis(Partial, "It serves Streamable HTTP, and still HTTP+SSE beside it.", append(old, current...)...)
	case len(old) > 0:
		return axis(Fail, "It serves HTTP+SSE and not Streamable HTTP.", old...)
	case len(current) > 0:
		return axis(Pass, "It serves Streamable HTTP and no HTTP+SSE.", current...)
	case d.has(obs.SignStdio):
		return axis(NotApplicable, "It serves stdio only.", d.all(obs.SignStdio)...)
	}
	return axis(Pending, "No transport was recognised.")
}

func (d design) statelessCore() Axis {
	switch sessions, stateless := d.all(obs.SignSessions, obs.SignSSE), d.all(obs.SignStateless); {
	case !d.servesHTTP() && d.has(obs.SignStdio):
		return axis(NotApplicable, "Over stdio a process has one client.", d.all(obs.SignStdio)...)
	case len(sessions) > 0 && len(stateless) > 0:
		return axis(Partial, "It can serve without sessions, but also keeps them.", append(sessions, stateless...)...)
	case len(sessions) > 0:
		return axis(Fail, "It keeps a session for each client.", sessions...)
	case len(stateless) > 0:
		return axis(Pass, "It serves each request without a session.", stateless...)
	}
	return axis(Pending, "The source does not show whether it keeps sessions.")
}

func (d design) lifecycle() Axis {
	switch hollow := d.paired(obs.SignDeclares, obs.SignImplements, false); {
	case len(hollow) > 0:
		return axis(Fail, "It declares a capability that it has no handler for.", hollow...)
	case d.has(obs.SignDiscovery):
		return axis(Pass, "It answers server/discover, and implements what it declares.", d.all(obs.SignDiscovery)...)
	case d.has(obs.SignInitialize):
		return axis(
			Partial,
			"It implements what it declares, but opens only with the older initialize.",
			d.all(obs.SignInitialize)...)
	}
	return axis(Pending, "No handshake was recognised.")
}

func (d design) authorization() Axis {
	_, reach := d.outcomes.of("code.*")
	switch private := d.all(obs.SignWrites, obs.SignCredential); {
	case !d.servesHTTP() && d.has(obs.SignStdio):
		return axis(NotApplicable, "Over stdio, credentials come from the environment.", d.all(obs.SignStdio)...)
	case !d.servesHTTP():
		return axis(Pending, "No transport was recognised.")
	case d.has(obs.SignOAuth):
		return axis(Pass, "It is an OAuth resource server.", d.all(obs.SignOAuth)...)
	case d.has(obs.SignStaticToken):
		return axis(Partial, "It takes a token, but not by OAuth.", d.all(obs.SignStaticToken)...)
	case len(private) > 0:
		return axis(Fail, "It asks for no authorization, yet changes data or acts with a credential of its own.", private...)
	case len(reach) > 0:
		return cite(axis(Fail, "It asks for no authorization, yet reaches the host's files or programs."), reach)
	case d.has(obs.SignTool) && len(d.paired(obs.SignTool, obs.SignReadOnly, false)) == 0:
		return axis(
			Pass,
			"It asks for no authorization, and its tools only read, with no credential.",
			d.all(obs.SignReadOnly)...)
	}
	return axis(
		Pending,
		"It asks for no authorization, and the source does not show that its data is public and read-only.",
	)
}

func (d design) toolDesign() Axis {
	if !d.has(obs.SignTool) {
		return axis(Pending, "No tool's definition was recognised.")
	}
	if untrue := d.paired(obs.SignWrites, obs.SignReadOnly, true); len(untrue) > 0 {
		return axis(Fail, "A tool that is marked read-only makes changes.", untrue...)
	}
	loose, bare := d.all(obs.SignLooseSchema), d.paired(obs.SignTool, obs.SignAnnotated, false)
	var lacks []string
	for _, quality := range []struct {
		name   string
		absent bool
	}{
		{"complete schemas", len(loose) > 0}, {"annotations", len(bare) > 0},
		{"structured errors", !d.has(obs.SignErrors)}, {"a bound on output", !d.has(obs.SignBounds)},
	} {
		if quality.absent {
			lacks = append(lacks, quality.name)
		}
	}
	detail, shown := "Its tools lack "+strings.Join(lacks, ", ")+".", slices.Concat(loose, bare)
	if len(shown) == 0 {
		shown = d.all(obs.SignTool)
	}
	switch len(lacks) {
	case 0:
		return axis(
			Pass,
			"Its tools have typed schemas, annotations, structured errors and a bound on output.",
			d.all(obs.SignErrors, obs.SignBounds)...)
	case 4:
		return axis(Fail, detail, shown...)
	}
	return axis(Partial, detail, shown...)
}

func (d design) hygiene() Axis {
	traced, exploitable := d.outcomes.of(exploitableRules)
	_, secrets := d.outcomes.of("code.committed-secret")
	switch _, doubts := d.outcomes.of(hygieneRules); {
	case len(exploitable) > 0:
		a := cite(axis(Fail, exploitable[0].Message), exploitable)
		a.Exploitable = true
		return a
	case len(secrets) > 0:
		return cite(axis(Fail, secrets[0].Message), secrets)
	case traced != Pass:
		return axis(Pending, "No tool handler was found to follow.")
	case len(doubts) > 0:
		return cite(axis(Partial, doubts[0].Message), doubts)
	}
	return axis(
		Pass,
		"No argument reaches a shell, eval, query or path unchecked, and no secret is committed.",
		d.all(obs.SignTool)...)
}

func cite(a Axis, flaws []Flaw) Axis {
	for _, f := range flaws[:min(len(flaws), words.MostEvidence)] {
		a.Evidence = append(a.Evidence, f.Evidence[0])
	}
	return a
}
