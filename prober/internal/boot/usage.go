package boot

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// parameter is an option or a positional argument that a server says it requires.
type parameter struct {
	// flag is "" for a positional argument. name is what its value is called, if that is known.
	flag, name string
}

// command stands for a subcommand.
var command = parameter{name: "command"}

func (p parameter) isCommand() bool {
	return p.flag == "" && anyOf(wordsOf(p.name), "command", "cmd", "subcommand") && len(choicesIn(p.name)) == 0
}

// requirement holds parameters that are all required, or else alternatives.
type requirement struct {
	parameters []parameter
	anyOne     bool
}

type usagePatternSet struct {
	list, oneOf, option, argument, bare, tooFew, noCommand, usage, optional, word, marked, quotedName *regexp.Regexp
	named, short, section, entry, example, shown                                                      *regexp.Regexp
}

var usagePatterns = sync.OnceValue(func() usagePatternSet {
	return usagePatternSet{
		list:      regexp.MustCompile(`the following arguments are required: (.+)`),                 // argparse
		oneOf:     regexp.MustCompile(`one of the arguments (.+) is required`),                      // argparse
		option:    regexp.MustCompile(`(?:Missing|required) option ((?:['"]-[^'"]+['"](?: / )?)+)`), // click, commander
		argument:  regexp.MustCompile(`(?:Missing|missing required) argument ['"]([^'"]+)['"]`),     // click, commander
		bare:      regexp.MustCompile(`^Missing required arguments?: ([\w, -]+)$`),                  // yargs
		tooFew:    regexp.MustCompile(`^Not enough non-option arguments`),                           // yargs
		noCommand: regexp.MustCompile(`(?i)missing command|(?:specify|provide|need) (?:a|at least one) command`),
		usage: regexp.MustCompile(
			`(?i)^(?:\W*|.*[.:!] )(?:usage|uso|utilisation|verwendung|использование|用法|使用方法|使い方) ?[:：]`,
		),
		optional:   regexp.MustCompile(`\[[^\[\]]*\]`),
		word:       regexp.MustCompile(`<[^<>]+>|\{[^{}]+\}|[^\s=<]+`),
		marked:     regexp.MustCompile(`^\*?\s*(?:-\w,? +)?(--[\w-]+).*[(\[](?i:required)[)\]]`),
		quotedName: regexp.MustCompile(`-[\w-]+`),
		named: regexp.MustCompile( // cobra, oclif
			`(?i)required flag\(s\) (.+) not set|missing required (?:flag|option)s?:? ([\w, '"-]+)$`,
		),
		short: regexp.MustCompile(
			`(?i:^|flag |option |argument |: )['"]?(-[a-zA-Z][\w-]*)['"]? (?:\w+ )?(?:is required|must be)`,
		),
		section: regexp.MustCompile(`(?i)^(?:required|mandatory)(?: \w+)?:$`),
		entry:   regexp.MustCompile(`^(?:-\w,? +)?(--?\w[\w-]*)`),
		example: regexp.MustCompile(`(?i)\b(?:examples?:|e\.g\.)[^\n-]*\n?([^\n]*--[^\n]*)`),
		shown:   regexp.MustCompile(`(--[a-z][\w-]+)[ =][^\s-]`),
	}
})

// refusedFor reads what argparse, click, typer, commander or yargs says is missing.
func refusedFor(lines []string) (r requirement) {
	u, positionals := usagePatterns(), positionalsIn(usageIn(lines))
	for _, line := range lines {
		if match := u.list.FindStringSubmatch(line); match != nil {
			for name := range strings.SplitSeq(match[1], ", ") {
				r.parameters = append(r.parameters, parameterNamed(name))
			}
		} else if match := u.oneOf.FindStringSubmatch(line); match != nil {
			r.anyOne = true
			for name := range strings.FieldsSeq(match[1]) {
				r.parameters = append(r.parameters, parameterNamed(name))
			}
		} else if match := u.option.FindStringSubmatch(line); match != nil {
			r.parameters = append(r.parameters, parameterNamed(match[1][1:]))
		} else if match := u.argument.FindStringSubmatch(line); match != nil {
			r.parameters = append(r.parameters, parameter{name: match[1]})
		} else if match := u.bare.FindStringSubmatch(line); match != nil {
			for _, name := range strings.Fields(strings.ReplaceAll(match[1], ",", " ")) {
				r.parameters = append(r.parameters, bareParameter(name, positionals))
			}
		} else if u.tooFew.MatchString(line) && len(positionals) > 0 {
			r.parameters = append(r.parameters, positionals...)
		} else if u.tooFew.MatchString(line) || u.noCommand.MatchString(line) {
			r.parameters = append(r.parameters, command)
		}
	}
	return r
}

