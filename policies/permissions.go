package policies

import "github.com/mcpsonde/mcpsonde/policies/internal/rule"

// permissionsPanel lists what the server's tools can reach. It is never nil.
func permissionsPanel(*rule.Facts) []Permission { return []Permission{} }
