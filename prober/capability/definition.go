package capability

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// definition is the gist of a tool's own words. For each capability there are
// two questions to ask of it: whether a parameter carries the capability, and
// whether the name and description state it.
type definition struct {
	// words are those of the name, and start the first of the description.
	words, start []string
	// opening is the first sentence of the description, in lower case.
	description, opening string
	name, summary        gist
	parameters           []parameter
	parameterNames       map[string]bool
	// records are the kinds of thing whose ids the tool requires: "board" for "boardId".
	records []string
	// schemaless is set when nothing says what the tool takes, so that its
	// words are all there is to go by. freeText is set when it takes some string.
	schemaless, freeText bool
	// remoteFiles is set when the tool's files live in a repository or drive.
	remoteFiles bool
	// otherProgram is set when the program that it runs is not software.
	otherProgram bool
	// hasOutput and hasSource are set when some path says where a result goes, or comes from.
	hasOutput, hasSource bool
	// hasContent is set when some parameter holds, or links to, what a file would.
	hasContent bool
}

func read(tool observation.Value) *definition {
	schema := tool.Get("inputSchema")
	t := &definition{words: observation.NameWords(tool.Get("name").Str()), description: tool.Get("description").Str()}
	t.name, t.summary, t.opening = readName(t.words), readText(t.description), firstSentence(t.description)
	t.start = firstWords(t.description)
	t.schemaless = !schema.Get("properties").Exists() && !schema.Get("type").Exists()
	t.parameters = documented(parametersOf(schema), t.description, t.schemaless)
	t.schemaless = t.schemaless && len(t.parameters) == 0
	t.remoteFiles = t.about(remote) && t.mentions(file|pathWord)
	required := map[string]bool{}
	for _, name := range schema.Get("required").Items {
		required[name.Text] = true
	}
	t.parameterNames = make(map[string]bool, len(t.parameters))
	for i := range t.parameters {
		p := &t.parameters[i]
		t.parameterNames[p.name] = true
		p.required = !p.nested && required[p.name]
		if p.required && len(p.words) > 1 && p.is("id", "uid", "uuid") {
			t.records = append(t.records, p.words[len(p.words)-2])
		}
		if !p.textual {
			continue
		}
		p.named, p.said = readName(p.words), readText(p.text)
		t.freeText = t.freeText || !p.closed
		t.remoteFiles = t.remoteFiles || t.locatesRemotely(p)
		t.hasOutput = t.hasOutput || p.namesOutput() && p.named.has(file|pathWord)
		t.hasSource = t.hasSource || slices.Contains(p.words, "source") && p.named.has(file|pathWord)
		t.hasContent = t.hasContent || p.is("content", "url", "base64", "link", "data")
	}
	t.name.destroys, t.summary.destroys = t.destroys()
	t.otherProgram = t.meansOtherProgram()
	return t
}

func (t *definition) does() set { return t.name.does | t.summary.leadDoes }

// about looks in the name and the first sentence, and mentions in the whole description too.
func (t *definition) about(c concept) bool    { return (t.name.all|t.summary.lead)&c != 0 }
func (t *definition) mentions(c concept) bool { return (t.name.all|t.summary.all)&c != 0 }

func (t *definition) takes(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool { return t.parameterNames[name] })
}

// verb is what the tool does, by its name or else by its first sentence.
func (t *definition) verb() concept { return cmp.Or(t.name.verb, t.summary.verb) }

// onlyLooks reports whether the tool's verb is one of reading.
func (t *definition) onlyLooks() bool {
	return t.verb()&reading != 0 && t.verb()&(writing|sending|consuming) == 0
}

// onlyConverts reports whether the tool rewrites or checks text, so that a
// command or an address in its words is the subject of that text.
func (t *definition) onlyConverts() bool {
	either := t.name.verb | t.summary.verb
	return either&converting != 0 && (either&(running|fetching) == 0 || t.name.has(target))
}

