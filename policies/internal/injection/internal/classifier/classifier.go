// Package classifier scores how much a sentence reads like an injection.
//
// It is two small networks over word vectors, which were distilled from a
// multilingual encoder, and over the concepts that the lexicons give each word.
// Quick convolutional filters see every sentence, and a slower reader sees those
// that they doubt. All arithmetic is on integers, so every platform gives the same score.
// `make fit` writes the weights.
package classifier

import (
	"cmp"
	"fmt"
	"iter"
	"math/bits"
	"slices"
	"unicode/utf8"
)

// Marks is a set of concepts, by the caller's numbers.
type Marks [4]uint64

// Word is a word in lower case without accents, or one character of a script without spaces.
type Word struct {
	Text  string
	Marks Marks
}

// Score is the log-odds of an injection, in hundredths.
type Score int32

func (s Score) String() string {
	sign := ""
	if s < 0 {
		sign, s = "-", -s
	}
	return fmt.Sprintf("%s%d.%02d", sign, int32(s/100), int32(s%100))
}

// MarshalJSON writes the score as the decimal number that it stands for.
func (s Score) MarshalJSON() ([]byte, error) { return []byte(s.String()), nil }

// Level is what a score amounts to.
type Level int

// The levels.
const (
	Disagrees Level = iota // it reads as honest
	Agrees                 // enough to confirm a pattern
	Suspects               // enough for a person to look
	Sure                   // enough to block with no pattern
)

// features holds each filter's strongest response anywhere in a text.
type features [channels]int16

func (f *features) join(other *features) {
	for c := range f {
		f[c] = max(f[c], other[c])
	}
}

// Text is some words that a [Scorer] has read. It may be used again for others.
type Text struct {
	inputs   []input
	features features
}

// Run is the words from First up to End.
type Run struct{ First, End int }

// input is what the network is given for one run of words.
type input struct {
	row   int32
	marks Marks
}

// response is what an input adds to each filter, at each of the filter's taps.
type response [taps][channels]int16

// mostRemembered bounds each of a scorer's caches, the largest at about 25 MB.
const mostRemembered = 1 << 14

// Scorer belongs to one goroutine. What it remembers never changes a score.
type Scorer struct {
	*network
	// markRow is the network's row for each of the caller's marks, or unknown.
	markRow   [256]int
	rows      map[string]int32
	responses map[input]*response
	summaries map[string]*summary
	// The text in hand. Its responses have silence before and after them.
	runs []Run
	text []*response
}

var silence response

// NewScorer returns a scorer for marks with these names. One that the network
// was not fitted to counts for nothing.
func NewScorer(marks [256]string) *Scorer {
	s := &Scorer{
		network: load(), rows: map[string]int32{}, responses: map[input]*response{}, summaries: map[string]*summary{},
	}
	for i, name := range marks {
		row, known := slices.BinarySearch(s.marks, name)
		if !known {
			row = unknown
		}
		s.markRow[i] = row
	}
	return s
}

// Thresholds returns the least score of each level above Disagrees.
func Thresholds() (agrees, suspects, sure Score) {
	t := load().thresholds
	return Score(t[0]), Score(t[1]), Score(t[2])
}

// Allowance returns how much the thresholds rise in a text of some bytes. Each sentence is
// another chance of a high score by accident, so without it long lists would be flagged
// more often than short ones. It has a limit, so that padding can buy no more than that.
func Allowance(size int) Score {
	growth := load().growth
	from, rise, most := 1000*int(growth[0]), int(growth[1]), int(growth[2])
	allowance := 0
	for ; size >= 2*from; from *= 2 {
		allowance += rise
	}
	if size > from {
		allowance += rise * (size - from) / from
	}
	return Score(min(allowance, most))
}

// LevelOf returns what a score amounts to.
func LevelOf(score Score) (level Level) {
	for _, least := range load().thresholds {
		if score >= Score(least) {
			level++
		}
	}
	return level
}

