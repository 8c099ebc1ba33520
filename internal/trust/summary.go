package trust

import (
	"slices"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// summary is where a server's facts and decisions leave it.
type summary struct {
	// tags holds the Tagged facts, oldest first.
	tags []Fact
	// namedTags holds the NamedTag facts by tag, oldest first.
	namedTags map[string][]Fact
	// unavailable holds, by version, why the evidence does not count for a release.
	unavailable map[string]unavailability
	// names holds the server's own Names facts, oldest first.
	names []Fact
	// advised is by tree, and malware by version.
	advised, malware map[string]*observation.Advisories
	// upgraded is the Upgraded fact, or the zero value.
	upgraded Fact
	// excused holds, by tree, the time of an Excused fact.
	excused map[string]time.Time
	// unrepeatable holds, by version, the cause of an Unrepeatable fact.
	unrepeatable map[string]string
	// decisions are the server's own and those attached to it, oldest first. Their
	// versions and points are this server's.
	decisions []Decision
}

// unavailability is a Gone, Replaced or Unreached fact that has not ended. The zero value is none.
type unavailability struct {
	kind     FactKind
	at       time.Time
	cause    string
	failures int
}

func summarise(server string, records Records) summary {
	s := summary{
		unavailable:  map[string]unavailability{},
		excused:      map[string]time.Time{},
		namedTags:    map[string][]Fact{},
		unrepeatable: map[string]string{},
		advised:      map[string]*observation.Advisories{},
		malware:      map[string]*observation.Advisories{},
	}
	var links []Fact
	for _, f := range records.Facts {
		if f.Server == server {
			s.note(f)
		} else {
			links = append(links, f)
		}
	}
	for _, d := range records.Decisions {
		if d.Server == server {
			s.decisions = append(s.decisions, d)
		} else {
			s.decisions = append(s.decisions, attach(d, links)...)
		}
	}
	return s
}

func (s *summary) note(f Fact) {
	switch f.Kind {
	case Tagged:
		s.tags = append(s.tags, f)
	case NamedTag:
		s.namedTags[f.Tag] = append(s.namedTags[f.Tag], f)
	case Gone, Replaced:
		s.unavailable[f.Version] = unavailability{kind: f.Kind, at: f.At, cause: f.Cause}
	case Unreached:
		n, known := s.unavailable[f.Version]
		if !known {
			n = unavailability{kind: Unreached, at: f.At}
		}
		n.cause = f.Cause
		n.failures += f.Failures
		s.unavailable[f.Version] = n
	case Offered:
		delete(s.unavailable, f.Version)
	case Names:
		s.names = append(s.names, f)
	case Advised:
		s.advised[f.Tree] = f.Advisories
	case Malware:
		s.malware[f.Version] = f.Advisories
	case Upgraded:
		s.upgraded = f
	case Excused:
		s.excused[f.Tree] = f.At
	case Unrepeatable:
		s.unrepeatable[f.Version] = f.Cause
	case Spells:
		// It bears only on its target.
	}
}

// tag returns the last Tagged fact, or the zero value.
func (s *summary) tag() Fact { return lastFact(s.tags, func(Fact) bool { return true }) }

// lastFact returns the last that matches, or the zero value.
func lastFact(facts []Fact, matches func(Fact) bool) Fact {
	for _, f := range slices.Backward(facts) {
		if matches(f) {
			return f
		}
	}
	return Fact{}
}
