package store

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"

	"github.com/klauspost/compress/zstd"

	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// A file's text is stored as its difference from the same file in an earlier release, since many
// servers are one bundle that changes a little each time. longestChain bounds what it takes to
// read one, and what one damaged row can spoil.
const longestChain = 16

// shortestBase is the size below which a text is not worth building on.
const shortestBase = 256

// PackedText is a text as it is stored.
type PackedText struct {
	digest, base string
	data         []byte
}

func (p *PackedText) fields() []any { return []any{&p.digest, &p.base, &p.data} }

// Text returns the text that has a digest, checked against it.
func (r Reader) Text(ctx context.Context, digest string) (string, error) {
	text, _, err := r.text(ctx, digest)
	return string(text), err
}

// text also returns the number of rows that it was made from.
func (r Reader) text(ctx context.Context, digest string) (text []byte, rows int, err error) {
	var chain []PackedText
	for next := digest; next != ""; next = chain[len(chain)-1].base {
		row, err := one[PackedText](ctx, r, `SELECT digest, base, data FROM texts WHERE digest = $1`, next)
		if errors.Is(err, ErrNotFound) || len(chain) == longestChain {
			return nil, 0, damagedText(digest, errors.New("a part of it is missing"))
		}
		if err != nil {
			return nil, 0, err
		}
		chain = append(chain, row)
	}
	for _, row := range slices.Backward(chain) {
		if text, err = row.unpack(text); err != nil {
			return nil, 0, damagedText(digest, err)
		}
	}
	if blobDigest(text) != digest {
		return nil, 0, damagedText(digest, errors.New("it does not match its digest"))
	}
	return text, len(chain), nil
}

func damagedText(digest string, cause error) error {
	return fmt.Errorf("the stored text of a file (%.12s) is %w: %w", digest, trust.ErrDamaged, cause)
}

// baseID names the one dictionary that a text is compressed with.
const baseID = 1

func (p PackedText) unpack(base []byte) ([]byte, error) {
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1),
		zstd.WithDecoderMaxMemory(4*observation.LargestText), zstd.WithDecoderDictRaw(baseID, base))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	return decoder.DecodeAll(p.data, nil)
}

// compress writes a text as what it adds to a base, which may be empty.
func compress(text, base []byte) ([]byte, error) {
	// A higher level has larger tables. It takes them to find matches all through a large base.
	level := zstd.SpeedDefault
	if len(base) > 2<<20 {
		level = zstd.SpeedBestCompression
	} else if max(len(base), len(text)) > 128<<10 {
		level = zstd.SpeedBetterCompression
	}
	window := max(1<<bits.Len(uint(len(base)+len(text))), zstd.MinWindowSize)
	options := []zstd.EOption{
		zstd.WithEncoderLevel(level), zstd.WithWindowSize(window), zstd.WithZeroFrames(true),
		zstd.WithEncoderConcurrency(1), zstd.WithLowerEncoderMem(true),
	}
	if len(base) > 0 {
		options = append(options, zstd.WithEncoderDictRaw(baseID, base))
	}
	encoder, err := zstd.NewWriter(nil, options...)
	if err != nil {
		return nil, err
	}
	return encoder.EncodeAll(text, nil), nil
}

// PackTexts prepares those texts of a probe that the store lacks, or holds damaged. It is
// apart from [Tx.PutTexts] so that no writer waits for it.
func (r Reader) PackTexts(ctx context.Context, o *observation.Observation) ([]PackedText, error) {
	if o.Files == nil {
		return nil, nil
	}
	var (
		packed  []PackedText
		earlier map[string]string
		waiting = maps.Clone(o.Files.Texts)
	)
	for _, f := range o.Files.List {
		digest := f.TextDigest()
		text, waits := waiting[digest]
		if !waits {
			continue
		}
		delete(waiting, digest)
		stored, err := scalar[int](ctx, r, `SELECT count(*) FROM texts WHERE digest = $1`, digest)
		if err != nil {
			return nil, err
		}
		// A damaged one is mended whole, since others may rest on it.
		var base string
		if stored > 0 {
			_, _, err := r.text(ctx, digest)
			if err == nil {
				continue
			}
			if !errors.Is(err, trust.ErrDamaged) {
				return nil, err
			}
		} else {
			if earlier == nil {
				if earlier, err = r.latestTexts(ctx, o.Server); err != nil {
					return nil, err
				}
			}
			base = earlier[observation.Stem(f.Path)]
		}
		row, err := r.pack(ctx, PackedText{digest: digest, base: base}, []byte(text))
		if err != nil {
			return nil, err
		}
		packed = append(packed, row)
	}
	return packed, nil
}

// pack fills in a row's data, and clears its base unless that can be built on.
func (r Reader) pack(ctx context.Context, row PackedText, text []byte) (PackedText, error) {
	var (
		base []byte
		rows int
		err  error
	)
	if row.base != "" {
		base, rows, err = r.text(ctx, row.base)
	}
	if err != nil && !errors.Is(err, trust.ErrDamaged) {
		return row, err
	}
	if len(base) < shortestBase || rows == longestChain {
		row.base, base = "", nil
	}
	if row.data, err = compress(text, base); err != nil {
		return row, err
	}
	// This may be the last copy there is, so it must be seen to give the text back.
	again, err := row.unpack(base)
	if err == nil && !bytes.Equal(again, text) {
		err = errors.New("a file's text did not survive compression")
	}
	return row, err
}

// latestTexts returns the digests of the files that were last kept of a server, by their stems.
func (r Reader) latestTexts(ctx context.Context, server string) (map[string]string, error) {
	stored, err := all[storedPart](ctx, r, `SELECT place, digest, data FROM parts JOIN blobs USING (digest)
		WHERE server = $1 AND place = $2 ORDER BY seq DESC LIMIT 1`, server, filesPlace)
	if err != nil {
		return nil, err
	}
	var files []observation.File
	_ = restore(stored, partAt(filesPlace, &files)) // without them each text is stored whole
	digests := map[string]string{}
	for _, f := range files {
		digests[observation.Stem(f.Path)] = f.TextDigest()
	}
	return digests, nil
}

// PutTexts stores texts. One that another writer has stored meanwhile is only ever
// replaced by a whole text, so that no chain can grow or close on itself.
func (tx *Tx) PutTexts(ctx context.Context, texts []PackedText) error {
	for _, row := range texts {
		_, err := tx.exec(ctx, insert("texts", "digest, base, data")+` ON CONFLICT (digest)
			DO UPDATE SET base = excluded.base, data = excluded.data WHERE excluded.base = ''`, row.digest, row.base, row.data)
		if err != nil {
			return err
		}
	}
	return nil
}

// verifyTexts returns the faults of the first few texts that are damaged.
func (r Reader) verifyTexts(ctx context.Context) error {
	const maxNamed = 10
	digests, err := column[string](ctx, r, `SELECT digest FROM texts ORDER BY digest`)
	if err != nil {
		return err
	}
	var found []error
	for _, digest := range digests {
		if _, _, err := r.text(ctx, digest); err != nil {
			found = append(found, err)
		}
		if len(found) == maxNamed {
			break
		}
	}
	return errors.Join(found...)
}
