package code

import (
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// HoldsCredentials reports whether a file is one in which developers keep their secrets.
func HoldsCredentials(name string) bool {
	known := []string{".pypirc", ".netrc", ".git-credentials", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"}
	return isEnvFile(name) && frontEndFor(name) == nil || slices.Contains(known, path.Base(name))
}

func isEnvFile(name string) bool {
	base := path.Base(name)
	return strings.HasPrefix(base, ".env") || path.Ext(base) == ".env" ||
		slices.Contains([]string{".npmrc", ".pypirc", ".dev.vars"}, base)
}

// SecretsIn returns the secrets that [Read] would find in one such file.
func SecretsIn(name string, text []byte) []observation.HardCodedSecret {
	found := newFindings().in(name, text)
	found.plainSecrets(isEnvFile(name))
	var facts observation.Code
	found.fill(&facts)
	return facts.Secrets
}

// WithSecrets returns a package's facts with further secrets, which lie in files that were not read with it.
func WithSecrets(facts *observation.Code, more []observation.HardCodedSecret) *observation.Code {
	if len(more) == 0 {
		return facts
	}
	all := observation.Code{Reader: Version}
	if facts != nil {
		all = *facts
	}
	all.Secrets = slices.Concat(all.Secrets, more)
	slices.SortFunc(all.Secrets, compareSecrets)
	all.Secrets = slices.Compact(all.Secrets)
	return &all
}
