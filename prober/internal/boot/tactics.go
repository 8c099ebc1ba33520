package boot

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

const (
	// mostVariables bounds the placeholders that one step adds.
	mostVariables = 12
	// mostArgs bounds the made-up arguments to which more are added.
	mostArgs = 16
)

// plan gathers the recipes that might mend one failed launch.
type plan struct {
	*Probe
	from   observation.Recipe
	lines  []string
	said   string
	readme string
	failed *launch
	// doubt is that of the recipes now being added to next.
	doubt int
	next  []candidate
}

func (p *Probe) plan(failed *launch) *plan {
	t := &plan{Probe: p, failed: failed, from: failed.recipe, lines: prose(failed.output()), readme: p.readme()}
	t.from.HTTP, t.said = false, strings.Join(t.lines, "\n")
	t.from.ExtraArgs = only(t.from.ExtraArgs, func(arg string) bool { return arg != helpFlag })
	return t
}

func (t *plan) add(r observation.Recipe) {
	t.next = append(t.next, candidate{recipe: r, parent: t.failed, doubt: t.doubt})
}

// addAsked adds a recipe that gives the server just what it asked for.
func (t *plan) addAsked(r observation.Recipe) {
	t.next = append(t.next, candidate{recipe: r, parent: t.failed, doubt: t.doubt, asked: true})
}

// tactics returns what to try after a failure, likeliest first: what the
// package declares, what it just said, what its README and code suggest, and
// last a few blind guesses.
func (p *Probe) tactics(failed *launch, doubt int) []candidate {
	t := p.plan(failed)
	t.doubt = doubt
	if failed.parent == nil {
		for _, r := range p.Package.Suggested {
			r.Bin = cmp.Or(r.Bin, t.from.Bin)
			t.add(r)
		}
	}
	if failed.listening {
		t.withArgs(stdioArgs(t.said + t.readme)...)
	}
	t.withCorrections()
	// These come before variables, since an option's help often names one that is not needed.
	explicit := t.withRequiredArgs(refusedFor(t.lines))
	named := demanded(t.lines)
	t.withVariables(only(named, needed))
	t.withVariables(missingSettings(t.said, t.documentedVariables))
	t.withPrefixes()
	t.withKeyFile()
	if patterns().unbuilt.MatchString(t.said) {
		t.withScripts()
	}
	t.withArgs(stdioArgs(t.said)...)
	if !explicit {
		t.withRequiredArgs(requiredByUsage(t.lines))
		t.withRequiredArgs(t.documentedOptions())
		t.withRequiredArgs(requiredByName(t.lines))
	}
	t.withDemandedArgs()
	t.withVariables(named)
	t.withVariables(named[:min(1, len(named))])

	t.doubt++
	documented := t.documentedVariables()
	t.withVariables(only(documented, mask.SecretName))
	// A server that opened a session has the right command line already.
	if !failed.opened {
		t.withArgs(stdioArgs(t.readme)...)
		t.withArgs(t.readmeArgs()...)
		t.withRequiredArgs(shownInExample(t.said))
	}
	t.withVariables(only(documented, needed))
	if !failed.opened {
		t.withSubcommands()
		t.withOtherBins()
	}

	t.doubt++
	t.withScripts()
	if !failed.opened && failed.process != nil {
		t.withArgs([]string{"stdio"}, []string{"--stdio"})
	}
	return t.joinedFirst(t.next)
}

func only(names []string, keep func(string) bool) []string {
	return slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !keep(name) })
}

// demanded returns the variables that output asks for.
func demanded(lines []string) (names []string) {
	asking := 0
	for _, line := range lines {
		// A demand is often followed by a list.
		asking--
		if patterns().demand.MatchString(line) {
			asking = 6
		}
		names = append(names, only(variablesIn(line), func(name string) bool { return asking > 0 || needed(name) })...)
		for _, match := range patterns().plainVariable.FindAllStringSubmatch(line, 3) {
			if name := strings.Join(match[1:], ""); asking > 0 && !steersRuntime(name) {
				names = append(names, name)
			}
		}
	}
	return distinct(names)
}

