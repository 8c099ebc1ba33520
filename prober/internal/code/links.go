package code

import (
	"slices"
	"strings"
)

var (
	readingCues = []string{
		"see", "visit", "docs", "documentation", "documented", "guide", "learn", "details", "information", "info",
		"instructions", "help", "refer", "reference", "manual", "explained", "described",
	}
	fetchingCues = []string{"curl", "wget", "fetch", "iwr", "nc", "post"}
)

// forReading reports whether the URL whose "://" is at s[i] is one that a
// sentence refers a person to, as in "See https://… for details". A URL that
// stands alone, follows a command, or has a query or a computed part is not.
func forReading(s string, i int) bool {
	const reach = 120
	before := strings.ToLower(s[max(0, i-reach):i])
	url, _, _ := strings.Cut(strings.ReplaceAll(s[i:min(len(s), i+4*reach)], "\n", " "), " ")
	lead := strings.TrimSuffix(strings.TrimSuffix(before, "s"), "http")
	if strings.ContainsAny(url, "?"+hole) || len(strings.TrimRight(lead, " \n(<")) == len(lead) {
		return false
	}
	words := strings.FieldsFunc(lead, func(r rune) bool { return r < 'a' || r > 'z' })
	lastWords := words[max(0, len(words)-5):]
	return containsAny(lastWords, readingCues) && !containsAny(words, fetchingCues)
}

func containsAny(words, cues []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return slices.Contains(cues, word) })
}
