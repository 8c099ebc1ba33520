package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/service"
	"github.com/mcpsonde/mcpsonde/internal/store"
	"github.com/mcpsonde/mcpsonde/prober"
)

// isLocal reports whether arg is a folder or package file that probe would take.
func isLocal(arg string) bool {
	t, err := prober.ParseTarget(arg)
	return err == nil && t.Local()
}

// ref reads SERVER[@VERSION]. A path is refused with the ids that it could have:
// what lies there now need not be what was probed, so no decision may rest on it.
func (a *app) ref(ctx context.Context, arg string) (ledger.Ref, error) {
	ref, err := service.ParseRef(arg)
	if err == nil || !isLocal(arg) {
		return ref, err
	}
	s, err := a.service(ctx)
	if err != nil {
		return ref, err
	}
	const most = 5
	fleet, err := s.Fleet(ctx, store.Filter{Search: "local:"})
	if err != nil {
		return ref, err
	}
	var ids []string
	for _, status := range fleet.Servers {
		if strings.HasPrefix(status.Server, "local:") {
			ids = append(ids, shellWord(status.Server))
		}
	}
	advice := "stored: " + strings.Join(ids[:min(most, len(ids))], ", ")
	if len(ids) == 0 {
		advice = "none is stored yet: mcpsonde probe " + shellWord(arg)
	} else if len(ids) > most {
		advice += fmt.Sprintf(" and %d more, which `mcpsonde status` lists", len(ids)-most)
	}
	return ref, fmt.Errorf("%q is a path; give its id, which is local: and the package's name\n%s", arg, advice)
}

// stored reads an argument that names a server, and opens the store.
func (a *app) stored(ctx context.Context, arg string) (*service.Service, ledger.Ref, error) {
	ref, err := a.ref(ctx, arg)
	if err != nil {
		return nil, ref, err
	}
	s, err := a.service(ctx)
	return s, ref, err
}
