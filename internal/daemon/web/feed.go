package web

import (
	"cmp"
	"crypto/sha256"
	"encoding/xml"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/internal/app/describe"
	"github.com/mcpsonde/mcpsonde/internal/text/visible"
)

const entriesInFeed = 100

// The elements of RFC 4287 that are used. Titles and summaries are plain text.
type (
	atomFeed struct {
		XMLName xml.Name `xml:"http://www.w3.org/2005/Atom feed"`
		atomEntry
		Author  string      `xml:"author>name"`
		Entries []atomEntry `xml:"entry"`
	}
	atomEntry struct {
		ID      string     `xml:"id"`
		Title   string     `xml:"title"`
		Updated time.Time  `xml:"updated"`
		Links   []atomLink `xml:"link"`
		Summary string     `xml:"summary,omitempty"`
	}
	atomLink struct {
		Rel  string `xml:"rel,attr"`
		Href string `xml:"href,attr"`
	}
)

// feed serves the alerts that webhooks carry. Feed readers seldom send a bearer
// token, so here it may also be the password of Basic authentication.
func (v *visit) feed() error {
	_, password, _ := v.r.BasicAuth()
	reader, err := v.Guard.Identify(v.r.Context(), password)
	if err != nil {
		return err
	}
	if !v.mayRead() && !reader.HasToken() {
		v.w.Header().Set("WWW-Authenticate", `Basic realm="mcpsonde"`)
		http.Error(v.w, "give the token as the password, with any name", http.StatusUnauthorized)
		return nil
	}
	if err := checkText(v.query); err != nil {
		return err
	}
	server, origin := v.query.Get("id"), v.origin()
	events, err := v.Service.LatestAlerts(v.r.Context(), server, entriesInFeed)
	if err != nil {
		return err
	}
	self := origin + v.link()
	feed := atomFeed{Author: "mcpsonde", atomEntry: atomEntry{
		ID:      self,
		Title:   "mcpsonde: changes to " + cmp.Or(visible.Line(server), "every server"),
		Updated: time.Unix(0, 0).UTC(),
		Links:   []atomLink{{"self", self}, {"alternate", origin + "/"}},
	}}
	for _, e := range events {
		if e.At.After(feed.Updated) {
			feed.Updated = e.At
		}
		feed.Entries = append(feed.Entries, atomEntry{
			// The same at any address, and different in another store.
			ID:    fmt.Sprintf("urn:mcpsonde:event:%d:%.8x", e.ID, sha256.Sum256(fmt.Append(nil, e.Server, e.At.UnixMicro()))),
			Title: visible.Line(describe.EventTitle(e)), Updated: e.At, Summary: visible.Line(describe.EventSummary(e)),
			Links: []atomLink{{"alternate", origin + describe.EventLink(e)}},
		})
	}
	body, err := xml.MarshalIndent(feed, "", " ")
	if err != nil {
		return err
	}
	v.w.Header().Set("Content-Type", "application/atom+xml; charset=utf-8")
	_, _ = fmt.Fprintf(v.w, "%s%s\n", xml.Header, body) // the reader has gone
	return nil
}

func (v *visit) origin() string {
	switch {
	case v.PublicURL != "":
		return strings.TrimSuffix(v.PublicURL, "/")
	case v.overTLS():
		return "https://" + v.r.Host
	}
	return "http://" + v.r.Host
}