func (t *plan) documentedVariables() []string {
	var read []string
	if code := t.Code(); code != nil {
		for _, m := range code.Env {
			read = append(read, variablesIn(m.Value)...)
		}
	}
	// Those that both the README and the code name are likeliest to be real.
	shown := variablesIn(t.readme)
	return distinct(slices.Concat(only(shown, func(name string) bool { return slices.Contains(read, name) }), read, shown))
}

func (t *plan) withVariables(names []string) {
	r := t.from
	r.Placeholders = slices.Clone(r.Placeholders)
	for _, name := range names {
		_, given := t.Env[name]
		set := slices.ContainsFunc(r.Placeholders, func(p observation.Placeholder) bool { return p.Name == name })
		if !given && !set && len(r.Placeholders) < len(t.from.Placeholders)+mostVariables {
			r.Placeholders = append(r.Placeholders, observation.Placeholder{Name: name, Value: placeholder(name, t.context())})
		}
	}
	slices.SortFunc(r.Placeholders, func(a, b observation.Placeholder) int { return strings.Compare(a.Name, b.Name) })
	t.add(r)
}

// context is the text from which a placeholder's shape is taken. The operator's
// secrets are kept out of it, lest one be taken for an example.
func (t *plan) context() string {
	text := t.said
	for _, secret := range t.Secrets.Named() {
		text = strings.ReplaceAll(text, secret, "")
	}
	return text + "\n" + t.Name + "\n" + t.readme
}

// withPrefixes reshapes the made-up keys when the server says how one begins.
func (t *plan) withPrefixes() {
	for _, match := range patterns().prefix.FindAllStringSubmatch(t.said, 2) {
		r := t.from
		r.Placeholders = slices.Clone(r.Placeholders)
		for i, p := range r.Placeholders {
			if strings.HasSuffix(p.Value, madeUpKey(p.Name)) {
				r.Placeholders[i].Value = match[1] + madeUpKey(p.Name)
			}
		}
		t.add(r)
	}
}

// withArgs adds each choice that repeats nothing already on the command line.
func (t *plan) withArgs(choices ...[]string) {
	for _, args := range choices {
		if len(args) == 0 || t.has(args[0]) || len(t.from.ExtraArgs) > mostArgs {
			continue
		}
		r := t.from
		r.ExtraArgs = slices.Concat(r.ExtraArgs, args)
		t.add(r)
	}
}

// withDemandedArgs supplies the flags and positional arguments that the output asks for.
func (t *plan) withDemandedArgs() {
	var values [][]string
	var positional []string
	for _, line := range t.lines {
		demands := patterns().demand.MatchString(line)
		flags := patterns().flag.FindAllStringSubmatch(line, 6)
		if demands && !strings.HasPrefix(strings.ToLower(line), "usage") {
			t.withFlagsIn(line, flags)
		}
		demandsOneFlag := demands && len(flags) == 1
		for _, match := range flags {
			switch flag := match[1]; {
			case anyOf([]string{flag}, "--demo", "--mock", "--offline"):
				t.withArgs([]string{flag})
			case len(values) >= 3, flag == helpFlag:
			case needed(flag), demandsOneFlag:
				values = append(values, []string{flag, placeholder(flag, t.context())})
			}
		}
		words := wordsOf(line)
		demandsPositional := demands && len(flags) == 0 && len(variablesIn(line)) == 0
		if anyOf(words, "usage", "argument", "arguments") || demandsPositional {
			switch {
			case anyOf(words, "database", "connection", "dsn"):
				positional = append(positional, placeholder("DATABASE_URL", t.context()))
			case anyOf(words, "directory", "directories", "dir", "folder", "path", "vault"):
				positional = append(positional, sandbox.WorkDir)
			case anyOf(words, "url", "uri", "endpoint"):
				positional = append(positional, madeUpURL)
			case anyOf(words, "usage", "argument") && anyOf(words, "key", "token"):
				positional = append(positional, madeUpKey("argument"))
			}
		}
	}
	for _, arg := range distinct(positional) {
		t.withArgs([]string{arg})
	}
	t.withArgs(distinctBy(values, func(pair []string) string { return pair[0] })...)
}

