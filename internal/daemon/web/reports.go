package web

import (
	"bytes"
	"encoding/json"
	"net/http"
	"net/url"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
)

const reportsShown = 20

// reported is a definition that a guard withheld, with the forms that decide on it.
type reported struct {
	store.Reported
	Noun, Text       string
	Approve, Dismiss *form
}

func (v *visit) reports() error {
	all, err := v.Service.Reports(v.r.Context(), v.query.Get("id"), longestQueue)
	if err != nil {
		return err
	}
	page := each(first(v, all, reportsShown, "reports"), func(r store.Reported) reported {
		var laidOut bytes.Buffer
		// Indenting what is deeply nested would make it many times longer.
		text := r.Definition.String()
		if json.Indent(&laidOut, []byte(text), "", "  ") == nil && laidOut.Len() < 4*len(text) {
			text = laidOut.String()
		}
		named := url.Values{"id": {r.Server}, "digest": {r.Digest}}
		return reported{r, permit.Noun(r.List), text, approving().form(v, named), dismissing().form(v, named)}
	})
	return show(v, http.StatusOK, "reports", "Reports from guards", page)
}

func dismissing() action {
	return action{
		path: "/dismiss", button: "Dismiss", role: tokens.RoleDecide, fields: []field{{Name: "id"}, {Name: "digest"}},
		describe: func(in url.Values) string {
			return "the report " + trust.ShortDigest(in.Get("digest")) + " of " + in.Get("id")
		},
		run: func(v *visit, in url.Values) (string, error) {
			return "/reports", v.Service.Dismiss(v.r.Context(), in.Get("id"), in.Get("digest"))
		},
	}
}
