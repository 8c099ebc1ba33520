package guard

import (
	"crypto/rand"
	"os"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/text/visible"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// recordLaunch tells the daemon that a server has been started. An audit pins nothing,
// so it knows the release only if the command names one, and never the tree.
func (g *Guard) recordLaunch(outbox *Outbox, c clearance) {
	host, _ := os.Hostname() // the token's name still says whose it is
	launch := permit.Launch{
		Nonce: rand.Text(), Server: c.question.Server, Version: c.Version, Tree: c.Tree, Host: host, Audit: g.Audit,
	}
	if g.Audit {
		launch.Version, launch.Tree = c.question.Version, ""
	}
	// An audit also starts local programs, which have no id.
	if launch.Server != "" {
		outbox.add(launchRecord, launch)
	}
}

// reportsOf puts definitions into reports that keep within the daemon's limits.
func reportsOf(a permit.Answer, withheld []policies.Objection) []permit.Report {
	var shown []policies.Objection
	for _, o := range withheld {
		// A key of the server's own may be in it. What is changed here can be read, but not approved.
		o.Definition = redacted(o.Definition)
		if len(o.Definition.String()) > permit.MostDefinition {
			o.Definition = observation.Text("(too large to report)")
		}
		o.Name, o.Message = visible.Cut(observation.RedactSecrets(o.Name), 4000), observation.RedactSecrets(o.Message)
		shown = append(shown, o)
	}
	var reports []permit.Report
	for some := range slices.Chunk(shown, permit.MostReported) {
		reports = append(reports, permit.Report{Server: a.Server, Version: a.Version, Withheld: some})
	}
	return reports
}

func redacted(v observation.Value) observation.Value {
	out := observation.Value{Type: v.Type, Text: observation.RedactSecrets(v.Text)}
	for _, item := range v.Items {
		out.Items = append(out.Items, redacted(item))
	}
	for _, m := range v.Members {
		out.Members = append(out.Members, observation.Member{Key: m.Key, Value: redacted(m.Value)})
	}
	return out
}
