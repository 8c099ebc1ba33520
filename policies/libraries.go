package policies

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/credential"
	"github.com/mcpsonde/mcpsonde/policies/internal/supplychain"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// MalwareFinding returns the finding that a malware record gives any tree which has its package.
func (p *Policy) MalwareFinding(record observation.Advisory) Finding {
	rules := catalogue()
	i := slices.IndexFunc(rules, func(r Rule) bool { return r.ID == supplychain.Malware })
	return p.finding(rules[i], supplychain.MalwareHit(record))
}

// IsTheft holds for a credential that a package was seen to send to a stranger.
func (f Finding) IsTheft() bool { return f.Rule == credential.Theft }
