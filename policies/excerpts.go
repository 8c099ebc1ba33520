package policies

import (
	"encoding/hex"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Excerpter tells a prober which passages of a reply the injection rules object to. No policy
// file affects that, and the passages are judged afresh with each report.
func Excerpter() observation.Excerpter {
	return observation.Excerpter{Version: hex.EncodeToString(rulesDigest()), Pick: injection.Excerpts}
}
