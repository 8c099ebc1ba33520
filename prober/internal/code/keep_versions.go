package code

import (
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"
)

// versionMark stands for a version number. No text that runs holds it in a number's place.
const versionMark = "\x00"

var versionPatterns = sync.OnceValue(func() (p struct{ bound, hash *regexp.Regexp }) {
	p.bound = regexp.MustCompile(`(": ?"|[<>=~!]=? ?)[~^]?(\x00|\d+(\.\d+)?)(["',;)\s])`)
	p.hash = regexp.MustCompile(`"integrity": ?"sha\d+-[\w+/=]+"`)
	return p
})

// withoutVersions returns a file with a mark in place of the release's version and of each number
// such as 1.2.3. In a manifest, the bounds on dependencies go too. So two releases of a
// file give the same text if only versions have moved.
func withoutVersions(name, text, version string) string {
	if path.Base(name) == "RECORD" && strings.HasSuffix(path.Dir(name), ".dist-info") {
		return versionMark // it only repeats the other files' digests
	}
	text = markVersions(text, version)
	manifests := []string{"package.json", "METADATA", "PKG-INFO", "pyproject.toml", "requirements.txt"}
	switch base := path.Base(name); {
	case slices.Contains(manifests, base):
		return versionPatterns().bound.ReplaceAllString(text, "${1}"+versionMark+"${4}")
	case base == "package-lock.json", base == "npm-shrinkwrap.json":
		return versionPatterns().hash.ReplaceAllString(text, versionMark)
	}
	return text
}

func markVersions(text, version string) string {
	var marked strings.Builder
	copied := 0
	for at := 0; at < len(text); at++ {
		if !isDigit(text[at]) || at > 0 && !mayPrecedeVersion(text[at-1]) {
			continue
		}
		if length := versionLength(text[at:], version); length > 0 {
			marked.WriteString(text[copied:at])
			marked.WriteString(versionMark)
			copied = at + length
			at = copied - 1
		}
	}
	if copied == 0 {
		return text
	}
	marked.WriteString(text[copied:])
	return marked.String()
}

func mayPrecedeVersion(c byte) bool { return c == 'v' || c != '.' && !inWord(c) }

// versionLength measures the version with which a text begins. An IP address is none.
func versionLength(text, version string) int {
	length, dots := 0, 0
	for length < len(text) && continuesVersion(text[length:]) {
		if text[length] == '.' {
			dots++
		}
		length++
	}
	if strings.Contains(version, ".") && len(version) >= length && strings.HasPrefix(text, version) {
		return len(version)
	}
	if dots == 2 {
		return length
	}
	return 0
}

// continuesVersion holds if rest, which is not empty, starts with a digit or with a dot and a digit.
func continuesVersion(rest string) bool {
	return isDigit(rest[0]) || rest[0] == '.' && startsWithDigit(rest[1:])
}

func startsWithDigit(text string) bool { return text != "" && isDigit(text[0]) }

func isDigit(c byte) bool { return '0' <= c && c <= '9' }

func inWord(c byte) bool {
	lower := 'a' <= c && c <= 'z'
	upper := 'A' <= c && c <= 'Z'
	letter := lower || upper
	return letter || isDigit(c) || c == '_'
}
