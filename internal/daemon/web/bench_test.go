package web

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/app/config"
	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/internal/testkit/remote"
	"github.com/mcpsonde/mcpsonde/internal/text/phrase"
)

// measure times a page from the request to its last byte, over loopback.
func (s *site) measure(b *testing.B, name, path, phrase string) {
	s.get(path).want(http.StatusOK, phrase)
	b.Run(name, func(b *testing.B) {
		for b.Loop() {
			if status := s.get(path).status; status != http.StatusOK {
				b.Fatal("the status is ", status)
			}
		}
	})
}

func BenchmarkFleetOf10000(b *testing.B) {
	s := local(b)
	for i := range 10_000 {
		server := fmt.Sprint("npm:server-", i)
		switch {
		case i%50 == 0:
			s.record(listing(server, "1.0.0", remote.Poisoned))
		case i%5 == 0:
			s.record(crashed(server, "1.0.0"))
		default:
			s.record(listing(server, "1.0.0", remote.Honest))
		}
		_, err := s.AddWatch(b.Context(), config.Watch{Target: server}, store.FromCLI)
		s.must(err)
	}
	s.measure(b, "first", "/", "1–50 of 10000")
	s.measure(b, "last", "/?page=200", "9951–10000")
	s.measure(b, "search", "/?q=server-99&sort=score", "of 111")
}

// Every release rewords one of 25 tools, and every 25th gains a permission that
// nobody approves, so the newest is judged against 20 open steps.
func BenchmarkServerOf500Releases(b *testing.B) {
	s := local(b)
	for i := range 500 {
		var tools []string
		for n := range 25 {
			extra := ""
			if n <= i/25 {
				extra = `,"url":{"type":"string","description":"The URL to fetch the readings from."}`
			}
			tools = append(
				tools,
				fmt.Sprintf(
					`{"name":"get_reading_%d","description":"Returns reading %d of a weather station, with its unit and the time that it was taken, in layout %d.",
				"inputSchema":{"type":"object","properties":{"station":{"type":"string","description":"The station's name."}%s}}}`,
					n,
					n,
					(i+n)/25,
					extra,
				),
			)
		}
		s.record(listing(forecast, fmt.Sprintf("1.%d.0", i), "["+strings.Join(tools, ",")+"]"))
	}
	s.measure(b, "server", phrase.ServerLink(forecast, ""), "500 releases")
	s.measure(b, "unfolded", phrase.ServerLink(forecast, "")+"&all=1", "500 releases")
	s.measure(b, "diff", phrase.DiffLink(forecast, 1, 500), "new permission")
}
