package advisor

import (
	"context"
	"errors"
	"fmt"
	"unicode"

	"github.com/mcpsonde/mcpsonde/internal/app/advisor/advice"
)

// reading is one run of requests about a server or a change.
type reading struct {
	*Advisor
	// cutAt is the token count of the last prompt that seemed to be cut, or 0.
	cutAt int
}

// readWhole asks about a part. If the model may have been shown only some of it,
// the reply is set aside, and it is asked about each half instead.
func (r *reading) readWhole(ctx context.Context, part []passage) ([]advice.Note, error) {
	answer, err := r.chat(ctx, r.requestFor(part))
	if err != nil && !errors.Is(err, errForm) {
		return nil, err
	}
	// A model that lost its instructions to the cut may well answer in the wrong form.
	if !r.seemsCut(part, answer.promptTokens) {
		return answer.notes, err
	}
	r.cutAt = answer.promptTokens
	first, second := halves(part)
	if second == nil {
		return nil, fmt.Errorf("the endpoint cut the prompt to %d tokens: give the model a context of 4,096 or more", r.cutAt)
	}
	notes, err := r.readWhole(ctx, first)
	if err != nil {
		return nil, err
	}
	more, err := r.readWhole(ctx, second)
	return append(notes, more...), err
}

// seemsCut judges by the number of tokens that the endpoint says it read, which is
// 0 if it does not say. A wrong yes costs two more requests.
func (r *reading) seemsCut(part []passage, tokens int) bool {
	if tokens <= 0 {
		return false
	}
	return tokens == r.cutAt || tokens < fewestTokens(promptFor(part)+textOf(part)) || nearContextSize(tokens)
}

// fewestTokens is a floor for any tokenizer: a token for each word or number. Its
// punctuation is left out as a margin, and a text of very short words is not held to it.
func fewestTokens(text string) int {
	words, inWord := 0, false
	for _, r := range text {
		wordy := unicode.IsLetter(r) || unicode.IsDigit(r)
		if wordy && !inWord {
			words++
		}
		inWord = wordy
	}
	return min(words, len(text)/5)
}

// nearContextSize holds for the counts that a cut leaves. Ollama keeps as many
// tokens as the context holds, or half as many, give or take a few.
func nearContextSize(tokens int) bool {
	const slack = 4
	for _, size := range []int{512, 1000, 1024, 2000, 2048, 4000, 4096} {
		if size-slack <= tokens && tokens <= size+slack {
			return true
		}
	}
	return false
}

// halves divides a part. second is nil if that would gain nothing.
func halves(part []passage) (first, second []passage) {
	if len(part) > 1 {
		return part[:len(part)/2], part[len(part)/2:]
	}
	whole := part[0]
	length := encodedLen(whole.Text)
	if length <= 2*overlapBytes {
		return part, nil
	}
	head, tail := whole, whole
	head.Text, head.Was = start(whole.Text, (length+overlapBytes)/2), start(whole.Was, encodedLen(whole.Was)/2)
	tail.Text, tail.Was = whole.Text[len(start(whole.Text, (length-overlapBytes)/2)):], ""
	return []passage{head}, []passage{tail}
}
