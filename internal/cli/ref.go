package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/app/service"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/internal/text/textfile"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// isLocal reports whether arg is a folder or package file that probe would take.
func isLocal(arg string) bool {
	t, err := prober.ParseTarget(arg)
	return err == nil && t.Local() && !onlyNamedLikeEntry(t)
}

// onlyNamedLikeEntry reports whether a file whose name ends in server.json holds
// something else, such as a saved tool list or a client's configuration.
func onlyNamedLikeEntry(t prober.Target) bool {
	const largestEntry = 4 << 20
	if t.Kind() != prober.KindServerJSON {
		return false
	}
	// Whoever reads it next says what is wrong with a file that is not JSON.
	text, _ := textfile.Read(t.String(), largestEntry)
	doc, _ := observation.ParseValue(text, observation.MaxDepth)
	if entry := doc.Get("server"); entry.Type == observation.Object {
		doc = entry
	}
	starts := doc.Get("packages").Exists() || doc.Get("remotes").Exists()
	return !starts && (!doc.Get("name").Exists() || doc.Get("tools").Exists())
}

// ref reads SERVER[@VERSION]. A path is refused with the ids that it could have:
// what lies there now need not be what was probed, so no decision may rest on it.
func (a *app) ref(ctx context.Context, arg string) (trust.Ref, error) {
	ref, err := service.ParseRef(arg)
	if err == nil || !isLocal(arg) {
		return ref, err
	}
	s, err := a.service(ctx)
	if err != nil {
		return ref, err
	}
	const most = 5
	fleet, err := s.Fleet(ctx, ledger.Filter{Search: "local:"})
	if err != nil {
		return ref, err
	}
	var ids []string
	for _, status := range fleet.Servers {
		if strings.HasPrefix(status.Server, "local:") {
			ids = append(ids, phrase.ShellWord(status.Server))
		}
	}
	advice := "stored: " + strings.Join(ids[:min(most, len(ids))], ", ")
	if len(ids) == 0 {
		advice = "none is stored yet: mcpsonde probe " + phrase.ShellWord(arg)
	} else if len(ids) > most {
		advice += fmt.Sprintf(" and %d more, which `mcpsonde status` lists", len(ids)-most)
	}
	return ref, fmt.Errorf("%q is a path; give its id, which is local: and the package's name\n%s", arg, advice)
}

// stored reads an argument that names a server, and opens the store.
func (a *app) stored(ctx context.Context, arg string) (*service.Service, trust.Ref, error) {
	ref, err := a.ref(ctx, arg)
	if err != nil {
		return nil, ref, err
	}
	s, err := a.service(ctx)
	return s, ref, err
}

// storedToRead is [app.stored] for a command that stores nothing.
func (a *app) storedToRead(ctx context.Context, arg string) (*service.Service, trust.Ref, error) {
	ref, err := a.ref(ctx, arg)
	if err != nil {
		return nil, ref, err
	}
	s, err := a.reader(ctx)
	return s, ref, err
}
