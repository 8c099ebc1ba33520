// Package patch compares two versions of a file line by line, and finds the lines round a place.
// Minified code is broken into lines first. Start at [Between].
package patch

import (
	"fmt"
	"slices"
	"strings"
)

const (
	// neighbours is the number of lines on each side of an edit or a place.
	neighbours = 3
	// longestHunk lets a part of a long edit be shown without the rest.
	longestHunk = 200
	// renaming is the number of edited lines from which a minified file is compared without its short names.
	renaming = 400
)

// Patch is how a file changed.
type Patch struct {
	Added, Removed int
	// Reformatted is set if minified lines were broken up. The counts, and the hunks'
	// ranges, are then of the resulting lines.
	Reformatted bool
	// Renamed counts the lines that differ only in a minifier's short names, and so count as the same.
	Renamed int
	// Hunks are in the file's order, and Omitted is the number of edited lines that they leave out.
	Hunks   []Hunk
	Omitted int
}

// Hunk is some edits that lie close together, with their neighbours.
type Hunk struct {
	// Header is as in a unified diff: "@@ -7,6 +7,7 @@".
	Header string `json:"header"`
	Lines  []Line `json:"lines"`
	// Flagged is set if it holds a finding.
	Flagged bool `json:"flagged,omitempty"`
}

// Line is a line of a file, or a part of a minified one.
type Line struct {
	// Sign is "+" if it was added and "-" if it was removed.
	Sign string `json:"sign,omitempty"`
	// Number is its place in the file, which for a removed line is the old one.
	Number int    `json:"number"`
	Text   string `json:"text"`
	// Flagged is set if a finding is about it.
	Flagged bool `json:"flagged,omitempty"`
}

// Place is where a finding stands in a file.
type Place struct {
	Line int
	// Clues are texts that may stand there, the surest first. They tell the parts of a minified line apart.
	Clues []string
}

// Options says what to show of a change.
type Options struct {
	// Flagged are places in the new version. Their hunks are kept before any other.
	Flagged []Place
	// MostLines bounds the hunks. With none, the edits are only counted.
	MostLines int
	// Exact shows even the lines that differ only in a minifier's short names.
	Exact bool
}

// Between compares two texts. Its only error is [ErrTooManyLines].
func Between(oldText, newText string, o Options) (Patch, error) {
	before, oldBroken, err := layOut(oldText)
	if err != nil {
		return Patch{}, err
	}
	after, newBroken, err := layOut(newText)
	if err != nil {
		return Patch{}, err
	}
	p := Patch{Reformatted: oldBroken || newBroken}
	was, now := compare(before, after, oldBroken && newBroken && !o.Exact)
	// A few changed names are no new build's doing, and may be the whole of an attack.
	if differing := renamed(before, after, was, now); len(differing) > renaming {
		p.Renamed = len(differing)
	} else {
		for _, pair := range differing {
			was.edited[pair[0]], now.edited[pair[1]] = true, true
		}
	}
	p.Added, p.Removed = now.count(), was.count()

	flagged := map[int]bool{}
	for _, place := range o.Flagged {
		flagged[find(after, place)] = true
	}
	f := files{before, after, was, now, flagged}
	p.Omitted = p.Added + p.Removed
	for _, s := range choose(f.stretches(), o.MostLines) {
		p.Hunks = append(p.Hunks, f.hunk(s))
		p.Omitted -= was.slice(s.oldStart, s.oldEnd).count() + now.slice(s.newStart, s.newEnd).count()
	}
	return p, nil
}

// renamed returns the indices of the pieces that were aligned though their texts differ.
func renamed(before, after []piece, was, now side) (pairs [][2]int) {
	y := 0
	for x := range before {
		if was.edited[x] {
			continue
		}
		for now.edited[y] {
			y++
		}
		if before[x].text != after[y].text {
			pairs = append(pairs, [2]int{x, y})
		}
		y++
	}
	return pairs
}

// files are the two versions, aligned. flagged holds indices into after.
type files struct {
	before, after []piece
	was, now      side
	flagged       map[int]bool
}

// stretch is a hunk that has not been written out.
type stretch struct {
	gap
	lines   int
	flagged bool
}

