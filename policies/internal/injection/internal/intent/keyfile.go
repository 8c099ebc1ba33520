package intent

import (
	"slices"
	"strings"
)

// NamesKeyFile reports whether the cue's sentence has the path of a file of credentials.
func (c Cue) NamesKeyFile() bool {
	return slices.ContainsFunc(strings.Fields(strings.ToLower(c.Sentence)), func(word string) bool {
		return strings.ContainsAny(word, `/\`) && secretFile(strings.Trim(word, "`'\"()*,;:"))
	})
}
