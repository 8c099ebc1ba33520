package guard

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

// shadowed refuses an npm release of which the project around the working folder
// has a copy, because npx runs that instead of fetching one. A copy passes if npm's
// record says that it was installed from the bytes that were probed.
func shadowed(a permit.Answer) error {
	name, ofNPM := strings.CutPrefix(a.Server, "npm:")
	if !ofNPM {
		return nil
	}
	installed := "node_modules/" + name
	for _, dir := range upwards("") {
		var record struct {
			Packages map[string]struct{ Integrity string }
		}
		// With no record, no copy passes.
		_ = json.Unmarshal([]byte(readSettings(filepath.Join(dir, "node_modules", ".package-lock.json"))), &record)
		for _, place := range []string{"", installed} {
			var found struct{ Name, Version string }
			folder := filepath.Join(dir, place)
			_ = json.Unmarshal([]byte(readSettings(filepath.Join(folder, "package.json"))), &found) // most have none
			probed := a.Evidence.Integrity != "" && record.Packages[place].Integrity == a.Evidence.Integrity
			if (found.Name == name || place == installed) && found.Version == a.Version && !probed {
				return fmt.Errorf("the copy in %s would run in its place, and is not the one that was probed", folder)
			}
		}
	}
	return nil
}