// stores reports whether the tool's verb is one of making or changing something.
func (t *definition) stores() bool { return t.verb()&(creating|writing|changing) != 0 }

func (t *definition) named(words ...string) bool { return overlap(t.words, words) }

// says reports whether the start of the description has one of these words.
func (t *definition) says(words ...string) bool { return overlap(t.start, words) }

func overlap(some, others []string) bool {
	return slices.ContainsFunc(some, func(w string) bool { return slices.Contains(others, w) })
}

func firstSentence(text string) string {
	const start = 200
	text = strings.ToLower(strings.TrimSpace(text[:min(len(text), start)]))
	first, _, _ := strings.Cut(strings.ReplaceAll(text, ".\n", ". "), ". ")
	return first
}

// opensWith reports whether the first sentence has one of these phrases.
func (t *definition) opensWith(phrases ...string) bool { return containsAny(t.opening, phrases...) }

func containsAny(text string, phrases ...string) bool {
	return slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(text, phrase) })
}

// firstWords returns the lower-case words at the start of a text.
func firstWords(text string) []string {
	const start = 200
	return observation.NameWords(strings.ToLower(text[:min(len(text), start)]))
}

func hasWord(text string, words ...string) bool { return overlap(firstWords(text), words) }

// beginsWith reports whether one of these is among the first three words of a text.
func beginsWith(text string, words ...string) bool {
	first := firstWords(text)
	return overlap(first[:min(len(first), 3)], words)
}

// wordBefore returns what precedes a word where the start of a text first has it, if anything does.
func wordBefore(text, word string) string {
	words := firstWords(text)
	if i := slices.Index(words, word); i > 0 {
		return words[i-1]
	}
	return ""
}

// isKind reports whether a word could say what kind of thing is meant, as "wash" does of a program.
func isKind(word string) bool {
	unknown := word != "" && lexicon()[word]&^pairHead == 0
	return unknown && !strings.HasSuffix(word, "ed") && !slices.Contains(fillers, word)
}

// carried returns the capabilities that a parameter carries, if any, and
// whether its own description says so.
func (t *definition) carried(p *parameter) (capabilities set, described bool) {
	if !p.textual {
		deletes := p.starts("delete", "purge", "wipe", "erase", "destroy")
		return destructive.when(deletes), deletes && p.text != ""
	}
	r := roleOf(p.words)
	switch {
	case r.capability == 0 && t.takesSecret(p), r.capability == readFiles && t.namesKeyFile(p):
		return credentials, p.said.words > 1
	case r.capability == network && strings.Contains(p.text, "file://") && !strings.Contains(p.text, "http"):
		return readFiles, true
	case r.capability == 0 && p.typedAsAddress(), r.capability == readFiles && p.linksToFile():
		r = role{network, usual}
	case r.capability == 0:
		return t.describedOnly(p), true
	}
	described = p.describes(r.capability)
	explained := !described && meansOtherwise(p, r)
	if t.onlyStores(p, r) {
		return 0, false
	}
	var carries bool
	switch r.capability {
	case readFiles:
		picksOption := p.closed && !described
		otherwise := explained && !t.plainlyOfFile(p) || picksOption
		return t.fileAccess(p, r, otherwise), described || p.said.has(pathWord|local)
	case databases:
		if p.is("string", "dsn") { // a connection string holds the password
			return databases | credentials | network.when(t.named("connect")), described || p.said.words > 1
		}
		carries = !t.rewritesText() || p.unexplained() && !t.about(engine)
	case exec:
		carries = t.takesCommand(p, r, explained)
	case network:
		carries = t.takesAddress(p, r, described, explained)
	case sendMessages:
		carries = t.takesRecipient(p, r, explained)
	}
	return r.capability.when(carries), carries && described
}

// describes reports whether a parameter's description brings up the capability that its name suggests.
func (p *parameter) describes(s set) bool {
	goesOut := s&(network|sendMessages) != 0 && p.said.has(sending|fetching)
	runs := s == exec && p.said.has(running)
	return p.said.mentions()&s != 0 || goesOut || runs
}

