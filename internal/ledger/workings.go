package ledger

import (
	"cmp"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/internal/ledger/store"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The observations that are kept in memory while a history is gone through.
const mostKept, mostKeptBytes = 2*mostOpen + 8, 2 * mostOpenBytes

// workings holds what has been worked out about one server, each result under a
// name for all that it depends on. So it stays true from one transaction to the
// next, whatever was stored in between.
type workings struct {
	policy     string
	bench      *policies.Bench
	traces     map[string]traced
	judgements map[string]store.Judgement
	// kept has the least recently used first.
	kept []keptObservation
}

type traced struct {
	policies.Trace
	facts store.Facts
}

type keptObservation struct {
	probe probeID
	*observation.Observation
}

// probeID names the probe whose observation a point holds.
type probeID struct {
	seq, touched, at int64
	version          string
	lane             lane
}

func probeOf(p *store.Point) probeID {
	return probeID{p.Seq, p.Touched, p.LastSeen.UnixMicro(), p.Version, laneOf(p)}
}

func (l *Ledger) newWorkings() *workings {
	return &workings{
		policy: l.Policy.Digest(), bench: l.Policy.Bench(),
		traces: map[string]traced{}, judgements: map[string]store.Judgement{},
	}
}

func (w *workings) recall(p *store.Point) *observation.Observation {
	i := slices.IndexFunc(w.kept, func(k keptObservation) bool { return k.probe == probeOf(p) })
	if i < 0 {
		return nil
	}
	used := w.kept[i]
	w.kept = append(slices.Delete(w.kept, i, i+1), used)
	return used.Observation
}

func (w *workings) keep(p *store.Point, o *observation.Observation) {
	w.kept = slices.DeleteFunc(w.kept, func(k keptObservation) bool { return k.probe == probeOf(p) })
	w.kept = append(w.kept, keptObservation{probeOf(p), o})
}

// trim bounds the memory in use, between two points. It spares an observation
// that is not stored yet.
func (w *workings) trim(unstored *observation.Observation) {
	size := 0
	for _, k := range w.kept {
		size += sizeOf(k.Observation)
	}
	count := len(w.kept)
	w.kept = slices.DeleteFunc(w.kept, func(k keptObservation) bool {
		if k.Observation == unstored || count <= 2 || count <= mostKept && size <= mostKeptBytes {
			return false
		}
		count, size = count-1, size-sizeOf(k.Observation)
		w.bench.Forget(k.Observation)
		return true
	})
}

func sizeOf(o *observation.Observation) (bytes int) {
	for _, l := range o.Listings {
		m := l.Manifest
		for _, list := range []observation.List{m.Tools, m.Prompts, m.Resources, m.ResourceTemplates} {
			for _, page := range list.Pages {
				bytes += len(page)
			}
		}
	}
	return bytes
}

func factsOf(o *observation.Observation) store.Facts {
	facts := store.Facts{Size: sizeOf(o)}
	if p := o.Package; p != nil {
		if facts.Publisher, facts.PackagedAt = p.Publisher, p.PublishedAt; p.Provenance != nil {
			status := p.Provenance.Status
			facts.Attested = new(status == observation.ProvenanceVerified || status == observation.ProvenanceUnverified)
		}
	}
	// A Python package with others beside it is still that package.
	if alone, _, with := strings.Cut(o.Server, "+"); with && strings.HasPrefix(alone, "pypi:") {
		facts.Target = store.Target{Server: alone, Version: o.Version}
	} else if o.Registry != nil && o.Registry.Target != "" {
		if t, err := prober.ParseTarget(o.Registry.Target); err == nil && t.Server() != o.Server {
			facts.Target = store.Target{Server: t.Server(), Version: cmp.Or(resolved(o), t.Version())}
		}
	}
	return facts
}

// resolved returns the version that a package's registry gave for an entry,
// which may name a tag, no version, or another spelling of one.
func resolved(o *observation.Observation) string {
	for _, a := range o.Answers {
		if o.Package != nil && a.Source == string(o.Package.Ecosystem) && strings.Contains(a.Query, "@") {
			return a.Query[strings.LastIndex(a.Query, "@")+1:]
		}
	}
	return ""
}
