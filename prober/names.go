package prober

import "github.com/mcpsonde/mcpsonde/prober/internal/mask"

// SecretName reports whether a variable, flag or header is named as secrets are,
// so that a probe would mask its value whatever that looks like.
func SecretName(name string) bool { return mask.SecretName(name) }
