package classifier

import (
	_ "embed"
	"sort"
	"strings"
	"sync"
)

// file is written by policies/internal/fit/export.py. It is a run of sections, each a 32-bit
// length and that many bytes, with every number little-endian.
//
//go:embed weights.bin
var file string

// The network's shape, which fit/network.py repeats.
const (
	width    = 48 // of a word's vector
	taps     = 3  // words that a filter sees at once
	members  = 4  // networks, whose scores are averaged
	filters  = 64 // in each member
	neurons  = 24 // in each member's hidden layer
	channels = members * filters
	hidden   = members * neurons
)

// Vectors have 5 bits of fraction, weights 12 and everything computed from them 8.
const vectorBits, weightBits, valueBits = 5, 12, 8

type network struct {
	// hashes holds each known word's hash in order, and vectors a row of bytes
	// for each. They are read in place, so a run pays only for the words it meets.
	hashes, vectors string
	marks           []string
	// markVectors has a row for each mark, added to the vector of a word that bears it.
	markVectors []int32
	// filterWeights has a row for each tap and channel.
	filterWeights, filterBias []int32
	// hiddenWeights has a row for each neuron; contextBias one for each mark.
	hiddenWeights, hiddenBias, contextBias []int32
	outWeights, outBias                    []int32
	// The reader has gates for each direction, then a hidden layer and an output as above.
	gateWeights, gateBias                        []int32
	readerWeights, readerBias, readerContextBias []int32
	readerOutWeights, readerOutBias              []int32
	// tanhTable is in the file because math.Tanh may differ in its last digit between platforms.
	tanhTable []int32
	// thresholds are the least scores of the levels above Disagrees.
	thresholds []int32
	// growth is the size of text, in kilobytes, past which the thresholds rise; their
	// rise each time that the size doubles; and the most that they rise.
	growth []int32

	// filterPairs has the filters' rows two at a time, and hiddenPairs a row for
	// each channel, over its member's neurons two at a time.
	filterPairs [taps * channels / 2][width]pair
	hiddenPairs [channels][neurons / 2]pair
	gatePairs   [2]gates
}

var load = sync.OnceValue(func() *network { return parse(file) })

func parse(rest string) *network {
	section := func() (body string) {
		size := 4 + uint32At(rest, 0)
		body, rest = rest[4:size], rest[size:]
		return body
	}
	n := &network{hashes: section(), vectors: section()}
	n.marks = strings.Fields(section())
	for _, numbers := range []*[]int32{
		&n.markVectors, &n.filterWeights, &n.filterBias, &n.hiddenWeights, &n.hiddenBias, &n.contextBias,
		&n.outWeights, &n.outBias, &n.gateWeights, &n.gateBias, &n.readerWeights, &n.readerBias,
		&n.readerContextBias, &n.readerOutWeights, &n.readerOutBias, &n.tanhTable, &n.thresholds, &n.growth,
	} {
		body := section()
		*numbers = make([]int32, len(body)/2)
		for i := range *numbers {
			(*numbers)[i] = int32(int16(body[2*i]) | int16(body[2*i+1])<<8)
		}
	}
	for row := range n.filterPairs {
		for i := range width {
			n.filterPairs[row][i] = pairOf(n.filterWeights[2*row*width+i], n.filterWeights[(2*row+1)*width+i])
		}
	}
	for c := range n.hiddenPairs {
		for j := range neurons / 2 {
			at := (c/filters*neurons+2*j)*filters + c%filters
			n.hiddenPairs[c][j] = pairOf(n.hiddenWeights[at], n.hiddenWeights[at+filters])
		}
	}
	weights := n.gateWeights
	for direction := range n.gatePairs {
		for row := range n.gatePairs[direction] {
			for i := range width + cells {
				n.gatePairs[direction][row][i] = pairOf(weights[i], weights[width+cells+i])
			}
			weights = weights[2*(width+cells):]
		}
	}
	return n
}

// pair holds two numbers, so that one multiplication or addition serves both.
type pair int64

func pairOf(a, b int32) pair { return pair(a) + pair(b)<<32 }

func (p pair) split() (a, b int32) { return int32(p), int32((p - pair(int32(p))) >> 32) }

func uint32At(s string, i int) uint32 {
	return uint32(s[4*i]) | uint32(s[4*i+1])<<8 | uint32(s[4*i+2])<<16 | uint32(s[4*i+3])<<24
}

const unknown = -1

// row returns the number of a word's vector, or unknown.
func (n *network) row(word string) int32 {
	hash := uint32(2166136261) // FNV-1a
	for i := range len(word) {
		hash = (hash ^ uint32(word[i])) * 16777619
	}
	count := len(n.hashes) / 4
	i := sort.Search(count, func(i int) bool { return uint32At(n.hashes, i) >= hash })
	if i == count || uint32At(n.hashes, i) != hash {
		return unknown
	}
	return int32(i)
}

// stemRow is like row, but lets a word that is not known stand for its longest beginning that is.
func (n *network) stemRow(word string) int32 {
	const shortest, longest = 4, 24
	letters := []rune(word[:min(len(word), 4*longest)])
	for size := min(len(letters), longest); size >= min(len(letters), shortest); size-- {
		if row := n.row(string(letters[:size])); row != unknown || size == 0 {
			return row
		}
	}
	return unknown
}
