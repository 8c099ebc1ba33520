package lockfile

import "github.com/mcpsonde/mcpsonde/prober/observation"

// keepApps records what a client with MCP Apps was shown, and what it was asked for.
func (e *Entry) keepApps(o *observation.Observation, surfaces []observation.Surface) {
	shown := o.AppsListing()
	if shown < 0 || !surfaces[shown].Tools.Known || o.Replies == nil {
		return
	}
	if steady := o.SteadyDigests(surfaces); steady[shown] != steady[0] {
		e.AppsManifest = new(manifestOf(surfaces[shown]))
	}
	e.Replies = o.Replies.Requests()
}

// restoreApps gives an observation what [Entry.keepApps] took from one.
func (e Entry) restoreApps(o *observation.Observation) {
	if e.Replies == nil {
		return
	}
	if e.AppsManifest != nil {
		o.Listings = append(o.Listings, observation.Listing{
			Client: observation.AppsClient, Apps: true, Manifest: e.AppsManifest.recorded(),
		})
	}
	o.Askings = []observation.Asking{{}, {Client: observation.AppsClient, Listing: len(o.Listings) - 1}}
	// A file that was merged by hand may be in any order.
	o.Replies = (&observation.Replies{}).With(e.Replies)
}

// manifests returns every listing that was locked, the plain client's first.
func (e Entry) manifests() []observation.Manifest {
	all := []observation.Manifest{e.Manifest.recorded()}
	if e.AppsManifest != nil {
		all = append(all, e.AppsManifest.recorded())
	}
	return all
}