// parameterNamed reads "root", "-d/--db" or "-d, --db <path>".
func parameterNamed(text string) parameter {
	if !strings.HasPrefix(text, "-") {
		return parameter{name: text}
	}
	flags, name, _ := strings.Cut(text, "<")
	spellings := append(usagePatterns().quotedName.FindAllString(flags, 4), "-")
	return parameter{flag: slices.MaxFunc(spellings, func(a, b string) int { return len(a) - len(b) }), name: name}
}

// bareParameter reads a name that may be an option's, without its dashes.
func bareParameter(name string, positionals []parameter) parameter {
	switch {
	case strings.HasPrefix(name, "-"):
		return parameter{flag: name}
	case slices.Contains(positionals, parameter{name: name}):
		return parameter{name: name}
	case len(name) == 1:
		return parameter{flag: "-" + name}
	}
	return parameter{flag: "--" + name}
}

// usageIn returns the words of the first synopsis, less whatever is optional.
func usageIn(lines []string) []string {
	u := usagePatterns()
	at := slices.IndexFunc(lines, u.usage.MatchString)
	var synopsis string
	switch {
	case len(lines) == 0:
		return nil
	case at < 0 && slices.Contains(lines, "Options:"):
		synopsis = lines[0] // yargs gives it no heading
	case at < 0:
		return nil
	default:
		synopsis = u.usage.ReplaceAllString(lines[at], "")
		for _, line := range lines[at+1:] {
			// A long synopsis is folded, while the help on an option has a gap before its text.
			if synopsis != "" && (!strings.ContainsAny(line[:1], "[{(<-") || strings.Contains(line, "  ")) {
				break
			}
			synopsis += " " + line
		}
	}
	for range 4 { // brackets may be nested
		synopsis = u.optional.ReplaceAllString(synopsis, " ")
	}
	return u.word.FindAllString(synopsis, 40)
}

// isBlank holds for a word of a synopsis that the reader is to replace.
func isBlank(word string) bool {
	inCapitals := word == strings.ToUpper(word) && word != strings.ToLower(word)
	return strings.ContainsAny(word[:1], "<{") || inCapitals && word[0] != '-'
}

// parametersIn returns those of a synopsis. A launcher's own flag, such as npx's -y, is not among them.
func parametersIn(synopsis []string) (found []parameter) {
	for i := 1; i < len(synopsis); i++ {
		word := strings.Trim(synopsis[i], "()")
		takesValue := i+1 < len(synopsis) && isBlank(synopsis[i+1])
		switch {
		case word == "|":
			return found // what follows is another way to start it
		case strings.HasPrefix(word, "-") && takesValue:
			i++
			found = append(found, parameter{flag: word, name: strings.Trim(synopsis[i], "<>()")})
		case strings.HasPrefix(word, "--") && word != "--yes" && word != "--":
			found = append(found, parameter{flag: word})
		case word != "" && isBlank(word):
			found = append(found, parameter{name: strings.Trim(word, "<>.")})
		}
	}
	return found
}

func positionalsIn(synopsis []string) []parameter {
	return slices.DeleteFunc(parametersIn(synopsis), func(p parameter) bool { return p.flag != "" })
}

