package main

import (
	"net/http"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/ledger"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
	"github.com/mcpsonde/mcpsonde/policies"
)

func TestPoliciesThroughTheAPIAndThePage(t *testing.T) {
	t.Parallel()
	server := remote.Start(t, remote.Honest)
	d := program.NewHost(t, "MCPSONDE_ALLOW_PRIVATE=1").Serve()
	for range 3 {
		awaitJob(t, d, post(d, server.URL).ID)
	}
	program.Call[ledger.Decided](
		d,
		http.StatusCreated,
		http.MethodPost,
		"/reviews",
		`{"server": "`+server.URL+`", "worked": true}`,
	)
	report := "/report?server=" + server.URL
	if plain := program.Get[policies.Report](d, report+"&policy=six-check"); plain.Views != nil {
		t.Errorf("views that nobody asked for: %+v", plain.Views)
	}
	v := program.Get[policies.Report](d, report+"&policy=controls,coverage&policy=quality").Views
	// Activity is unknown, it works, and its one review is good.
	if v.Scorecard != nil || v.Controls.State != "unverified" || v.Quality.Score != 16+11+20 ||
		v.Coverage.Dimensions[4].Detail != "It answered 3 of 3 probes." {
		t.Errorf("controls %s, quality %d, coverage %+v", v.Controls.State, v.Quality.Score, v.Coverage.Dimensions[4])
	}
	if status, _ := d.Do(http.MethodGet, "/api/v1"+report+"&policy=other", ""); status/100 != 4 {
		t.Errorf("an unknown policy gives %d", status)
	}
	_, page := d.Do(http.MethodGet, phrase.ServerLink(server.URL, "")+"&policy=all", "")
	for _, title := range []string{"Controls", "Coverage", "Quality", "Scorecard"} {
		if !strings.Contains(page, "<h2>"+title) {
			t.Errorf("the page does not show %s", title)
		}
	}
}