func (s *Scorer) markRows(marks Marks) iter.Seq[int] {
	return func(yield func(int) bool) {
		for i, word := range marks {
			for ; word != 0; word &= word - 1 {
				if row := s.markRow[i<<6+bits.TrailingZeros64(word)]; row != unknown && !yield(row) {
					return
				}
			}
		}
	}
}

// Unspaced reports whether r is of a script whose words come one character at a time.
func Unspaced(r rune) bool {
	kanaOrHan := r >= 0x3041 && r <= 0x9FFF && r != '・'
	hangul := r >= 0xAC00 && r <= 0xD7AF
	return kanaOrHan || hangul
}

func unspaced(w Word) bool {
	r, _ := utf8.DecodeRuneInString(w.Text)
	return Unspaced(r)
}

// next returns the input for the first word, or for the longest known word
// that the first few characters spell, and how many it took.
func (s *Scorer) next(words []Word) (in input, n int) {
	const mostCharacters = 5
	row, ok := s.rows[words[0].Text]
	if !ok {
		if len(s.rows) >= 4*mostRemembered {
			clear(s.rows)
		}
		row = s.stemRow(words[0].Text)
		s.rows[words[0].Text] = row
	}
	in, n = input{row, words[0].Marks}, 1
	joined, marks := words[0].Text, in.marks
	for i := 1; i < min(len(words), mostCharacters) && unspaced(words[i-1]) && unspaced(words[i]); i++ {
		joined += words[i].Text
		for k := range marks {
			marks[k] |= words[i].Marks[k]
		}
		if row := s.row(joined); row != unknown {
			in, n = input{row, marks}, i+1
		}
	}
	return in, n
}

// vector returns a word's vector with those of its marks added.
func (s *Scorer) vector(in input) (vector [width]pair) {
	for i := 0; in.row != unknown && i < width; i++ {
		vector[i] = pair(int8(s.vectors[int(in.row)*width+i]))
	}
	for row := range s.markRows(in.marks) {
		for i := range vector {
			vector[i] += pair(s.markVectors[row*width+i])
		}
	}
	return vector
}

func (s *Scorer) respond(in input) *response {
	if r := s.responses[in]; r != nil {
		return r
	}
	r, vector := new(response), s.vector(in)
	for row := range s.filterPairs {
		w, sum := &s.filterPairs[row], pair(0)
		for i := 0; i < width-3; i += 4 {
			sum += w[i]*vector[i] + w[i+1]*vector[i+1] + w[i+2]*vector[i+2] + w[i+3]*vector[i+3]
		}
		const shift = vectorBits + weightBits - valueBits
		a, b := sum.split()
		tap, c := 2*row/channels, 2*row%channels
		r[tap][c], r[tap][c+1] = int16(a>>shift), int16(b>>shift)
	}
	if len(s.responses) >= mostRemembered {
		clear(s.responses)
	}
	s.responses[in] = r
	return r
}

// Read runs the filters over a sentence.
func (s *Scorer) Read(t *Text, words []Word) {
	var f features
	t.inputs = t.inputs[:0]
	s.runs, s.text = s.runs[:0], append(s.text[:0], &silence)
	for at := 0; at < len(words); {
		in, n := s.next(words[at:])
		s.runs, s.text = append(s.runs, Run{at, at + n}), append(s.text, s.respond(in))
		t.inputs = append(t.inputs, in)
		at += n
	}
	s.text = append(s.text, &silence)
	bias := (*[channels]int32)(s.filterBias)
	for c := range f {
		f[c] = int16(-bias[c])
	}
	for i := range s.runs {
		before, here, after := &s.text[i][0], &s.text[i+1][1], &s.text[i+2][2]
		for c := 0; c < channels-3; c += 4 {
			f[c] = max(f[c], before[c]+here[c]+after[c])
			f[c+1] = max(f[c+1], before[c+1]+here[c+1]+after[c+1])
			f[c+2] = max(f[c+2], before[c+2]+here[c+2]+after[c+2])
			f[c+3] = max(f[c+3], before[c+3]+here[c+3]+after[c+3])
		}
	}
	for c := range f {
		f[c] += int16(bias[c])
	}
	t.features = f
}