// requiredByUsage reads a usage message that comes with no word on what is missing.
func requiredByUsage(lines []string) (r requirement) {
	u, inSection := usagePatterns(), false
	for _, line := range lines {
		if match := u.marked.FindStringSubmatch(line); match != nil {
			r.parameters = append(r.parameters, parameter{flag: match[1]})
		} else if match := u.entry.FindStringSubmatch(line); match != nil && inSection {
			r.parameters = append(r.parameters, parameter{flag: match[1]})
		} else if strings.HasSuffix(line, ":") {
			inSection = u.section.MatchString(line)
		}
	}
	r.parameters = distinctBy(append(r.parameters, parametersIn(usageIn(lines))...), func(p parameter) string {
		return cmp.Or(p.flag, p.name)
	})
	return r
}

// requiredByName reads a demand for options that are named with no dashes, or with one.
func requiredByName(lines []string) (r requirement) {
	u := usagePatterns()
	for _, line := range lines {
		if match := u.named.FindStringSubmatch(line); match != nil {
			for name := range strings.SplitSeq(match[1]+match[2], ",") {
				name = strings.Trim(name, ` '"`)
				if name != "" && !strings.Contains(name, " ") {
					r.parameters = append(r.parameters, bareParameter(name, nil))
				}
			}
		} else if match := u.short.FindStringSubmatch(line); match != nil {
			r.parameters = append(r.parameters, parameter{flag: match[1]})
		}
	}
	return r
}

// shownInExample returns the options to which the output's first example gives a value.
func shownInExample(said string) (r requirement) {
	u := usagePatterns()
	if example := u.example.FindString(said); example != "" {
		for _, match := range u.shown.FindAllStringSubmatch(example, mostVariables) {
			r.parameters = append(r.parameters, parameter{flag: match[1]})
		}
	}
	return r
}

// documentedOptions returns the README's options for the settings that the server asks for.
func (t *plan) documentedOptions() (r requirement) {
	for _, words := range settingsDemanded(t.said) {
		if flag := "--" + strings.Join(words, "-"); strings.Contains(t.readme, flag) {
			r.parameters = append(r.parameters, parameter{flag: flag})
		}
	}
	return r
}

// withRequiredArgs supplies what is required, and reports whether there was anything.
func (t *plan) withRequiredArgs(r requirement) bool {
	var choices [][]string
	for _, p := range r.parameters[:min(len(r.parameters), mostVariables)] {
		switch {
		case p.flag != "" && t.has(p.flag):
		case p.isCommand() && len(t.subcommands()) == 0:
			t.withHelp()
		case p.flag == "":
			choices = append(choices, []string{t.valueFor(p)})
		case t.isSwitch(p):
			choices = append(choices, []string{p.flag})
		default:
			choices = append(choices, []string{p.flag, t.valueFor(p)})
		}
	}
	if len(choices) == 0 || len(t.from.ExtraArgs) > mostArgs {
		return false
	}
	if !r.anyOne {
		choices = [][]string{slices.Concat(choices...)}
	}
	for _, args := range choices[:min(len(choices), 3)] {
		recipe := t.from
		recipe.ExtraArgs = slices.Concat(recipe.ExtraArgs, args)
		t.addAsked(recipe)
		if verb := t.verbInSynopsis(); verb != "" && !slices.Contains(args, verb) {
			recipe.ExtraArgs = slices.Concat([]string{verb}, recipe.ExtraArgs)
			t.addAsked(recipe)
		}
	}
	return true
}

// has reports whether an argument is on the command line already, alone or joined to a value.
func (t *plan) has(arg string) bool {
	return slices.ContainsFunc(slices.Concat(t.from.ExtraArgs, t.Args), func(given string) bool {
		return given == arg || strings.HasPrefix(given, arg+"=")
	})
}

// verbInSynopsis returns a subcommand that the synopsis spells out and the command line lacks, or "".
func (t *plan) verbInSynopsis() string {
	for i, word := range usageIn(t.lines) {
		if isBlank(word) || strings.HasPrefix(word, "--") {
			break
		}
		if i > 0 && slices.Contains(servingWords, word) && !t.has(word) {
			return word
		}
	}
	return ""
}