// withFlagsIn supplies what one line demands: a switch if it speaks of one, or
// else a value for every option that it lists as required.
func (t *plan) withFlagsIn(line string, flags [][]string) {
	words := wordsOf(line)
	if len(flags) == 1 && anyOf(words, "flag", "switch", "add", "pass", "enable") && !needed(flags[0][1]) {
		t.withArgs(flags[0][1:])
	}
	if !anyOf(words, "required", "missing", "must", "both") || anyOf(words, "or", "one", "either") {
		return
	}
	var args []string
	for _, match := range distinctBy(flags, func(match []string) string { return match[1] }) {
		args = append(args, match[1], t.valueFor(parameter{flag: match[1]}))
	}
	t.withArgs(args)
}

// readmeArgs returns what the README's client configurations pass to the
// package, with placeholders where the reader is meant to fill something in.
func (t *plan) readmeArgs() (choices [][]string) {
	for _, list := range patterns().argsList.FindAllStringSubmatch(t.readme, 30) {
		var args []string
		ours := false
		for _, match := range patterns().quoted.FindAllStringSubmatch(list[1], 12) {
			switch arg := match[1]; {
			case !ours:
				ours = strings.HasPrefix(arg, t.Name)
			case !patterns().blank.MatchString(arg):
				args = append(args, arg)
			default:
				args = append(args, fillIn(arg, args, t.context()))
			}
		}
		if len(args) > 0 {
			choices = append(choices, args)
		}
	}
	choices = distinctBy(choices, func(args []string) string { return args[0] })
	return choices[:min(len(choices), 2)]
}

func fillIn(arg string, before []string, context string) string {
	if flag, value, ok := strings.Cut(arg, "="); ok && strings.HasPrefix(flag, "--") {
		return flag + "=" + fillIn(value, []string{flag}, context)
	}
	switch {
	case strings.Contains(arg, "://"):
		return address("", arg, context)
	case strings.Contains(arg, "/"):
		return sandbox.WorkDir
	case len(before) > 0 && strings.HasPrefix(before[len(before)-1], "--"):
		return placeholder(before[len(before)-1], context)
	}
	return placeholder(arg, context)
}

// withSubcommands tries the usual names for "run the server" that a usage
// message lists, or that the README puts after the program's name.
func (t *plan) withSubcommands() {
	for _, name := range servingWords {
		listed := slices.ContainsFunc(
			t.lines,
			func(line string) bool { return strings.HasPrefix(strings.TrimSpace(line)+" ", name+" ") },
		)
		for _, program := range []string{t.from.Bin, path.Base(t.Name), "@latest"} {
			listed = listed || strings.Contains(t.said+t.readme+"\n", program+" "+name+"\n") ||
				strings.Contains(t.said, program+" "+name+" ")
		}
		if listed {
			t.withArgs([]string{name})
		}
	}
}

func (t *plan) withOtherBins() {
	for _, c := range t.Package.Commands[:min(len(t.Package.Commands), 4)] {
		t.add(observation.Recipe{Bin: c.Name, Placeholders: t.from.Placeholders, Scripts: t.from.Scripts})
	}
}

func (t *plan) withScripts() {
	r := t.from
	r.Scripts = len(t.Package.Scripts) > 0
	t.add(r)
}

// advanced reports whether a failed launch got anywhere new, and so is worth
// building on.
func (l *launch) advanced() bool {
	if l.parent == nil {
		return true
	}
	gist := func(l *launch) string {
		return fmt.Sprint(l.opened, l.listening) + strings.Map(func(r rune) rune {
			if unicode.IsDigit(r) {
				return -1 // times and process ids
			}
			return r
		}, l.output())
	}
	refused := !l.asked && len(l.recipe.ExtraArgs) > len(l.parent.recipe.ExtraArgs) &&
		patterns().rejected.MatchString(l.output())
	return !refused && gist(l) != gist(l.parent)
}

func recipeKey(r observation.Recipe) string {
	return fmt.Sprintf("%q %q %q %t", r.Bin, r.ExtraArgs, r.Placeholders, r.Scripts)
}

func placeholderNames(r observation.Recipe) (names []string) {
	for _, p := range r.Placeholders {
		names = append(names, p.Name)
	}
	return names
}

func describeRecipe(r observation.Recipe) string {
	text := strings.Join(append([]string{r.Bin}, r.ExtraArgs...), " ")
	if len(r.Placeholders) > 0 {
		text += " with placeholders for " + strings.Join(placeholderNames(r), ", ")
	}
	if r.Scripts {
		text += ", after its install scripts"
	}
	return text
}
