package intent

// edge leads from a node of a lexicon, by a word, to a child. A lexicon has
// fewer than 65,536 of each.
type edge struct{ node, word, child uint16 }

// edges is an open-addressed table, which fills several times as fast as a
// map. Every run that judges anything pays for filling it.
type edges struct{ slots []edge }

// slot returns the edge from node by word, or the empty slot where it belongs.
func (t *edges) slot(node, word int32) *edge {
	const goldenRatio = 0x9E3779B1
	for at := int((uint32(node)<<16 | uint32(word)) * goldenRatio >> 15); ; at++ {
		if e := &t.slots[at&(len(t.slots)-1)]; e.child == 0 || e.node == uint16(node) && e.word == uint16(word) {
			return e
		}
	}
}

// makeRoom keeps a table of n edges at most three quarters full.
func (t *edges) makeRoom(n int) {
	if 4*n <= 3*len(t.slots) {
		return
	}
	old := t.slots
	t.slots = make([]edge, 2*len(old))
	for _, e := range old {
		if e.child != 0 {
			*t.slot(int32(e.node), int32(e.word)) = e
		}
	}
}