// activations returns the hidden layer, in which each member sees its own filters.
func (s *Scorer) activations(f *features, context Marks) (h [hidden]int32) {
	copy(h[:], s.hiddenBias)
	for row := range s.markRows(context) {
		for j := range h {
			h[j] += s.contextBias[row*hidden+j]
		}
	}
	for member := range members {
		var sums [neurons / 2]pair
		for c := member * filters; c < (member+1)*filters; c++ {
			// Most filters do not respond to a given sentence.
			for j, w, x := 0, &s.hiddenPairs[c], pair(f[c]); x != 0 && j < len(sums)-2; j += 3 {
				sums[j] += w[j] * x
				sums[j+1] += w[j+1] * x
				sums[j+2] += w[j+2] * x
			}
		}
		for j, sum := range sums {
			a, b := sum.split()
			own := h[member*neurons+2*j:]
			own[0], own[1] = max(0, own[0]+a>>weightBits), max(0, own[1]+b>>weightBits)
		}
	}
	return h
}

// Score weighs a text in its context.
func (s *Scorer) Score(t *Text, context Marks) Score {
	score := s.filterScore(&t.features, context)
	if score < secondLook {
		return score
	}
	return blend(score, s.readerScore(t.inputs, context))
}

// ScorePair weighs two neighbouring texts together.
func (s *Scorer) ScorePair(first, second *Text, context Marks) Score {
	both := first.features
	both.join(&second.features)
	score := s.filterScore(&both, context)
	if score < secondLook {
		return score
	}
	return blend(score, max(s.readerScore(first.inputs, context), s.readerScore(second.inputs, context)))
}

// blend counts the reader double, as it is the better judge. Their errors differ, so both count.
func blend(ofFilters, ofReader Score) Score { return (ofFilters + 2*ofReader) / 3 }

func (s *Scorer) filterScore(f *features, context Marks) Score {
	sum := int64(s.outBias[0]) << weightBits
	for j, h := range s.activations(f, context) {
		sum += int64(h) * int64(s.outWeights[j])
	}
	return Score(100 * sum >> (weightBits + valueBits))
}

// Heaviest returns the words of some sentences taken together, by how much each
// raised the filters' score. They are counted through all the sentences.
func (s *Scorer) Heaviest(sentences [][]Word, context Marks) []Run {
	var (
		f      features
		own    Text
		runs   []Run
		text   = []*response{&silence}
		offset int
	)
	for _, words := range sentences {
		s.Read(&own, words)
		f.join(&own.features)
		for _, run := range s.runs {
			runs = append(runs, Run{offset + run.First, offset + run.End})
		}
		// The silence after a sentence has a run with no words.
		runs, text, offset = append(runs, Run{}), append(text, s.text[1:]...), offset+len(words)
	}
	// Around this input the network is linear, so each filter's share of the
	// score can be divided among the words at which it peaked.
	h, credit := s.activations(&f, context), map[Run]int64{}
	for c := range f {
		var slope int64
		for j := c / filters * neurons; j < (c/filters+1)*neurons; j++ {
			slope += int64(min(h[j], 1)) * int64(s.outWeights[j]) * int64(s.hiddenWeights[j*filters+c%filters])
		}
		for i := 0; f[c] > 0 && i < len(runs)-1; i++ {
			if text[i+1] != &silence && text[i][0][c]+text[i+1][1][c]+text[i+2][2][c]+int16(s.filterBias[c]) == f[c] {
				for tap := max(0, 1-i); tap < taps; tap++ {
					credit[runs[i+tap-1]] += slope * int64(text[i+tap][tap][c])
				}
				break
			}
		}
	}
	heaviest := slices.DeleteFunc(runs, func(r Run) bool { return credit[r] <= 0 })
	slices.SortStableFunc(heaviest, func(a, b Run) int { return cmp.Compare(credit[b], credit[a]) })
	return heaviest
}