// joinedFirst puts before a candidate its twin with --flag=value, where the output writes a flag
// in that way. A hand-written parser often reads only the form that it shows.
func (t *plan) joinedFirst(candidates []candidate) (all []candidate) {
	for _, c := range candidates {
		twin := c
		twin.recipe.ExtraArgs = nil
		for args := c.recipe.ExtraArgs; len(args) > 0; args = args[1:] {
			arg := args[0]
			hasValue := strings.HasPrefix(arg, "--") && len(args) > 1 && !strings.HasPrefix(args[1], "-")
			if hasValue && !t.has(arg) && strings.Contains(t.said, arg+"=") {
				arg, args = arg+"="+args[1], args[1:]
			}
			twin.recipe.ExtraArgs = append(twin.recipe.ExtraArgs, arg)
		}
		if len(twin.recipe.ExtraArgs) < len(c.recipe.ExtraArgs) {
			all = append(all, twin)
		}
		all = append(all, c)
	}
	return all
}

// helpOn returns what follows a flag wherever the output names it, each up to the next flag.
func (t *plan) helpOn(flag string) (texts []string) {
	if flag == "" {
		return nil
	}
	for _, rest := range strings.Split(t.said+"\n", flag)[1:] {
		if rest != "" && strings.ContainsAny(rest[:1], " =)]'\"\n") {
			text, _, _ := strings.Cut(rest, "--")
			texts = append(texts, text)
		}
	}
	return texts
}

// isSwitch holds for a flag that the synopsis shows with no value, or that the help calls boolean.
func (t *plan) isSwitch(p parameter) bool {
	synopsis := usageIn(t.lines)
	at := slices.IndexFunc(synopsis, func(word string) bool { return strings.Trim(word, "()") == p.flag })
	if at >= 0 {
		return at+1 == len(synopsis) || strings.HasSuffix(synopsis[at], ")") || strings.ContainsAny(synopsis[at+1][:1], "-|(")
	}
	return slices.ContainsFunc(t.helpOn(p.flag), func(help string) bool { return strings.Contains(help, "[boolean]") })
}

// valueFor makes up a value that fits all that the output says of a parameter.
func (t *plan) valueFor(p parameter) string {
	help := t.helpOn(p.flag)
	for _, text := range append([]string{p.name}, help...) {
		if choices := choicesIn(text); len(choices) > 0 {
			return likeliest(choices)
		}
	}
	if p.isCommand() {
		return likeliest(t.subcommands())
	}
	value := placeholder(cmp.Or(p.flag, p.name), t.context())
	if value == plainPlaceholder {
		value = placeholder(p.flag+" "+p.name, t.context())
	}
	numeric := anyOf(wordsOf(p.name), "n", "int", "integer", "num", "number") ||
		slices.ContainsFunc(help, func(text string) bool { return strings.Contains(text, "[number]") })
	if value == plainPlaceholder && numeric {
		return "1"
	}
	return value
}

// helpFlag is given only to read what the server then prints, and no later recipe keeps it.
const helpFlag = "--help"

// withHelp asks for the help that a short usage message refers to.
func (t *plan) withHelp() {
	if strings.Contains(t.said, helpFlag) && !slices.Contains(t.failed.recipe.ExtraArgs, helpFlag) {
		t.withArgs([]string{helpFlag})
	}
}

// subcommands returns those that the output lists and that might start a server.
func (t *plan) subcommands() []string {
	for _, p := range positionalsIn(usageIn(t.lines)) {
		if choices := choicesIn(p.name); len(choices) > 0 {
			return choices
		}
	}
	var names []string
	if at := slices.IndexFunc(t.lines, func(line string) bool { return strings.HasPrefix(line, "Commands") }); at >= 0 {
		for _, line := range t.lines[at+1:] {
			entry, _, _ := strings.Cut(line, "  ")
			names = append(
				names,
				only(strings.Fields(entry), func(w string) bool { return slices.Contains(servingWords, w) })...)
		}
	}
	return names
}
