package config

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
)

// A reference stands for a secret that is looked up only when it is needed:
// ${env:NAME}, ${file:PATH} or ${credential:NAME}, the last from systemd.
var reference = sync.OnceValue(
	func() *regexp.Regexp { return regexp.MustCompile(`\$\{(env|file|credential):([^}]+)\}`) },
)

// HasReference reports whether text refers to a secret.
func HasReference(text string) bool {
	return strings.Contains(text, "${") && reference().MatchString(text)
}

// Substitute replaces each reference in text with what value gives for it.
func Substitute(text string, value func(kind, name string) (string, error)) (string, error) {
	if !HasReference(text) {
		return text, nil
	}
	var failed error
	expanded := reference().ReplaceAllStringFunc(text, func(ref string) string {
		parts := reference().FindStringSubmatch(ref)
		v, err := value(parts[1], parts[2])
		if err != nil && failed == nil {
			failed = fmt.Errorf("%s: %w", ref, err)
		}
		return v
	})
	return expanded, failed
}

// Expand replaces each reference in text with its secret.
func Expand(text string) (string, error) { return Substitute(text, Secret) }

// Secret looks up one reference.
func Secret(kind, name string) (string, error) {
	switch kind {
	case "env":
		if value := os.Getenv(name); value != "" {
			return value, nil
		}
		return "", errors.New("the variable is not set")
	case "credential":
		dir := os.Getenv("CREDENTIALS_DIRECTORY")
		path := filepath.Join(dir, filepath.Base(name))
		if _, err := os.Stat(path); dir == "" || errors.Is(err, os.ErrNotExist) {
			return "", fmt.Errorf("systemd passed no such credential: add LoadCredential=%s:PATH to the unit, and restart it",
				name)
		}
		name = path
	}
	text, err := textfile.Read(name, 64<<10)
	return strings.TrimSpace(string(text)), err
}

// Placeholder is what a package gets for a value that might be a secret.
const Placeholder = "mcpsonde-placeholder"
