package store

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// An observation is stored as a core and the bulky parts that tend to repeat
// between probes and releases, each once, under the digest of its JSON.
const corePlace, dependenciesPlace, filesPlace = "core", "dependencies", "files"

// part is a field of an observation that is stored apart from the core.
type part struct {
	place string
	take  func() ([]byte, error) // encodes the field and clears it
	fill  func([]byte) error
}

func partAt[T any](place string, field *T) part {
	return part{
		place: place,
		take: func() ([]byte, error) {
			data, err := json.Marshal(field)
			*field = *new(T)
			return data, err
		},
		fill: func(data []byte) error { return json.Unmarshal(data, field) },
	}
}

func partsOf(o *observation.Observation) []part {
	parts := []part{partAt("code", &o.Code)}
	for i := range o.Listings {
		parts = append(parts, partAt(fmt.Sprint("manifest ", i), &o.Listings[i].Manifest))
	}
	for i := range o.Answers {
		if o.Answers[i].Error == "" {
			parts = append(parts, partAt(fmt.Sprint("answer ", i), &o.Answers[i].Body))
		}
	}
	if o.Package != nil {
		parts = append(parts, partAt(dependenciesPlace, &o.Package.Dependencies))
	}
	if o.Package != nil && o.Examination > 0 {
		parts = append(parts, partAt("tree", &o.Package.Tree))
	}
	if o.Files != nil {
		parts = append(parts, partAt(filesPlace, &o.Files.List))
	}
	return parts
}

// PutObservation stores the observation of a stored point, in place of any
// that it had.
func (tx *Tx) PutObservation(ctx context.Context, p *trust.Point, o *observation.Observation) error {
	const query = `DELETE FROM parts WHERE server = $1 AND seq = $2 RETURNING digest`
	replaced, err := column[string](ctx, tx.Reader, query, p.Server, p.Seq)
	if err != nil {
		return err
	}
	core := *o
	core.Listings, core.Answers = slices.Clone(o.Listings), slices.Clone(o.Answers)
	if o.Package != nil {
		core.Package = new(*o.Package)
	}
	if o.Files != nil {
		core.Files = new(*o.Files)
	}
	for _, part := range append(partsOf(&core), partAt(corePlace, &core)) {
		data, err := part.take()
		if err != nil {
			return err
		}
		digest, err := tx.putBlob(ctx, data)
		if err != nil {
			return err
		}
		_, err = tx.exec(ctx, insert("parts", "server, seq, place, digest"), p.Server, p.Seq, part.place, digest)
		if err != nil {
			return err
		}
		replaced = slices.DeleteFunc(replaced, func(d string) bool { return d == digest })
	}
	for _, digest := range replaced {
		const dropUnused = `DELETE FROM blobs WHERE digest = $1 AND NOT EXISTS (SELECT 1 FROM parts WHERE digest = $1)`
		if _, err := tx.exec(ctx, dropUnused, digest); err != nil {
			return err
		}
	}
	return nil
}

func blobDigest(data []byte) string {
	sum := sha256.Sum256(data)
	return hex.EncodeToString(sum[:])
}

func (tx *Tx) putBlob(ctx context.Context, data []byte) (string, error) {
	digest := blobDigest(data)
	kept, err := one[storedPart](ctx, tx.Reader, `SELECT '', digest, data FROM blobs WHERE digest = $1`, digest)
	if err != nil && !errors.Is(err, ErrNotFound) {
		return "", err
	}
	// Seeing the same again mends a damaged copy.
	if _, err := kept.unpack(); err == nil {
		return digest, nil
	}
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(data) // a bytes.Buffer takes everything
	_ = w.Close()
	return digest, tx.put(ctx, "blobs", "digest", "digest, data", []any{digest, packed.Bytes()})
}

type storedPart struct {
	place, digest string
	packed        []byte
}

func (s *storedPart) fields() []any { return []any{&s.place, &s.digest, &s.packed} }

const selectParts = `SELECT place, digest, data FROM parts JOIN blobs USING (digest) WHERE server = $1 AND seq = $2`

// Recipe returns the recipe of a point's observation, without loading the rest.
func (r Reader) Recipe(ctx context.Context, p *trust.Point) (observation.Recipe, error) {
	core, err := r.core(ctx, p)
	return core.Recipe, err
}

