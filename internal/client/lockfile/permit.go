package lockfile

import (
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/trust/permit"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Answer says whether the file holds a release that the question asks about.
func (f *File) Answer(q permit.Question) permit.Answer {
	var fitting []Entry
	for _, e := range f.Servers {
		if e.answers(q) {
			fitting = append(fitting, e)
		}
	}
	a := permit.Answer{Server: q.Server, Version: q.Version}
	if len(fitting) == 0 {
		a.Unknown, a.Code, a.Message = true, "not_locked", "It is not in the lock file."
		return a
	}
	var releases []observation.Release
	for _, e := range fitting {
		releases = append(releases, observation.Release{Version: e.Version})
	}
	ecosystem, _, _ := strings.Cut(q.Server, ":")
	observation.SortReleases(observation.Ecosystem(ecosystem), releases)
	a.Version = releases[len(releases)-1].Version
	a.Allowed, a.Code, a.Message, a.Evidence = true, "locked", "It is in the lock file.", &permit.Evidence{}
	for _, e := range fitting {
		if e.Version == a.Version {
			e.addTo(a.Evidence)
		}
	}
	return a
}

// answers reports whether a question asks about the entry. For a tag, that is the entry which was locked by it.
func (e Entry) answers(q permit.Question) bool {
	if e.Server != q.Server {
		return false
	}
	if tag := q.Tag(); tag != "" {
		target, err := prober.ParseTarget(e.Target)
		return err == nil && target.Version() == tag
	}
	return q.Admits(e.Version, e.Integrity)
}

func (e Entry) addTo(evidence *permit.Evidence) {
	request := prober.Request{Program: e.Bin}
	request.Target, _ = prober.ParseTarget(e.Target) // one that is invalid has no extras
	evidence.AddLaunch(e.Origin, request.Recipe(), e.Tree)
	if len(evidence.Manifests) == 0 {
		evidence.Integrity, evidence.ListedAt = e.Integrity, e.ListedAt
	}
	evidence.Manifests = append(evidence.Manifests, e.manifests()...)
	evidence.Volatile = append(evidence.Volatile, e.Volatile...)
}
