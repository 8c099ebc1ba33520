package capability

import (
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// offHost reports whether what the tool runs is run somewhere that gives the
// caller no machine: in a page, a database or some service's own language.
// What a parameter says of it is in also.
func (t *definition) offHost(also concept) bool {
	context := t.name.all | t.summary.lead | also
	if t.does()&exec == 0 && (t.name.all|also)&browser == 0 {
		context &^= browser // a page of results is no place to run anything
	}
	enclosed := context&(browser|database) != 0
	hostShell := also&shell != 0 && also&elsewhere == 0
	hostCommand := also&local != 0 && (also&command != 0 || !enclosed)
	plainCommand := also&command != 0 && also&(database|elsewhere) == 0
	namedForCode := context&language != 0 || context&code != 0 && t.says("editor")
	switch {
	case t.otherProgram:
		return true
	case context&builds != 0, t.setsUpHostedJob() && also&shell == 0: // such a service has machines of its own
		saidLocal := also&local != 0 && also&elsewhere == 0
		return !t.summary.runsOnHost && !saidLocal && !t.says("local", "locally")
	case hostShell, hostCommand, t.summary.runsOnHost, context&container != 0 && !enclosed:
		return false
	case context&shell != 0:
		return context&elsewhere != 0 && !t.name.has(shell)
	case also&language != 0 && also&running != 0: // the parameter is code to evaluate, even in a database's tool
		return context&(browser|elsewhere) != 0
	case namedForCode && t.name.has(running):
		return enclosed // a game or an editor gives its scripts the whole machine
	case plainCommand && t.does()&(exec|databases) == 0:
		// Pages run scripts, not commands, and this tool claims to run nothing elsewhere.
		foreignCommand := t.about(command) && t.about(elsewhere) && !t.about(running)
		return t.about(engine) || foreignCommand
	}
	return enclosed || context&elsewhere != 0
}

// setsUpHostedJob reports whether the tool is named for a job that a service runs for one of its accounts.
func (t *definition) setsUpHostedJob() bool {
	hosted := t.named("hosting") || overlap(t.records, []string{"website", "site", "account", "organization", "team"})
	setsUpJob := t.named("cron", "job", "build", "pipeline", "service") && !t.onlyLooks()
	return hosted && setsUpJob && !t.about(running|shell)
}

// meansOtherProgram reports whether the tool's program is a washing machine's or a
// gym's: it is said to be of some kind, and nothing in the definition is a computer's.
func (t *definition) meansOtherProgram() bool {
	const computing = shell | code | arguments | container | pathWord | file | output
	all := t.concepts()
	switch {
	case all&program == 0, all&computing != 0, t.says("command", "commands", "host", "compile"),
		t.named("exec", "spawn", "compile"):
		return false
	}
	texts := []string{strings.Join(t.words, " "), t.description}
	for i := range t.parameters {
		p := &t.parameters[i]
		if roleOf(p.words) == (role{exec, sure}) || hasWord(p.text, "command", "commands", "host") {
			return false
		}
		texts = append(texts, p.text)
	}
	return slices.ContainsFunc(texts, func(text string) bool {
		_, device, _ := strings.Cut(text, "program on the ")
		device, _, _ = strings.Cut(strings.ReplaceAll(device, ".", " "), " ")
		return isKind(wordBefore(text, "program")) || isKind(device)
	})
}

// takesCommand decides about a parameter that is named like something to run.
func (t *definition) takesCommand(p *parameter, r role, explained bool) bool {
	unexplained := r.certainty == sure && p.unexplained()
	ofCode := r.certainty != sure && t.name.has(code) || p.deep && p.said.leads(code)
	writesCode := ofCode && t.name.verb&(creating|writing) != 0
	switch {
	case unexplained && !t.about(running|starting|querying|builds) && !t.named(p.words...):
		return true // nothing else that the tool does accounts for it
	case t.offHost(p.named.all | p.said.lead), t.vetsCommands() && !p.said.has(running):
		return false
	case t.does()&exec != 0:
		return true
	case explained, p.closed && p.said.does&exec == 0:
		return false
	case p.said.has(shell | local):
		return true
	case writesCode && !p.said.has(running):
		return false // the script is the record that is being stored
	case r.certainty != sure && (t.about(browser) || t.browses()):
		return p.said.words == 0 && !t.browses()
	}
	// Records that a tool stores come as a list of no stated kind; arguments come as strings.
	return !p.bare || t.verb()&(creating|writing) == 0
}

// vetsCommands reports whether the tool keeps a list of what other tools may run.
func (t *definition) vetsCommands() bool {
	return t.name.has(command) && !t.about(running|starting) &&
		t.named("block", "unblock", "allow", "disallow", "deny", "allowed", "blocked", "whitelist", "blacklist",
			"allowlist")
}

// offersShell reports whether a list of commands holds one that runs any other,
// or is too long to be called a limit.
func (p *parameter) offersShell() bool {
	if p.is("shell", "interpreter") {
		return false // it picks the language of some other parameter
	}
	return len(p.choices) == mostChoices || slices.ContainsFunc(p.choices, func(choice observation.Value) bool {
		program := strings.TrimRight(strings.TrimSuffix(path.Base(strings.ToLower(choice.Text)), ".exe"), "0123456789.")
		return lexicon()[program]&(shell|language) != 0 || slices.Contains(launchers, program)
	})
}

// launchers are the programs, besides shells and languages, whose job is to run others.
var launchers = strings.Fields("dash ksh fish csh cmd node deno bun npx uvx sudo su doas xargs eval exec ssh busybox")

// browses reports whether the tool drives a page, as its taking a selector shows.
func (t *definition) browses() bool {
	return slices.ContainsFunc(t.parameters, func(p parameter) bool { return p.is("selector") })
}

// describesCommand reports whether a parameter's description is of something that gets run.
func (t *definition) describesCommand(p *parameter) bool {
	const startedLocally = command | starting | local
	g := p.said
	var runs bool
	switch {
	case t.named("generate") && !g.leads(running):
		return false // it becomes part of the text that is made
	case g.leadDoes&exec != 0, g.lead&startedLocally == startedLocally,
		g.head&(code|command) != 0 && g.leads(running),
		g.head&shell != 0 && g.leads(command|code),
		g.head&language != 0 && g.lead&(querying|database) == querying,
		g.launches && g.leads(local|arguments),
		p.name == "code" && g.words == 0 && t.name.verb&running != 0:
		runs = !g.leads(inert)
	}
	runs = runs || g.launches && t.summary.runsOnHost
	if !runs || t.offHost(g.lead) {
		return false
	}
	return g.has(shell|local) || !t.browses()
}

func (t *definition) statesExec() bool {
	storesCode := t.name.verb&t.summary.verb&(creating|writing) != 0 && !t.about(shell)
	runsStored := overlap(t.records, []string{"script", "function", "test"}) && !t.about(shell|local)
	switch {
	case !t.saysItRuns(), runsStored, t.offHost(0), t.vetsCommands(),
		t.onlyConverts() && t.summary.verb&running == 0, !t.schemaless && !t.takesProgram():
		return false
	case t.name.does&exec != 0:
		return true
	case t.name.destroys, storesCode:
		return false
	}
	usesShell := t.summary.has(shell) && !t.name.has(manual)
	return !t.name.has(reading) || usesShell || t.summary.runsOnHost
}

// saysItRuns reports whether the name or description has a command, code or a container run, wherever that is.
func (t *definition) saysItRuns() bool {
	inContainer := t.name.has(running) && t.name.has(container) && !t.name.has(reading)
	// Later sentences count when they leave no doubt about what is meant.
	beyondDoubt := t.summary.has(shell) && !t.name.has(reading) || t.summary.runsOnHost
	namedForIt := t.name.has(shell|running) && t.name.words == 1 || t.named("repl")
	takesText := t.freeText || t.schemaless
	byDescription := t.does()&exec != 0 || beyondDoubt && t.summary.does&exec != 0
	byName := namedForIt && takesText && t.summary.has(shell|command|code)
	return byDescription || byName || inContainer
}

// takesProgram reports whether any parameter could hold something to run. A
// tool that is given only files and identifiers runs a program of its own choosing.
func (t *definition) takesProgram() bool {
	for i := range t.parameters {
		p := &t.parameters[i]
		isDataFile := roleOf(p.words).capability == readFiles && !t.about(code) && !p.named.has(command|shell)
		if p.textual && !isDataFile && !p.is("id", "pid", "type") {
			return true
		}
	}
	return false
}
