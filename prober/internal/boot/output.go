package boot

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

type outputPatternSet struct{ colour, frame, field, setting *regexp.Regexp }

var outputPatterns = sync.OnceValue(func() outputPatternSet {
	return outputPatternSet{
		colour: regexp.MustCompile(`\x1b\[[0-9;]*[A-Za-z]`),
		// Node's frames and error fields, and what Python prints round its own.
		frame: regexp.MustCompile(`^(?:at |code: '|File "|Node\.js v\d|(?:Exception Group )?Traceback \(most|` +
			`During handling of the above|The above exception was|For further information visit|[\^~\d -]+$)`),
		field:   regexp.MustCompile(`(?m)^(\w+)\n(?i:Field required)`),
		setting: regexp.MustCompile(`\b[a-z]+(?:_[a-z]+|[A-Z][a-z]+)+\b`),
	}
})

// prose returns the lines that a server meant to be read. It drops colours,
// boxes, stack frames, and the source that comes with them.
func prose(output string) (lines []string) {
	frameIndent := -1
	for line := range strings.Lines(outputPatterns().colour.ReplaceAllString(output, "")) {
		text := strings.TrimLeft(line, " \t|+│╭╰─›")
		indent := len(line) - len(text)
		if frameIndent >= 0 && indent > frameIndent {
			continue
		}
		frameIndent = -1
		text = strings.TrimRight(text, " \t\r\n│╮╯─")
		if strings.HasPrefix(text, `File "`) {
			frameIndent = indent
		}
		if text != "" && len(text) <= 1000 && !outputPatterns().frame.MatchString(text) {
			lines = append(lines, text)
		}
	}
	return lines
}

// missingSettings returns the variables behind the fields that a Python
// settings class says are missing. Their names may have a prefix, which only
// the documented variables can tell.
func missingSettings(said string, documented func() []string) (names []string) {
	for _, words := range settingsDemanded(said) {
		name := "_" + strings.ToUpper(strings.Join(words, "_"))
		names = append(names, only(documented(), func(full string) bool { return strings.HasSuffix("_"+full, name) })...)
	}
	for _, match := range outputPatterns().field.FindAllStringSubmatch(said, mostVariables) {
		name, known := strings.ToUpper(match[1]), documented()
		if at := slices.IndexFunc(known, func(full string) bool { return strings.HasSuffix("_"+full, "_"+name) }); at >= 0 {
			name = known[at]
		}
		names = append(names, name)
	}
	return names
}

// settingsDemanded returns the words of each setting that a server's last words ask
// for as its code spells it, such as store_path or storePath.
func settingsDemanded(said string) (settings [][]string) {
	last := endingOf(said).words
	if !patterns().demand.MatchString(last) {
		return nil
	}
	for _, name := range outputPatterns().setting.FindAllString(last, mostVariables) {
		settings = append(settings, wordsOf(name))
	}
	return settings
}