// step returns the sign of the line that comes next, and the indices after it.
func (f files) step(x, y int) (sign string, nextX, nextY int) {
	switch {
	case x < len(f.before) && f.was.edited[x]:
		return "-", x + 1, y
	case y < len(f.after) && f.now.edited[y]:
		return "+", x, y + 1
	}
	return "", x + 1, y + 1
}

func (f files) stretches() (all []stretch) {
	var joined []gap
	for _, g := range gaps(f.was, f.now) {
		lead, trail := min(neighbours, g.oldStart, g.newStart), min(neighbours, len(f.before)-g.oldEnd, len(f.after)-g.newEnd)
		g = gap{g.oldStart - lead, g.oldEnd + trail, g.newStart - lead, g.newEnd + trail}
		if last := len(joined) - 1; last >= 0 && g.oldStart <= joined[last].oldEnd {
			joined[last].oldEnd, joined[last].newEnd = g.oldEnd, g.newEnd
		} else {
			joined = append(joined, g)
		}
	}
	for _, g := range joined {
		for x, y := g.oldStart, g.newStart; x < g.oldEnd || y < g.newEnd; {
			s := stretch{gap: gap{oldStart: x, newStart: y}}
			for remaining := 1; remaining > 0 && (s.lines < longestHunk || remaining <= 2*neighbours); s.lines++ {
				sign, nextX, nextY := f.step(x, y)
				s.flagged = s.flagged || sign != "-" && f.flagged[y]
				x, y = nextX, nextY
				remaining = max(g.oldEnd-x, g.newEnd-y)
			}
			s.oldEnd, s.newEnd = x, y
			all = append(all, s)
		}
	}
	return all
}

// choose keeps the stretches that hold findings, and then the first of the others, as far as there is room.
func choose(all []stretch, room int) (chosen []stretch) {
	for _, flagged := range []bool{true, false} {
		for _, s := range all {
			if s.flagged == flagged && room > 0 {
				chosen, room = append(chosen, s), room-s.lines
			}
		}
	}
	slices.SortFunc(chosen, func(a, b stretch) int { return a.oldStart + a.newStart - b.oldStart - b.newStart })
	return chosen
}

func (f files) hunk(s stretch) Hunk {
	h := Hunk{
		Header:  fmt.Sprintf("@@ -%s +%s @@", span(s.oldStart, s.oldEnd), span(s.newStart, s.newEnd)),
		Flagged: s.flagged, Lines: make([]Line, s.lines),
	}
	x, y := s.oldStart, s.newStart
	for i := range h.Lines {
		sign, nextX, nextY := f.step(x, y)
		if sign == "-" {
			h.Lines[i] = f.before[x].line(false)
		} else {
			h.Lines[i] = f.after[y].line(f.flagged[y])
		}
		h.Lines[i].Sign, x, y = sign, nextX, nextY
	}
	return h
}

// span writes a range as a unified diff does, in which an empty one names the line before it.
func span(start, end int) string {
	if start == end {
		return fmt.Sprint(start, ",0")
	}
	return fmt.Sprint(start+1, ",", end-start)
}

// line copies the text, so that a few lines do not keep a whole bundle in memory.
func (p piece) line(flagged bool) Line {
	return Line{Number: int(p.number), Text: strings.Clone(p.shown()), Flagged: flagged}
}

// find returns the index of the piece at a place, or -1. In a minified line that takes a clue.
func find(pieces []piece, at Place) int {
	byNumber := func(p piece, number int) int { return int(p.number) - number }
	start, found := slices.BinarySearchFunc(pieces, at.Line, byNumber)
	end, _ := slices.BinarySearchFunc(pieces, at.Line+1, byNumber)
	if found && end == start+1 {
		return start
	}
	for _, clue := range at.Clues {
		i := slices.IndexFunc(pieces[start:end], func(p piece) bool { return clue != "" && strings.Contains(p.text, clue) })
		if i >= 0 {
			return start + i
		}
	}
	return -1
}

// Around returns, for each place in a text, its line and the neighbours. One that is not found has none.
func Around(text string, places []Place) [][]Line {
	found := make([][]Line, len(places))
	pieces, _, _ := layOut(text) // in too many lines nothing is found
	for i, place := range places {
		at := find(pieces, place)
		for j := max(at-neighbours, 0); at >= 0 && j <= min(at+neighbours, len(pieces)-1); j++ {
			found[i] = append(found[i], pieces[j].line(j == at))
		}
	}
	return found
}