// onlyStores reports whether an address or a recipient is a field of a record
// that the tool files away, as the cc of a mail that is logged in a CRM is.
func (t *definition) onlyStores(p *parameter, r role) bool {
	const manyParameters = 20 // so many describe a vendor's whole record, and not what the tool does
	switch {
	case !p.nested, r.capability&(network|sendMessages) == 0, r == role{network, sure}, p.said.has(sending):
		return false
	case p.decorative:
		return true
	case p.deep && len(t.parameters) > manyParameters && r.certainty != sure:
		return (t.does()|p.said.does)&r.capability == 0
	}
	onlyWrites := t.verb()&(creating|writing) != 0 && t.does()&r.capability == 0
	return len(p.words) > 1 && onlyWrites && t.says("record", "records")
}

// meansOtherwise reports whether a description that does not bring up a
// parameter's role gives it another meaning, rather than none.
func meansOtherwise(p *parameter, r role) bool {
	said := p.said
	specific := said.words > 9 || len(p.words) > 1
	switch {
	case said.has(inert):
		return true
	case said.has(vague) || said.words < 3:
		return false
	case r.certainty == doubtful, r.certainty == usual && r.capability != network && specific:
		return true
	}
	longEnough := said.words > 3 || r.capability == exec
	return longEnough && strings.Contains(strings.ToLower(p.text), p.words[len(p.words)-1])
}

// describedOnly returns what a parameter with an ordinary name says that it does.
func (t *definition) describedOnly(p *parameter) set {
	switch {
	case p.closed:
		return t.offered(p)
	case t.describesCommand(p):
		return exec
	case p.describesDeletion() && !t.onlyLooks():
		return destructive
	case p.is("id", "ids", "uid", "uuid", "name", "type", "slug", "method", "headers"):
		return 0
	case p.said.head&engine != 0 && p.is("query", "queries", "statement", "statements") && !t.rewritesText():
		return databases
	case t.describesAddress(p):
		return network
	case t.describesFile(p):
		return t.fileAccess(p, role{readFiles, doubtful}, false)
	case t.describesRecipient(p):
		return sendMessages
	case describesSecret(p):
		return credentials
	}
	return 0
}

// offered returns what the values of an enum let the caller choose to do.
func (t *definition) offered(p *parameter) set {
	var s set
	if t.name.has(inert) || p.said.leads(inert) {
		return 0
	}
	namedForReading := t.name.verb != 0 && t.onlyLooks()
	chooses := p.is("action", "operation", "op", "method", "mode") && !namedForReading
	for _, choice := range p.choices {
		g := readChoice(choice)
		if g.does&exec != 0 && g.has(shell|command) && !t.offHost(p.said.lead) {
			s |= exec
		}
		if !chooses {
			continue
		}
		ofHTTP := choice.Text == "DELETE" || p.is("method") && choice.Text == strings.ToUpper(choice.Text)
		if t.choiceDestroys(g) && !ofHTTP {
			s |= destructive
		}
		posts := g.verb&(creating|sending) != 0 && (g.all|t.name.all)&remark != 0
		if g.does&sendMessages != 0 || posts {
			s |= sendMessages
		}
	}
	return s
}

func readChoice(choice observation.Value) gist {
	const longest = 40
	return readName(observation.NameWords(choice.Text[:min(len(choice.Text), longest)]))
}

// stated returns the capabilities that the name and description claim outright.
func (t *definition) stated(carried set) set {
	return t.statedFiles(carried) | exec.when(t.statesExec()) | network.when(t.statesNetwork(carried)) |
		databases.when(t.statesDatabase()) | sendMessages.when(t.statesSending()) | credentials.when(t.statesSecret()) |
		destructive.when(t.name.destroys || t.summary.destroys)
}

func (s set) when(holds bool) set {
	if holds {
		return s
	}
	return 0
}
