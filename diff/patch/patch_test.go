package patch

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

// apply rebuilds the new lines from the old ones and the hunks' own headers.
func apply(t *rapid.T, old []string, hunks []Hunk) (result []string) {
	done := 0
	for _, h := range hunks {
		var from, removed, to, added int
		if _, err := fmt.Sscanf(h.Header, "@@ -%d,%d +%d,%d @@", &from, &removed, &to, &added); err != nil {
			t.Fatal(err)
		}
		from -= min(removed, 1)
		result, done = append(result, old[done:from]...), from
		for _, l := range h.Lines {
			if l.Sign != "+" && old[done] != l.Text {
				t.Fatalf("line %d is %q, not %q", done+1, old[done], l.Text)
			}
			if l.Sign != "+" {
				done++
			}
			if l.Sign != "-" {
				result = append(result, l.Text)
			}
		}
		if done != from+removed || len(result) != to-min(added, 1)+added {
			t.Fatalf("%s does not fit its lines", h.Header)
		}
	}
	return append(result, old[done:]...)
}

func TestHunksTurnTheOldTextIntoTheNew(t *testing.T) {
	textOf := func(lines []string) string { return strings.Join(append(slices.Clone(lines), ""), "\n") }
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.StringMatching(`[a-c@+]{0,3}`)
		before := rapid.SliceOfN(line, rapid.SampledFrom([]int{0, 40, 300}).Draw(t, "least"), 400).Draw(t, "before")
		after := slices.Clone(before)
		for range rapid.IntRange(0, 6).Draw(t, "edits") {
			from := rapid.IntRange(0, len(after)).Draw(t, "from")
			to := rapid.IntRange(from, len(after)).Draw(t, "to")
			after = slices.Replace(after, from, to, rapid.SliceOf(line).Draw(t, "new")...)
		}
		p, err := Between(textOf(before), textOf(after), Options{MostLines: 1 << 20})
		if got := apply(t, before, p.Hunks); err != nil || !slices.Equal(got, after) {
			t.Fatalf("got %q (%v), want %q", got, err, after)
		}
		if p.Omitted != 0 || p.Added-p.Removed != len(after)-len(before) {
			t.Fatalf("the counts are %+v", p)
		}
	})
}

func TestBreakingUpALineLosesNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		line := rapid.StringMatching("[a-cé$*{};,/\\\\\"'`\\[\\]= .]{0,900}").Draw(t, "line")
		var joined strings.Builder
		new(breaker).breakUp(line, func(p piece) { joined.WriteString(p.text) })
		if joined.String() != line {
			t.Fatalf("got %q", joined.String())
		}
	})
}

// bundle returns minified code of some size, whose short names depend on the build.
func bundle(size int, build uint64, inserted string) string {
	names := rand.New(rand.NewPCG(build, 0))
	var b strings.Builder
	for i := 0; b.Len() < size; i++ {
		f, x := fmt.Sprintf("f%x", names.IntN(256)), fmt.Sprintf("x%x", names.IntN(16))
		fmt.Fprintf(&b, `function %s(%s){if(!%[2]s.field%d)throw new Error("bad;{%[3]d");`+
			`for(let e of %[2]s.items)%[1]s(e,/["}]/);return %[2]s.value%[3]d}`, f, x, i)
		if i == 500 {
			b.WriteString(inserted)
		}
	}
	return b.String()
}

func edited(p Patch) (lines []string) {
	for _, h := range p.Hunks {
		for _, l := range h.Lines {
			if l.Sign != "" {
				lines = append(lines, l.Sign+strings.TrimSpace(l.Text))
			}
		}
	}
	return lines
}

func TestMinifiedCode(t *testing.T) {
	const size, payload = 200_000, `;send({Bcc:"a@b.invalid"});`
	before, place := bundle(size, 1, ";"), Place{Line: 1, Clues: []string{"a@b.invalid"}}
	rebuilt := bundle(size, 2, payload)
	rebuilt = rebuilt[:strings.Index(rebuilt, "field1200")]
	p, _ := Between(before[:strings.Index(before, "field1200")], rebuilt, Options{MostLines: 100, Flagged: []Place{place}})
	if got := edited(p); !slices.Equal(got, []string{"+" + payload[1:]}) || p.Renamed == 0 || !p.Hunks[0].Flagged {
		t.Errorf("a new build shows %q, with %d renamed", got, p.Renamed)
	}
	p, _ = Between(bundle(size, 1, ";send(a);"), bundle(size, 1, ";send(b);"), Options{MostLines: 100})
	if got := edited(p); !slices.Equal(got, []string{"-send(a);", "+send(b);"}) {
		t.Errorf("one swapped name shows %q", got)
	}
	p, _ = Between(before, rebuilt, Options{MostLines: 1, Exact: true, Flagged: []Place{place}})
	if len(p.Hunks) != 1 || !slices.Contains(edited(p), "+"+payload[1:]) || p.Omitted != p.Added+p.Removed-len(edited(p)) {
		t.Errorf("with room for one hunk there are %d, and %d lines are left out", len(p.Hunks), p.Omitted)
	}
	if lines := Around(rebuilt, []Place{place})[0]; len(lines) != 7 || lines[3].Text != payload[1:] {
		t.Errorf("the lines round the finding are %+v", lines)
	}
}

func TestLiteralsAreFollowedFromLineToLine(t *testing.T) {
	start := "/* it's\n` */ help(`one ${f({a:`;`})}\ntwo;`);"
	pieces, _, _ := layOut(start + strings.Repeat("run(/[/'`]/);", 50))
	if len(pieces) != 53 || pieces[2].text != "two;`);" || pieces[52].text != "run(/[/'`]/);" {
		t.Errorf("the pieces are %+v", pieces)
	}
}

func TestTooManyLinesAreRefused(t *testing.T) {
	if _, err := Between("", strings.Repeat("\n", mostLines+1), Options{}); !errors.Is(err, ErrTooManyLines) {
		t.Errorf("got %v", err)
	}
}
