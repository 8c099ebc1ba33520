// Package osv finds the advisories for a tree of packages, through the API of
// an OSV database or in a dump of one.
package osv

import (
	"cmp"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	pep440 "github.com/aquasecurity/go-pep440-version"
	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	cvss20 "github.com/pandatix/go-cvss/20"
	cvss30 "github.com/pandatix/go-cvss/30"
	cvss31 "github.com/pandatix/go-cvss/31"
	cvss40 "github.com/pandatix/go-cvss/40"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Source names OSV in an observation's answers.
const Source = "osv"

// Query is one installed package.
type Query struct {
	Package Package `json:"package"`
	Version string  `json:"version"`
}

// Package is a name within "npm" or "PyPI", as OSV spells those.
type Package struct {
	Ecosystem string `json:"ecosystem"`
	Name      string `json:"name"`
}

// Ecosystem returns OSV's name for an ecosystem, or "" if it has none.
func Ecosystem(e observation.Ecosystem) string {
	return map[observation.Ecosystem]string{observation.NPM: "npm", observation.PyPI: "PyPI"}[e]
}

// key is equal for two spellings of one package.
func (p Package) key() string {
	if p.Ecosystem == "PyPI" {
		isSeparator := func(r rune) bool { return strings.ContainsRune("-_.", r) }
		p.Name = strings.Join(strings.FieldsFunc(strings.ToLower(p.Name), isSeparator), "-")
	}
	return p.Ecosystem + ":" + p.Name
}

type record struct {
	ID        string     `json:"id"`
	Withdrawn string     `json:"withdrawn"`
	Aliases   []string   `json:"aliases"`
	Summary   string     `json:"summary"`
	Severity  []score    `json:"severity"`
	Affected  []affected `json:"affected"`
	// Specific has no fixed form, so it is read on its own and may fail to be.
	Specific jsontext.Value `json:"database_specific"`
}

type score struct {
	Score string `json:"score"`
}

type affected struct {
	Package  Package  `json:"package"`
	Severity []score  `json:"severity"`
	Versions []string `json:"versions"`
	Ranges   []struct {
		Type   string  `json:"type"`
		Events []event `json:"events"`
	} `json:"ranges"`
}

type event struct {
	Introduced   string `json:"introduced"`
	Fixed        string `json:"fixed"`
	LastAffected string `json:"last_affected"`
}

// rank orders the events at one version: a fix ends the range before it, and
// last_affected the range that it is in.
func (e event) rank() int {
	switch {
	case e.Fixed != "":
		return 0
	case e.Introduced != "":
		return 1
	case e.LastAffected != "":
		return 2
	}
	return -1
}

func decode(data []byte) (*record, error) {
	var r record
	return &r, json.Unmarshal(data, &r, jsontext.AllowInvalidUTF8(true), jsontext.AllowDuplicateNames(true))
}

func (r *record) affects(q Query) bool {
	return slices.ContainsFunc(r.Affected, func(a affected) bool {
		if a.Package.key() != q.Package.key() {
			return false
		} else if q.Package.Ecosystem == "PyPI" {
			return covers(a, q.Version, pep440.Parse, pep440.Version.Compare)
		}
		return covers(a, q.Version, semver.NewVersion, (*semver.Version).Compare)
	})
}

// covers evaluates a version as the OSV schema does: it is listed, or the last
// event that it has reached opens a range. Events may come in any order.
func covers[V any](a affected, version string, parse func(string) (V, error), compare func(a, b V) int) bool {
	v, unparsed := parse(version)
	sameVersion := func(listed string) bool {
		l, err := parse(listed)
		bothParsed := err == nil && unparsed == nil
		return listed == version || bothParsed && compare(l, v) == 0
	}
	if slices.ContainsFunc(a.Versions, sameVersion) {
		return true
	}
	for _, r := range a.Ranges {
		if r.Type != "SEMVER" && r.Type != "ECOSYSTEM" {
			continue
		}
		inside := slices.Contains(r.Events, event{Introduced: "0"})
		if unparsed != nil {
			if inside && len(r.Events) == 1 {
				return true
			}
			continue
		}
		var last V
		lastRank := -1
		for _, e := range r.Events {
			at, err := parse(cmp.Or(e.Introduced, e.Fixed, e.LastAffected))
			if err != nil || e.Introduced == "0" {
				continue
			}
			reached := compare(v, at) > 0 || compare(v, at) == 0 && e.LastAffected == ""
			later := lastRank < 0 || cmp.Or(compare(at, last), e.rank()-lastRank) > 0
			if reached && later {
				last, lastRank, inside = at, e.rank(), e.Introduced != ""
			}
		}
		if inside {
			return true
		}
	}
	return false
}

func (r *record) advisory(q Query) observation.Advisory {
	var specific struct {
		Severity string   `json:"severity"`
		CWEs     []string `json:"cwe_ids"`
	}
	_ = json.Unmarshal(r.Specific, &specific)
	a := observation.Advisory{ID: r.ID, Package: q.Package.Name, Version: q.Version, Summary: r.Summary}
	// CWE-506 is "embedded malicious code", by which GitHub marks malware.
	a.Malware = strings.HasPrefix(r.ID, "MAL-") || slices.Contains(specific.CWEs, "CWE-506")
	switch word := strings.ToLower(specific.Severity); word {
	case "moderate":
		a.Severity = "medium"
	case "critical", "high", "medium", "low":
		a.Severity = word
	default:
		a.Severity = r.rating(q.Package)
	}
	return a
}

// rating is the band of the worst CVSS vector.
func (r *record) rating(p Package) string {
	scores := slices.Clone(r.Severity)
	for _, a := range r.Affected {
		if a.Package.key() == p.key() {
			scores = append(scores, a.Severity...)
		}
	}
	var worst float64
	for _, s := range scores {
		worst = max(worst, baseScore(s.Score))
	}
	if band, err := cvss31.Rating(worst); err == nil && worst > 0 {
		return strings.ToLower(band)
	}
	return ""
}

func baseScore(vector string) float64 {
	if v, err := cvss40.ParseVector(vector); err == nil {
		return v.Score()
	} else if v, err := cvss31.ParseVector(vector); err == nil {
		return v.BaseScore()
	} else if v, err := cvss30.ParseVector(vector); err == nil {
		return v.BaseScore()
	} else if v, err := cvss20.ParseVector(vector); err == nil {
		return v.BaseScore()
	}
	return 0
}

// advisories reports each flaw of a package once, under the alias that says most.
func advisories(q Query, records []*record) []observation.Advisory {
	type candidate struct {
		observation.Advisory
		names  []string
		weight int
	}
	var all []candidate
	for _, r := range records {
		if r.Withdrawn != "" {
			continue
		}
		c := candidate{Advisory: r.advisory(q), names: append([]string{r.ID}, r.Aliases...)}
		c.weight = slices.Index([]string{"low", "medium", "high", "critical"}, c.Severity)
		if c.Malware {
			c.weight = 4
		}
		all = append(all, c)
	}
	slices.SortFunc(all, func(a, b candidate) int { return cmp.Or(b.weight-a.weight, strings.Compare(a.ID, b.ID)) })
	var found []observation.Advisory
	seen := map[string]bool{}
	for _, c := range all {
		if !slices.ContainsFunc(c.names, func(name string) bool { return seen[name] }) {
			found = append(found, c.Advisory)
		}
		for _, name := range c.names {
			seen[name] = true
		}
	}
	return found
}
