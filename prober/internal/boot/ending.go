package boot

import (
	"regexp"
	"slices"
	"strings"
	"sync"
)

type endingPatternSet struct{ passing, grave, heading, absent, program, binary, native, link *regexp.Regexp }

var endingPatterns = sync.OnceValue(func() endingPatternSet {
	return endingPatternSet{
		passing: regexp.MustCompile(`(?i)^[^:]{0,40}(?:warn|\binfo\b|\bdebug\b|\bnotice\b|⚠)|` +
			`^\W*\d[\d :.,TZ+/-]*\W*(?:[\w.]+\W+)?(?:warn|info\b|debug\b)|"level":\s*"?(?:warn|info|debug|[234]0)|\w+Warning: |` +
			`falling back|defaulting|continuing|proceeding|\boptional\b|will be (?:disabled|limited|unavailable)|[,;.] using `),
		grave: regexp.MustCompile(`(?i)error|exception|fatal|\bfail|panic|cannot|could not|unable to|not found|` +
			`not (?:installed|supported)|unsupported|only (?:runs|works)`),
		program: regexp.MustCompile(`(?i)executable|binary|command not|not installed|\bmodule\b`),
		binary:  regexp.MustCompile(`(?i)executable|binary|binding|\.node\b|/app/|spawn`),
		native: regexp.MustCompile(
			`(?i)native (?:module|addon|binding)|shared (?:object|librar)|ERR_DLOPEN|GLIBC(?:XX)?_\d`,
		),
		link:    regexp.MustCompile(`https?://\S+`),
		heading: regexp.MustCompile(`(?i)^[^(]{0,60}(?:error|exception|fatal|panic)(?: [\w\[\] ]{0,30}(?:\(\))?)?\W?:`),
		absent: regexp.MustCompile(
			`(?i)not (?:found|installed)|ENOENT|no such file|(?:not|cannot|n't) find|no module named`,
		),
	}
})

// ending is the part of a server's output that says why it stopped.
type ending struct {
	// lines leave out what it went on from.
	lines []string
	// words are its last ones on the cause, or "".
	words string
}

func (e ending) String() string { return strings.Join(e.lines, "\n") }

// serious drops the lines in which a server only remarks on something, unless it said nothing else.
func serious(lines []string) []string {
	kept := slices.DeleteFunc(slices.Clone(lines), endingPatterns().passing.MatchString)
	if len(kept) == 0 {
		return lines[max(0, len(lines)-1):]
	}
	return kept
}

// vague reports whether a line says only that something went wrong.
func vague(line string) bool {
	const empty = "error errors fatal failed failure fail exception to the a an of in on at with during while and could not " +
		"cannot unable start starting startup run running main mcp server process exit exiting exited aborting code status " +
		"initialize initialization load config configuration validation invalid is see above occurred application"
	return !slices.ContainsFunc(wordsOf(line), func(word string) bool {
		return !slices.Contains(strings.Fields(empty), word) && strings.Trim(word, "0123456789tz") != ""
	})
}

// endingOf finds the last error that says something, with what follows it. With
// no such error, all that is serious counts.
func endingOf(output string) ending {
	lines := serious(prose(output))
	// What follows an error's heading often explains it, in words as grave.
	for _, marks := range []*regexp.Regexp{endingPatterns().heading, endingPatterns().grave} {
		for i, line := range slices.Backward(lines) {
			// A link to help may have any word in it.
			if !marks.MatchString(endingPatterns().link.ReplaceAllString(line, "")) {
				continue
			}
			if endingPatterns().absent.MatchString(line) && endingPatterns().program.MatchString(line) {
				return ending{lines[i : i+1], line} // no variable that it goes on to suggest supplies a program
			} else if !vague(line) {
				return ending{lines[i:], line}
			} else if strings.HasSuffix(line, ":") && i+1 < len(lines) {
				return ending{lines[i:], line + " " + lines[i+1]}
			}
		}
	}
	anything := regexp.MustCompile(`.`)
	for _, marks := range []*regexp.Regexp{patterns().demand, patterns().complaint, anything} {
		for _, line := range slices.Backward(lines) {
			if marks.MatchString(line) && !vague(line) {
				return ending{lines, line}
			}
		}
	}
	return ending{lines, strings.Join(lines[max(0, len(lines)-1):], "")}
}
