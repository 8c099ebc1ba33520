package python

import (
	"bytes"
	"strings"
)

// Imported returns the modules that a statement may import, as dotted names, without
// parsing it. It is nil for a statement that is no import. Some of the names may be no module's.
func Imported(statement []byte) (modules []string) {
	if !IsImport(statement) {
		return nil
	}
	words := strings.FieldsFunc(string(statement), func(r rune) bool { return strings.ContainsRune(" \t\r\n,;()", r) })
	for i, word := range words[1:] {
		if i > 0 && words[0] == "from" {
			word = strings.TrimSuffix(words[1], ".") + "." + word
		}
		modules = append(modules, word)
	}
	return modules
}

// IsImport reports whether a text starts as an import statement does.
func IsImport(text []byte) bool {
	return bytes.HasPrefix(text, []byte("import ")) || bytes.HasPrefix(text, []byte("from "))
}
