package npm

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"hash"
	"io"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// largestDocument bounds a registry's description of one package.
const largestDocument = 256 << 20

// packument is a registry's description of a package and all its releases.
type packument struct {
	Tags        map[string]string          `json:"dist-tags"`
	Versions    map[string]json.RawMessage `json:"versions"`
	Time        map[string]json.RawMessage `json:"time"`
	Maintainers observation.Value          `json:"maintainers"`
}

// release is what a registry said of one version. It is kept between probes.
type release struct {
	Version, Latest               string
	Document                      observation.Value
	Maintainers, Tags             []string
	PublishedAt, FirstPublishedAt time.Time
	At                            time.Time
}

func (r *registries) documentOf(name string) string {
	return r.of(name).String() + strings.Replace(name, "/", "%2f", 1)
}

func (r *registries) document(ctx context.Context, name string) (body []byte, err error) {
	err = outbound.Fetch(
		ctx,
		r.client,
		r.documentOf(name),
		http.Header{"Accept": {"application/json"}},
		func(response *http.Response) (err error) {
			body, err = io.ReadAll(io.LimitReader(response.Body, largestDocument))
			return err
		},
	)
	return body, err
}

func (r *registries) packument(ctx context.Context, name string) (p packument, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	body, err := r.document(ctx, name)
	if err == nil {
		err = decodeAsNode(body, &p)
	}
	if err == nil && len(p.Versions) == 0 {
		err = outbound.ErrNotFound
	}
	if err != nil {
		return p, fmt.Errorf("looking up %s in the npm registry: %w", name, err)
	}
	return p, nil
}

// entry returns the registry's copy of a release's package.json, or nothing if there is no such release.
func (p packument) entry(version string) (observation.Value, error) {
	if p.Versions[version] == nil {
		return observation.Value{}, nil
	}
	doc, err := observation.ParseValue(p.Versions[version], observation.MaxDepth)
	return doc.LastOfRepeats(), err
}

func (p packument) releases() []observation.Release {
	all := make([]observation.Release, 0, len(p.Versions))
	for version := range p.Versions {
		all = append(all, observation.Release{Version: version, PublishedAt: p.published(version)})
	}
	observation.SortReleases(observation.NPM, all)
	return all
}

func (p packument) published(version string) (at time.Time) {
	_ = json.Unmarshal(p.Time[version], &at) // the zero time means unknown
	return at.UTC()
}

func (p packument) latest() string {
	if version := p.Tags["latest"]; p.Versions[version] != nil {
		return version
	}
	all := p.releases()
	return all[len(all)-1].Version
}

// pick returns the version that a version or tag names, or the latest for "".
func (p packument) pick(name, wanted string) (string, error) {
	version := wanted
	if wanted == "" {
		version = p.latest()
	} else if p.Versions[wanted] == nil {
		version = cmp.Or(p.Tags[wanted], strings.TrimPrefix(wanted, "v"))
	}
	if p.Versions[version] == nil {
		return "", fmt.Errorf("version %s of %s: %w (the latest is %s)", wanted, name, outbound.ErrNotFound, p.latest())
	}
	return version, nil
}

// lookUp fetches the document that lists a package's releases.
func (s *Source) lookUp(ctx context.Context, name string) (packument, error) {
	r, err := s.registries(ctx)
	if err != nil {
		return packument{}, err
	}
	return r.packument(ctx, name)
}

// Releases implements [source.Lister].
func (s *Source) Releases(ctx context.Context, name, wanted string) (source.Releases, error) {
	p, err := s.lookUp(ctx, name)
	if err != nil {
		return source.Releases{}, err
	}
	version, err := p.pick(name, wanted)
	return source.Releases{All: p.releases(), Latest: version, Offered: p.offered(), Tags: p.namedTags()}, err
}

// namedTags returns the version that each tag other than latest names.
func (p packument) namedTags() map[string]string {
	tags := map[string]string{}
	for tag, version := range p.Tags {
		if tag != "latest" && p.Versions[version] != nil {
			tags[tag] = version
		}
	}
	return tags
}

func (p packument) offered() map[string][]string {
	offered := make(map[string][]string, len(p.Versions))
	for version, document := range p.Versions {
		var entry struct {
			Dist struct{ Integrity, Shasum string }
		}
		_ = json.Unmarshal(document, &entry) // then it has no digest, and cannot be probed
		offered[version] = nil
		if digest, _ := strongest(entry.Dist.Integrity, entry.Dist.Shasum); digest != "" {
			offered[version] = []string{digest}
		}
	}
	return offered
}

