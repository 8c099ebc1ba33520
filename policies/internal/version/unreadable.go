package version

import (
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// unreadable flags code that the earlier release did not keep from being read.
func (s *Step) unreadable() {
	was, now := s.before.Code, s.after.Code
	sameReader := was != nil && now != nil && was.Reader == now.Reader
	if !sameReader || was.Files == 0 {
		return
	}
	if now.Files == 0 {
		s.raise(Flag{
			Rule: unreadableCode, Path: "/code", Says: "none of its code can be read any more", Identity: "all",
			evidence: rule.At("/code", "no source file"), remains: inCode(func(*observation.Code) bool { return false }),
		})
		return
	}
	allowance := stems(was.Unparsed)
	for _, file := range now.Unparsed {
		name := stem(file)
		allowance[name]--
		if allowance[name] >= 0 {
			continue
		}
		s.raise(Flag{
			Rule:  unreadableCode,
			Path:  observation.Path("/code/unparsed").Key(file),
			frame: "%s cannot be read as code",
			owner: words.Clip(file, 80),
			evidence: rule.Evidence{
				Location: words.Place(observation.Position{File: file, Line: 1}),
				Excerpt:  "too large, or not valid",
			},
			Identity: name + " " + s.after.Version,
			remains:  inCode(func(code *observation.Code) bool { return stems(code.Unparsed)[name] > 0 }),
		})
	}
}

// neverSearched reports whether the earlier reader passed a file by, so that
// what it names now may always have been there.
func (s *Step) neverSearched(file string) bool {
	if file == "" || s.before.Code == nil || !slices.Contains(s.after.Code.Searched, file) {
		return false
	}
	return stems(s.before.Code.Unparsed)[stem(file)] > 0 && stems(s.before.Code.Searched)[stem(file)] == 0
}

var buildHash = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`[-.][\w-]{8,}\.`) })

// stem leaves out the hash that a bundler puts in a file's name at each build.
func stem(file string) string {
	name := strings.LastIndexByte(file, '/') + 1
	return file[:name] + buildHash().ReplaceAllString(file[name:], ".")
}

func stems(files []string) map[string]int {
	counts := map[string]int{}
	for _, file := range files {
		counts[stem(file)]++
	}
	return counts
}
