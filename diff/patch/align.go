package patch

import (
	"bytes"
	"strconv"

	"github.com/rogpeppe/go-internal/diff"
)

// side is one version of a file, or a stretch of it. Equal pieces have equal ids.
type side struct {
	ids []int32
	// edited marks the pieces that the other side lacks.
	edited []bool
}

func (s side) slice(from, to int) side { return side{s.ids[from:to], s.edited[from:to]} }

func (s side) count() (edited int) {
	for _, is := range s.edited {
		if is {
			edited++
		}
	}
	return edited
}

// compare aligns two files by their pieces' texts or, for minified ones, by their shapes.
func compare(before, after []piece, byShape bool) (was, now side) {
	ids := map[string]int32{}
	var shape []byte
	number := func(pieces []piece) side {
		s := side{make([]int32, len(pieces)), make([]bool, len(pieces))}
		for i, p := range pieces {
			key := p.text
			if byShape && p.part {
				shape = p.appendShape(shape[:0])
				key = string(shape)
			}
			id, seen := ids[key]
			if !seen {
				id = int32(len(ids))
				ids[key] = id
			}
			s.ids[i] = id
		}
		return s
	}
	was, now = number(before), number(after)
	const rounds = 4
	align(was, now, rounds)
	return was, now
}

// align marks what differs. The library anchors on the lines that occur once, which takes
// n log n time on any input. Within each gap that it leaves, more lines occur once.
func align(was, now side, rounds int) {
	clear(was.edited)
	clear(now.edited)
	for len(was.ids) > 0 && len(now.ids) > 0 && was.ids[0] == now.ids[0] {
		was, now = was.slice(1, len(was.ids)), now.slice(1, len(now.ids))
	}
	for len(was.ids) > 0 && len(now.ids) > 0 && was.ids[len(was.ids)-1] == now.ids[len(now.ids)-1] {
		was, now = was.slice(0, len(was.ids)-1), now.slice(0, len(now.ids)-1)
	}
	mark(was, now, diff.Diff("", was.lines(), "", now.lines()))
	if rounds == 1 {
		return
	}
	for _, g := range gaps(was, now) {
		removed, added := g.oldEnd-g.oldStart, g.newEnd-g.newStart
		if min(removed, added) > 0 && removed+added > 2 && removed+added < len(was.ids)+len(now.ids) {
			align(was.slice(g.oldStart, g.oldEnd), now.slice(g.newStart, g.newEnd), rounds-1)
		}
	}
}

// lines writes the ids for the library, which is thus spared the text.
func (s side) lines() []byte {
	const base = 36
	text := make([]byte, 0, 5*len(s.ids))
	for _, id := range s.ids {
		text = append(strconv.AppendInt(text, int64(id), base), '\n')
	}
	return text
}

// mark reads the library's unified diff.
func mark(was, now side, unified []byte) {
	start := func(field []byte) int {
		digits, _, _ := bytes.Cut(field[1:], []byte(","))
		line, _ := strconv.Atoi(string(digits)) // the library wrote it
		return line - 1
	}
	x, y := 0, 0
	for line := range bytes.Lines(unified[max(bytes.Index(unified, []byte("@@")), 0):]) {
		switch line[0] {
		case '@':
			fields := bytes.Fields(line)
			x, y = start(fields[1]), start(fields[2])
		case '-':
			was.edited[x] = true
			x++
		case '+':
			now.edited[y] = true
			y++
		default:
			x, y = x+1, y+1
		}
	}
}

// gap is a run of pieces that were removed, and those that took their place.
type gap struct{ oldStart, oldEnd, newStart, newEnd int }

func gaps(was, now side) (found []gap) {
	for x, y := 0, 0; x < len(was.ids) || y < len(now.ids); x, y = x+1, y+1 {
		g := gap{oldStart: x, newStart: y}
		for x < len(was.ids) && was.edited[x] {
			x++
		}
		for y < len(now.ids) && now.edited[y] {
			y++
		}
		if x > g.oldStart || y > g.newStart {
			g.oldEnd, g.newEnd = x, y
			found = append(found, g)
		}
	}
	return found
}