// Source returns the source of a point's observation, without loading the rest.
func (r Reader) Source(ctx context.Context, p *trust.Point) (*observation.Source, error) {
	core, err := r.core(ctx, p)
	return core.Source, err
}

func (r Reader) core(ctx context.Context, p *trust.Point) (observation.Observation, error) {
	var core observation.Observation
	stored, err := all[storedPart](ctx, r, selectParts+` AND place = $3`, p.Server, p.Seq, corePlace)
	if err == nil {
		err = damaged(p, restore(stored, partAt(corePlace, &core)))
	}
	core.Server = p.Server
	return core, err
}

// Observation returns a point's latest observation, checked against its digests.
func (r Reader) Observation(ctx context.Context, p *trust.Point) (*observation.Observation, error) {
	stored, err := all[storedPart](ctx, r, selectParts, p.Server, p.Seq)
	if err != nil {
		return nil, err
	}
	o := new(observation.Observation)
	if err := restore(stored, partAt(corePlace, o)); err != nil {
		return nil, damaged(p, err)
	}
	for _, part := range partsOf(o) {
		if err := restore(stored, part); err != nil {
			return nil, damaged(p, err)
		}
	}
	o.Server = p.Server // an older release may have spelt it otherwise
	return o, nil
}

// Installation returns a point's observation without its lists and code facts.
func (r Reader) Installation(ctx context.Context, p *trust.Point) (*observation.Observation, error) {
	o, err := r.core(ctx, p)
	if err != nil || o.Package == nil {
		return &o, err
	}
	stored, err := all[storedPart](ctx, r, selectParts+` AND place = $3`, p.Server, p.Seq, dependenciesPlace)
	if err != nil {
		return &o, err
	}
	return &o, damaged(p, restore(stored, partAt(dependenciesPlace, &o.Package.Dependencies)))
}

func damaged(p *trust.Point, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("the stored evidence for %s (point %d) is %w: %w", p.Server, p.Seq, trust.ErrDamaged, err)
}

func restore(stored []storedPart, p part) error {
	i := slices.IndexFunc(stored, func(s storedPart) bool { return s.place == p.place })
	if i < 0 {
		return fmt.Errorf("its %s is missing", p.place)
	}
	data, err := stored[i].unpack()
	if err != nil {
		return err
	}
	return p.fill(data)
}

func (s storedPart) unpack() ([]byte, error) {
	unpacked, err := gzip.NewReader(bytes.NewReader(s.packed))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(unpacked)
	if err == nil && blobDigest(data) != s.digest {
		err = fmt.Errorf("its %s does not match its digest", s.place)
	}
	return data, err
}

// Verify checks all evidence against its digests. Its error names the
// first few points that are damaged, and then wraps [trust.ErrDamaged].
func (r Reader) Verify(ctx context.Context) error {
	return errors.Join(r.verifyBlobs(ctx), r.verifyTexts(ctx))
}

func (r Reader) verifyBlobs(ctx context.Context) error {
	const page, maxNamed = 16, 10
	var found []error
	for after := ""; len(found) < maxNamed; {
		const query = `SELECT 'content', digest, data FROM blobs WHERE digest > $1 ORDER BY digest LIMIT $2`
		blobs, err := all[storedPart](ctx, r, query, after, page)
		if err != nil || len(blobs) == 0 {
			return errors.Join(append(found, err)...)
		}
		for _, blob := range blobs {
			after = blob.digest
			if _, fault := blob.unpack(); fault != nil {
				found = append(found, r.damagedBlob(ctx, blob.digest, fault))
			}
		}
	}
	return errors.Join(found...)
}

// damagedBlob returns the error that names the first point which uses a damaged blob.
func (r Reader) damagedBlob(ctx context.Context, digest string, fault error) error {
	const query = `SELECT ` + pointColumns + ` FROM points JOIN (SELECT server, seq FROM parts WHERE digest = $1) AS users
		USING (server, seq) ORDER BY server, seq LIMIT 1`
	p, err := one[pointRow](ctx, r, query, digest)
	if err != nil {
		return err
	}
	return damaged((*trust.Point)(&p), fault)
}
