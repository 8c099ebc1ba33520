package osv

import (
	"context"
	"fmt"
	"net/http"
	"net/url"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// OfficialDumps is the address under which OSV publishes ECOSYSTEM/all.zip.
const OfficialDumps = "https://osv-vulnerabilities.storage.googleapis.com"

const (
	// A copy older than dumpFresh is renewed in the background, and one older than dumpUsable is no answer.
	dumpFresh, dumpUsable = time.Hour, 24 * time.Hour
	// closingGrace is how long a command that has finished waits for a renewal.
	closingGrace = 2 * time.Second

	dumpQuery = "published dump"
)

// Published answers from copies of OSV's published dumps, so that no package is named to anybody.
type Published struct {
	dir     string
	outages cache.Notes

	// renewalCtx ends the renewals in the background.
	renewalCtx context.Context
	cancel     context.CancelFunc
	renewals   sync.WaitGroup

	mu sync.Mutex
	// renewing and refreshed are by address. The latter is when a refresh last succeeded here.
	renewing  map[string]bool
	refreshed map[string]time.Time
}

// NewPublished keeps its copies under dir, and notes in outages when their source is down.
func NewPublished(dir string, outages cache.Notes) *Published {
	renewalCtx, cancel := context.WithCancel(context.Background())
	return &Published{
		dir:        dir,
		outages:    outages,
		renewalCtx: renewalCtx,
		cancel:     cancel,
		renewing:   map[string]bool{},
		refreshed:  map[string]time.Time{},
	}
}

// Close gives the renewals a moment to finish, and ends them.
func (p *Published) Close() {
	timer := time.AfterFunc(closingGrace, p.cancel)
	defer timer.Stop()
	p.renewals.Wait()
	p.cancel()
}

// DumpRequest is a question about packages of one ecosystem.
type DumpRequest struct {
	Base    *url.URL
	HTTP    *http.Client
	Queries []Query
	// Refresh waits for the newest dump, unless this process got it within the hour.
	Refresh  bool
	Progress func(string)
}

// Find returns the advisories, having waited for a download if there is no usable copy.
// If that fails they are nil, and the last answer holds the error.
func (p *Published) Find(ctx context.Context, r DumpRequest) (*observation.Advisories, []observation.Answer) {
	if len(r.Queries) == 0 {
		return &observation.Advisories{At: time.Now().UTC()}, nil
	}
	ecosystem := r.Queries[0].Package.Ecosystem
	public := *r.Base
	public.User = nil // a new password should not cost a new download
	dir := filepath.Join(p.dir, ecosystem+"-"+cache.Key(public.String()))
	c := localCopy{
		address: r.Base.JoinPath(ecosystem, dumpFile).String(),
		client:  r.HTTP,
		dir:     dir,
		shared:  cache.New(dir),
	}

	var failed []observation.Answer
	age := time.Since(c.state().Checked)
	switch {
	case age > dumpUsable || r.Refresh && !p.justRefreshed(c):
		slow := time.AfterFunc(time.Second, func() {
			r.Progress("downloading OSV's dump for " + ecosystem + ", so that no name from your registry leaves this host")
		})
		failed = p.refresh(ctx, c)
		slow.Stop()
	case age > dumpFresh:
		p.renewLater(c)
	}
	found, answers, err := c.find(ctx, r.Queries)
	if err != nil && failed == nil {
		failed = []observation.Answer{failure(fmt.Errorf("reading its dump: %w", err))}
	}
	// An old copy cannot vouch for a package, but what it knows to be malware still is.
	isMalware := func(a observation.Advisory) bool { return a.Malware }
	tooOld := found != nil && failed != nil && time.Since(found.At) > dumpUsable
	if tooOld && !slices.ContainsFunc(found.Found, isMalware) {
		return nil, failed
	}
	return found, append(answers, failed...)
}

func (p *Published) justRefreshed(c localCopy) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return time.Since(p.refreshed[c.address]) < dumpFresh
}

func (p *Published) refresh(ctx context.Context, c localCopy) (failed []observation.Answer) {
	failed = c.update(ctx, p.outages)
	if failed != nil {
		return failed
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.refreshed[c.address] = time.Now()
	return nil
}

func (p *Published) renewLater(c localCopy) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.renewing[c.address] {
		return
	}
	p.renewing[c.address] = true
	p.renewals.Go(func() {
		p.refresh(p.renewalCtx, c) // after a failure the next probe tries again, and in the end waits for it
		p.mu.Lock()
		defer p.mu.Unlock()
		delete(p.renewing, c.address)
	})
}

func failure(err error) observation.Answer {
	return observation.Answer{Source: Source, Query: dumpQuery, At: time.Now().UTC(), Error: fmt.Sprintf("%.300s", err)}
}