// resolve finds the release that a version or tag names.
func (r *registries) resolve(ctx context.Context, name, wanted string) (*release, error) {
	p, err := r.packument(ctx, name)
	if err != nil {
		return nil, err
	}
	version, err := p.pick(name, wanted)
	if err != nil {
		return nil, err
	}
	doc, err := p.entry(version)
	if err != nil {
		return nil, fmt.Errorf("the npm registry's entry for %s@%s: %w", name, version, err)
	}
	found := &release{
		Version:     version,
		Latest:      p.latest(),
		Document:    doc.Without("readme"),
		PublishedAt: p.published(version),
		At:          time.Now().UTC(),
	}
	for tag, named := range p.namedTags() {
		if named == version {
			found.Tags = append(found.Tags, tag)
		}
	}
	slices.Sort(found.Tags)
	// A release's own list says who could publish at the time.
	found.Maintainers = people(doc.Get("maintainers"))
	if len(found.Maintainers) == 0 {
		found.Maintainers = people(p.Maintainers)
	}
	for key := range p.Time {
		if at := p.published(key); !at.IsZero() && (found.FirstPublishedAt.IsZero() || at.Before(found.FirstPublishedAt)) {
			found.FirstPublishedAt = at
		}
	}
	return found, nil
}

// textOr reads a field that is either a string or an object that holds one.
func textOr(v observation.Value, key string) string { return cmp.Or(v.Str(), v.Get(key).Str()) }

func people(list observation.Value) (names []string) {
	for _, person := range list.Items {
		if name, _, _ := strings.Cut(textOr(person, "name"), " <"); name != "" {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// describe sets the facts that only a registry knows.
func (r *release) describe(facts *observation.Package) {
	doc, dist := r.Document, r.Document.Get("dist")
	facts.PublishedAt, facts.FirstPublishedAt, facts.Maintainers = r.PublishedAt, r.FirstPublishedAt, r.Maintainers
	facts.Latest, facts.Tags, facts.AskedAt = r.Latest, r.Tags, r.At
	facts.Publisher = textOr(doc.Get("_npmUser"), "name")
	facts.TrustedPublisher = doc.Get("_npmUser").Get("trustedPublisher").Type == observation.Object
	facts.Commit, facts.Deprecated = doc.Get("gitHead").Str(), doc.Get("deprecated").Str()
	if doc.Get("deprecated").BoolOr(false) {
		facts.Deprecated = "deprecated"
	}
	// Mirrors drop signatures and attestations alike. Only where the one is
	// served does the lack of the other mean anything.
	switch {
	case dist.Get("attestations").Type == observation.Object:
		facts.Provenance = &observation.Provenance{Status: observation.ProvenanceUnverified}
	case dist.Get("signatures").Exists():
		facts.Provenance = &observation.Provenance{Status: observation.ProvenanceNone}
	}
}

func (r *release) answer(name string) observation.Answer {
	return observation.Answer{
		Source: "npm",
		Query:  name + "@" + r.Version,
		At:     r.At,
		Body:   observation.Raw(r.Document.String()),
	}
}

// integrity returns the strongest digest that the registry gives, or "".
func (r *release) integrity() (digest string, algorithm func() hash.Hash) {
	dist := r.Document.Get("dist")
	return strongest(dist.Get("integrity").Str(), dist.Get("shasum").Str())
}

func strongest(integrity, shasum string) (digest string, algorithm func() hash.Hash) {
	digests := strings.Fields(integrity)
	if sum, err := hex.DecodeString(shasum); err == nil && len(sum) > 0 {
		digests = append(digests, "sha1-"+base64.StdEncoding.EncodeToString(sum))
	}
	for _, known := range []struct {
		prefix string
		new    func() hash.Hash
	}{{"sha512-", sha512.New}, {"sha384-", sha512.New384}, {"sha256-", sha256.New}, {"sha1-", sha1.New}} {
		if i := slices.IndexFunc(digests, func(d string) bool { return strings.HasPrefix(d, known.prefix) }); i >= 0 {
			return digests[i], known.new
		}
	}
	return "", nil
}

// download saves a release's tarball, and checks it against the registry's digest.
func (r *registries) download(ctx context.Context, rel *release, file string, limits archive.Limits) error {
	want, algorithm := rel.integrity()
	if want == "" {
		return fmt.Errorf("the npm registry gives no digest for version %s, so its tarball cannot be verified", rel.Version)
	}
	err := outbound.Fetch(
		ctx,
		r.client,
		rel.Document.Get("dist").Get("tarball").Str(),
		nil,
		func(response *http.Response) error {
			sum := algorithm()
			if err := source.Save(file, sum, response.Body, limits); err != nil {
				return err
			}
			_, encoded, _ := strings.Cut(want, "-")
			if expected, _ := base64.StdEncoding.DecodeString(encoded); !bytes.Equal(expected, sum.Sum(nil)) {
				return fmt.Errorf("it does not match the registry's own digest %s", want)
			}
			return nil
		},
	)
	if err != nil {
		return fmt.Errorf("downloading the tarball of version %s: %w", rel.Version, err)
	}
	return nil
}
