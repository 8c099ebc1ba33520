package web

import (
	"net/url"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
)

const queueShown, longestQueue = 10, 1000

// waiting is a line of the review queue.
type waiting struct {
	ledger.Waiting
	// Link leads to the change that is to be reviewed, or else to the report.
	Link string
	// Hide is set if the server is not watched.
	Hide *form
}

func (v *visit) queue(all []ledger.Waiting) excerpt[waiting] {
	queue := all[:min(len(all), longestQueue)]
	return each(first(v, queue, queueShown, "queue"), func(w ledger.Waiting) waiting {
		row := waiting{Waiting: w, Link: phrase.ServerLink(w.Server, w.Version)}
		if w.Verdict != "" {
			row.Link = stepLink(w.Server, w.Version)
		}
		if !w.Watched {
			row.Hide = hiding(true).form(v, url.Values{"id": {w.Server}})
		}
		return row
	})
}

func hiding(hidden bool) action {
	a := action{
		path: "/hide", button: "Hide", role: tokens.RoleDecide, fields: []field{{Name: "id"}}, describe: releaseIn,
		run: func(v *visit, in url.Values) (string, error) {
			return "/", v.Service.Hide(v.r.Context(), in.Get("id"), hidden)
		},
	}
	if !hidden {
		a.path, a.button = "/unhide", "Show it again"
	}
	return a
}
