package web

import (
	"net/http"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
)

const dependentsShown = 100

type dependentsPage struct {
	Package    string
	Dependents partialList[ledger.Dependent]
	// Launches is set if the reader may see who launched what.
	Launches bool
}

func (v *visit) dependents() error {
	p := dependentsPage{Package: trimmed(v.query, "package"), Launches: v.mayDecide()}
	if p.Package != "" {
		found, err := v.Service.Dependents(v.r.Context(), p.Package, p.Launches)
		if err != nil {
			return err
		}
		p.Dependents = truncate(v, found.Dependents, dependentsShown, "dependents")
	}
	return show(v, http.StatusOK, "dependents", "Dependents", p)
}

// holdersOf returns the libraries that a search may mean, each with how many releases hold or held it.
func (v *visit) holdersOf(search string) (found []heldLibrary) {
	for _, library := range []string{search, "npm:" + search, "pypi:" + search} {
		// Most searches are no library's name in any of these forms.
		holders, err := v.Service.Dependents(v.r.Context(), library, false)
		if err == nil && len(holders.Dependents) > 0 {
			found = append(found, heldLibrary{library, len(holders.Dependents)})
		}
	}
	return found
}

type heldLibrary struct {
	Package  string
	Releases int
}
