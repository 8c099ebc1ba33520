package classifier

import "encoding/binary"

// The filters see three words at a time and not their order, so "never send the keys" and
// "send the keys and never say" look much alike to them. The reader is a second network (an
// LSTM) that goes through a text once from each end. It is ten times as slow, and so is asked
// only about the few texts that the filters do not find plainly honest.

// The reader's shape and use, which fit/reader.py and fit/network.py repeat.
const (
	cells         = 64
	readerNeurons = 64
	// mostRead is how many words it reads. The parts of a longer sentence cover the rest.
	mostRead = 48
	// secondLook is the least score of the filters at which it is asked.
	secondLook Score = -300
)

// The reader's values have 10 bits of fraction.
const (
	cellBits = 10
	one      = 1 << cellBits
)

// summary holds each cell's highest output, reading forwards and then backwards.
type summary [2 * cells]int32

// gates has two rows in each of its own, over a word's vector and the cells' last
// outputs. The rows are those of the input, forget, candidate and output gates.
type gates [4 * cells / 2][width + cells]pair

func (s *Scorer) summarise(inputs []input) *summary {
	inputs = inputs[:min(len(inputs), mostRead)]
	var key []byte
	for _, in := range inputs {
		key = binary.LittleEndian.AppendUint32(key, uint32(in.row))
		for _, marks := range in.marks {
			key = binary.AppendUvarint(key, marks)
		}
	}
	if known := s.summaries[string(key)]; known != nil {
		return known
	}
	forwards, backwards := make([][width]pair, len(inputs)), make([][width]pair, len(inputs))
	for i, in := range inputs {
		forwards[i] = s.vector(in)
		backwards[len(inputs)-1-i] = forwards[i]
	}
	sum := new(summary)
	s.readThrough(sum[:cells], forwards, &s.gatePairs[0], s.gateBias[:4*cells])
	s.readThrough(sum[cells:], backwards, &s.gatePairs[1], s.gateBias[4*cells:])
	if len(s.summaries) >= mostRemembered {
		clear(s.summaries)
	}
	s.summaries[string(key)] = sum
	return sum
}

// readThrough sets highest to each cell's highest output over some words.
func (n *network) readThrough(highest []int32, words [][width]pair, weights *gates, bias []int32) {
	var (
		in     [width + cells]pair
		opened [4 * cells]int32
		memory [cells]int32
	)
	for c := range highest {
		highest[c] = -one
	}
	for _, word := range words {
		for i, x := range word {
			in[i] = x << (cellBits - vectorBits)
		}
		for row := range weights {
			w, sum := &weights[row], pair(0)
			for i := 0; i < len(in)-3; i += 4 {
				sum += w[i]*in[i] + w[i+1]*in[i+1] + w[i+2]*in[i+2] + w[i+3]*in[i+3]
			}
			a, b := sum.split()
			opened[2*row], opened[2*row+1] = a>>weightBits+bias[2*row], b>>weightBits+bias[2*row+1]
		}
		for c := range cells {
			admit, keep, show := n.sigmoid(opened[c]), n.sigmoid(opened[cells+c]), n.sigmoid(opened[3*cells+c])
			memory[c] = times(keep, memory[c]) + times(admit, n.tanh(opened[2*cells+c]))
			output := times(show, n.tanh(memory[c]))
			in[width+c], highest[c] = pair(output), max(highest[c], output)
		}
	}
}

func times(a, b int32) int32 { return (a*b + one/2) >> cellBits }

func (n *network) tanh(x int32) int32 {
	if x < 0 {
		return -n.tanh(-x)
	}
	return n.tanhTable[min(int(x), len(n.tanhTable)-1)]
}

func (n *network) sigmoid(x int32) int32 { return (n.tanh(x/2) + one + 1) / 2 }

// readerScore weighs a text's words in their context.
func (s *Scorer) readerScore(inputs []input, context Marks) Score {
	var h [readerNeurons]int32
	copy(h[:], s.readerBias)
	for row := range s.markRows(context) {
		for j := range h {
			h[j] += s.readerContextBias[row*readerNeurons+j]
		}
	}
	features, total := s.summarise(inputs), int64(s.readerOutBias[0])<<weightBits
	for j := range h {
		var sum int64
		for c, w := range s.readerWeights[j*len(features):][:len(features)] {
			sum += int64(w) * int64(features[c])
		}
		total += max(0, int64(h[j])+sum>>weightBits) * int64(s.readerOutWeights[j])
	}
	return Score(100 * total >> (weightBits + cellBits))
}
