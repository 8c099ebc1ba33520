package store

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/trust"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestReleasesOfABundleCostTheirDifferences(t *testing.T) {
	onEach(t, func(t *testing.T, s *Store) {
		var parts, texts []string
		for i := range 3000 {
			parts = append(parts, observation.Sum(fmt.Sprint(i)))
		}
		put := func(seq int, text string) {
			o := evidence("answer")
			file := observation.File{Path: fmt.Sprintf("dist/main-%08d.js", seq), Digest: observation.Sum(text)}
			o.Files = &observation.Files{List: []observation.File{file}, Texts: map[string]string{file.Digest: text}}
			packed, err := s.PackTexts(t.Context(), o)
			must(t, err)
			write(t, s, func(tx *Tx) error { return tx.PutTexts(t.Context(), packed) })
			putEvidence(t, s, int64(seq+1), o)
		}
		size := func() int {
			n, err := scalar[int](t.Context(), s.Reader, `SELECT sum(length(data)) FROM texts`)
			must(t, err)
			return n
		}
		var first int
		for seq := range longestChain + 2 {
			parts[seq*100] = "edited"
			texts = append(texts, strings.Join(parts, ";"))
			put(seq, texts[seq])
			if seq == 0 {
				first = size()
			}
			if seq == 9 && size() > first+first/50 {
				t.Errorf("one release takes %d bytes, and ten take %d", first, size())
			}
		}
		wantAll := func() {
			t.Helper()
			must(t, s.Verify(t.Context()))
			for i, want := range texts {
				if got, err := s.Text(t.Context(), observation.Sum(want)); err != nil || got != want {
					t.Errorf("release %d reads back otherwise (%v)", i, err)
				}
			}
		}
		wantAll()

		write(t, s, func(tx *Tx) error {
			_, err := tx.exec(
				t.Context(),
				`UPDATE texts SET data = (SELECT data FROM texts WHERE digest = $1) WHERE digest = $2`,
				observation.Sum(texts[2]),
				observation.Sum(texts[3]),
			)
			return err
		})
		if err := s.Verify(t.Context()); !errors.Is(err, trust.ErrDamaged) {
			t.Errorf("a swapped text verifies with %v", err)
		}
		put(3, texts[3])
		wantAll()
	})
}
