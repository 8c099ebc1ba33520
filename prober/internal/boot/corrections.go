package boot

import (
	"path"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/observation"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// plainPlaceholder is the value for a name that suggests no shape.
const plainPlaceholder = "placeholder"

// servingWords are the usual names for "run the server", likeliest first.
var servingWords = []string{"stdio", "mcp", "start", "serve", "server", "run"}

type valuePatternSet struct {
	braced, listed, choice, wrong, length, format *regexp.Regexp
	notFile, notFolder, absent                    *regexp.Regexp
}

var valuePatterns = sync.OnceValue(func() valuePatternSet {
	return valuePatternSet{
		braced: regexp.MustCompile(`^[ =]?[{\[<]?([\w.-]+(?:[,|][\w.-]+)+)(?:[}\]>]|$)`),
		listed: regexp.MustCompile(
			`(?i)(?:choose from|choices(?: are)?|one of|either|(?:valid|allowed|supported) \w+(?: are|:)|` +
				`(?:should be|must be|expected) ['"])[:\s\[(]*((?:['"]?[\w.-]+['"]?(?:,\s*(?:or )?| or | ?\| ?)?)+)`,
		),
		choice: regexp.MustCompile(`\w(?:[\w.-]*\w)?`),
		wrong: regexp.MustCompile(
			`(?i)invalid|not a |must|should be|expected|choices|unknown|unsupported|not exist|not found|` +
				`no such|can't open|cannot (?:open|read|find)|is a (?:file|directory)|ENOENT|EISDIR|ENOTDIR|too short`,
		),
		length:    regexp.MustCompile(`(?i)at least (\d{2,3}) char`),
		format:    regexp.MustCompile(`(?i)\b(?:ya?ml|toml|json|db|sqlite|database)\b`),
		notFile:   regexp.MustCompile(`(?i)is a directory|EISDIR|not a (?:regular )?file`),
		notFolder: regexp.MustCompile(`(?i)not a (?:valid )?(?:directory|folder)|ENOTDIR|is a file`),
		absent:    regexp.MustCompile(`(?i)not exist|not found|no such|can't open|cannot (?:open|read|find)|ENOENT`),
	}
})

// choicesIn returns the values that a text lists as the allowed ones.
func choicesIn(text string) []string {
	v := valuePatterns()
	for _, form := range []*regexp.Regexp{v.braced, v.listed} {
		if match := form.FindStringSubmatch(text); match != nil {
			return only(v.choice.FindAllString(match[1], 50), func(word string) bool { return word != "or" && word != "the" })
		}
	}
	return nil
}

// likeliest returns the choice that would start a server on stdio, or else the first.
func likeliest(choices []string) string {
	for _, word := range servingWords {
		if slices.Contains(choices, word) {
			return word
		}
	}
	return choices[0]
}

// existingPrefix begins the path of a file that the sandbox is given.
const existingPrefix = "/tmp/existing."

// existingFile returns the path of a file with no settings in it, in the format that a text names.
func existingFile(text string) string {
	switch format := strings.ToLower(valuePatterns().format.FindString(strings.ReplaceAll(text, "_", " "))); format {
	case "":
		return existingPrefix + "json"
	case "sqlite", "database":
		return existingPrefix + "db"
	default:
		return existingPrefix + format
	}
}

// existingFiles returns the files in /tmp that a recipe names and expects to find, with their content.
func existingFiles(r observation.Recipe) map[string]string {
	files := map[string]string{}
	for _, value := range madeUpIn(r) {
		switch format, names := strings.CutPrefix(value.text, existingPrefix); {
		case value.text == keyFile:
			files[path.Base(keyFile)] = keyFileContent
		case names && slices.Contains([]string{"json", "yaml", "yml"}, format):
			files[path.Base(value.text)] = "{}\n"
		case names && slices.Contains([]string{"toml", "db"}, format):
			files[path.Base(value.text)] = ""
		}
	}
	return files
}

// madeUp is one of a recipe's values.
type madeUp struct {
	// name is its flag or its variable, or "".
	name, text string
	// index is its place among the arguments, or else among the placeholders.
	index      int
	isVariable bool
	// joined is set for --name=text.
	joined bool
}

func madeUpIn(r observation.Recipe) (values []madeUp) {
	for i, arg := range r.ExtraArgs {
		switch flag, text, joined := strings.Cut(arg, "="); {
		case joined && strings.HasPrefix(flag, "--") && text != "":
			values = append(values, madeUp{name: flag, text: text, index: i, joined: true})
		case strings.HasPrefix(arg, "-") || arg == "" || slices.Contains(servingWords, arg):
		case i > 0 && strings.HasPrefix(r.ExtraArgs[i-1], "-") && !strings.Contains(r.ExtraArgs[i-1], "="):
			values = append(values, madeUp{name: r.ExtraArgs[i-1], text: arg, index: i})
		default:
			values = append(values, madeUp{text: arg, index: i})
		}
	}
	for i, p := range r.Placeholders {
		values = append(values, madeUp{name: p.Name, text: p.Value, index: i, isVariable: true})
	}
	return values
}

func (v madeUp) replacedIn(r observation.Recipe, text string) observation.Recipe {
	r.ExtraArgs, r.Placeholders = slices.Clone(r.ExtraArgs), slices.Clone(r.Placeholders)
	switch {
	case v.isVariable:
		r.Placeholders[v.index].Value = text
	case v.joined:
		r.ExtraArgs[v.index] = v.name + "=" + text
	default:
		r.ExtraArgs[v.index] = text
	}
	return r
}

// fault says how plainly a complaint is about the value, from 0 for not at all. heading is the line before it.
func (v madeUp) fault(heading, complaint string) (marks int) {
	name := strings.ToLower(strings.TrimLeft(v.name, "-"))
	if len(name) > 1 && (strings.Contains(strings.ToLower(complaint), name) || strings.EqualFold(heading, name)) {
		marks += 2
	}
	quoted := len(v.text) > 3 && strings.Contains(complaint, v.text)
	// Node does not say which folder it could not read as a file.
	if quoted || v.text == sandbox.WorkDir && strings.Contains(complaint, "EISDIR") {
		marks++
	}
	return marks
}

// withCorrections replaces each made-up value that the server has refused, as its complaint suggests.
func (t *plan) withCorrections() {
	values := madeUpIn(t.from)
	likelier, other := t.from, t.from
	for i, line := range t.lines {
		if len(values) == 0 || !valuePatterns().wrong.MatchString(line) {
			continue
		}
		heading := t.lines[max(i-1, 0)]
		v := slices.MaxFunc(values, func(a, b madeUp) int { return a.fault(heading, line) - b.fault(heading, line) })
		if v.fault(heading, line) == 0 {
			continue
		}
		// A box folds a long complaint, and a list of choices may follow it.
		better := corrections(v, line)
		if len(better) == 0 {
			better = corrections(v, strings.Join(t.lines[i:min(i+3, len(t.lines))], " "))
		}
		if len(better) > 0 {
			likelier, other = v.replacedIn(likelier, better[0]), v.replacedIn(other, better[len(better)-1])
		}
	}
	t.addAsked(likelier)
	t.addAsked(other)
}

// corrections returns up to two values that might meet a complaint, the likelier first.
func corrections(v madeUp, complaint string) []string {
	p := valuePatterns()
	// Neither the name nor the value says what was expected instead.
	said := strings.ReplaceAll(complaint, v.text, " ")
	words, file := wordsOf(said), existingFile(v.name+" "+v.text+" "+said)
	if choices := choicesIn(said); len(choices) > 0 {
		return []string{likeliest(choices)}
	}
	if match := p.length.FindStringSubmatch(said); match != nil {
		length, _ := strconv.Atoi(match[1]) // it is a few digits
		return []string{strings.Repeat("x", max(0, length-len(v.text))) + v.text}
	}
	switch {
	case p.notFile.MatchString(said):
		return []string{file}
	case p.notFolder.MatchString(said):
		return []string{sandbox.WorkDir}
	case p.absent.MatchString(said) && isKeyTakenForPath(v, complaint):
		return []string{keyFile}
	case p.absent.MatchString(said) && anyOf(words, "directory", "folder") && !anyOf(words, "file"):
		return []string{sandbox.WorkDir, file}
	case p.absent.MatchString(said) && (v.text == plainPlaceholder || strings.HasPrefix(v.text, "/tmp/")):
		return []string{file, sandbox.WorkDir}
	case anyOf(words, "int", "integer", "number", "numeric", "float", "nan"):
		return []string{"1"}
	case anyOf(words, "bool", "boolean"):
		return []string{"false"}
	case anyOf(words, "uuid", "guid"):
		return []string{harmlessText(nil, "uuid")}
	case anyOf(words, "url", "uri", "http", "https") && !strings.Contains(v.text, "://"):
		return []string{madeUpURL}
	case anyOf(words, "email") && v.text == plainPlaceholder:
		return []string{madeUpMail}
	case anyOf(words, "json") && !strings.HasPrefix(v.text, "/"):
		return []string{"{}"}
	}
	return nil
}
