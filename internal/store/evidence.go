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

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// An observation is stored as a core and the bulky parts that tend to repeat
// between probes and releases, each once, under the digest of its JSON.
const corePlace = "core"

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
		parts = append(parts, partAt("dependencies", &o.Package.Dependencies))
	}
	return parts
}

// PutObservation stores the observation of a stored point, in place of any
// that it had.
func (tx *Tx) PutObservation(ctx context.Context, p *Point, o *observation.Observation) error {
	replaced, err := column[string](ctx, tx.Reader, `DELETE FROM parts WHERE server = $1 AND seq = $2 RETURNING digest`, p.Server, p.Seq)
	if err != nil {
		return err
	}
	core := *o
	core.Listings, core.Answers = slices.Clone(o.Listings), slices.Clone(o.Answers)
	if o.Package != nil {
		core.Package = new(*o.Package)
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
		if _, err := tx.exec(ctx, insert("parts", "server, seq, place, digest"), p.Server, p.Seq, part.place, digest); err != nil {
			return err
		}
		replaced = slices.DeleteFunc(replaced, func(d string) bool { return d == digest })
	}
	for _, digest := range replaced {
		if _, err := tx.exec(ctx, `DELETE FROM blobs WHERE digest = $1 AND NOT EXISTS (SELECT 1 FROM parts WHERE digest = $1)`, digest); err != nil {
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
	if _, err := scalar[int](ctx, tx.Reader, `SELECT 1 FROM blobs WHERE digest = $1`, digest); !errors.Is(err, ErrNotFound) {
		return digest, err
	}
	var packed bytes.Buffer
	w, _ := gzip.NewWriterLevel(&packed, gzip.BestSpeed)
	_, _ = w.Write(data) // a bytes.Buffer takes everything
	_ = w.Close()
	_, err := tx.exec(ctx, insert("blobs", "digest, data")+" ON CONFLICT DO NOTHING", digest, packed.Bytes())
	return digest, err
}

type storedPart struct {
	place, digest string
	packed        []byte
}

func (s *storedPart) fields() []any { return []any{&s.place, &s.digest, &s.packed} }

const selectParts = `SELECT place, digest, data FROM parts JOIN blobs USING (digest) WHERE server = $1 AND seq = $2`

// Recipe returns the recipe of a point's observation, without loading the rest.
func (r Reader) Recipe(ctx context.Context, p *Point) (observation.Recipe, error) {
	core, err := r.core(ctx, p)
	return core.Recipe, err
}

// Source returns the source of a point's observation, without loading the rest.
func (r Reader) Source(ctx context.Context, p *Point) (*observation.Source, error) {
	core, err := r.core(ctx, p)
	return core.Source, err
}

func (r Reader) core(ctx context.Context, p *Point) (observation.Observation, error) {
	var core observation.Observation
	stored, err := all[storedPart](ctx, r, selectParts+` AND place = $3`, p.Server, p.Seq, corePlace)
	if err == nil {
		err = restore(stored, partAt(corePlace, &core))
	}
	return core, err
}

// Observation returns a point's latest observation, checked against its digests.
func (r Reader) Observation(ctx context.Context, p *Point) (*observation.Observation, error) {
	stored, err := all[storedPart](ctx, r, selectParts, p.Server, p.Seq)
	if err != nil {
		return nil, err
	}
	o := new(observation.Observation)
	err = restore(stored, partAt(corePlace, o))
	for _, part := range partsOf(o) {
		if err == nil {
			err = restore(stored, part)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the stored evidence for %s (point %d) is damaged: %w", p.Server, p.Seq, err)
	}
	return o, nil
}

func restore(stored []storedPart, p part) error {
	i := slices.IndexFunc(stored, func(s storedPart) bool { return s.place == p.place })
	if i < 0 {
		return fmt.Errorf("its %s is missing", p.place)
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(stored[i].packed))
	if err != nil {
		return err
	}
	data, err := io.ReadAll(unpacked)
	if err != nil {
		return err
	}
	if blobDigest(data) != stored[i].digest {
		return fmt.Errorf("its %s does not match its digest", p.place)
	}
	return p.fill(data)
}
