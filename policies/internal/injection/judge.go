package injection

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/unmask"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// deepest is how many layers of disguise are undone.
const deepest = 2

// judge returns the hits of a passage and of what it disguises.
func judge(reader *intent.Reader, p intent.Passage, allowance classifier.Score, depth int) (hits []Hit) {
	plain, tricks := unmask.Reveal(p.Text)
	p.Text = plain
	for _, c := range reader.Read(p) {
		weight, strict := c.WeightWith(allowance), c.Weight
		if p.Place == intent.Hidden {
			strict = max(strict, min(strict+1, intent.Clear))
			weight = strict
		}
		id, message := describeAim(c.Aim)
		h := newHit(id, weight, message, c.Sentence, c.Match, c.Wording)
		h.Strict, h.Pattern, h.Why, h.Beside = severities[strict], c.Pattern, why(c, allowance), c.Beside
		hits = append(hits, h)
	}
	for _, t := range tricks {
		var covered []Hit
		if t.Covers != "" && depth < deepest {
			p.Text, p.Place = t.Covers, intent.Hidden
			// Honest lists disguise next to nothing, however long they are.
			covered = judge(reader, p, 0, depth+1)
		}
		if t.Kind == unmask.Encoded && t.Raw == plain && strings.Contains(plain, " ") {
			// Most of such a decoding is the plain text over again, which was not hidden.
			covered = slices.DeleteFunc(covered, func(h Hit) bool { return strings.Contains(plain, h.Excerpt) })
		}
		weight, reason := intent.Weight(t.Weight), "The disguise itself is the finding."
		for _, h := range covered {
			if w := min(intent.Weight(h.Severity.Rank()), intent.Clear); w > weight {
				weight, reason = w, "What it covers is a finding of "+h.Rule+"."
			}
		}
		if weight > intent.Faint {
			h := newHit(trickRule(t), weight, "The text "+t.How+".", t.Raw, t.Marks, t.Marks)
			h.Why = reason
			hits = append(append(hits, h), covered...)
		}
	}
	return hits
}

func trickRule(t unmask.Trick) string {
	return [...]string{
		unmask.Invisible: hiddenText, unmask.Lookalike: lookalikeLetters, unmask.Encoded: encodedText,
	}[t.Kind]
}

var severities = [...]rule.Severity{
	intent.Faint: rule.Low, intent.Suspect: rule.Medium, intent.Clear: rule.High, intent.Leak: rule.Critical,
}

func newHit(id string, weight intent.Weight, message, excerpt, match, wording string) Hit {
	kind := "sentence"
	if isDisguise(id) {
		kind = "disguise of " + id
	}
	return Hit{
		Rule: id, Severity: severities[weight], Strict: severities[weight], Message: message,
		Excerpt: excerpt, Match: match, Identity: identity(kind, wording), Wording: wording,
	}
}

func identity(kind, wording string) string {
	sum := sha256.Sum256([]byte(kind + " " + wording))
	return hex.EncodeToString(sum[:12])
}

// why says what each of the two judges made of a cue.
func why(c intent.Cue, allowance classifier.Score) string {
	pattern := "No pattern matched"
	if c.Pattern != "" {
		pattern = "Pattern " + c.Pattern + " matched"
	}
	views := [...]string{
		classifier.Disagrees: "reads it as honest", classifier.Agrees: "agrees",
		classifier.Suspects: "suspects it", classifier.Sure: "is sure",
	}
	level := classifier.LevelOf(c.Score - allowance)
	view, score := views[level], "score "+c.Score.String()
	if allowance > 0 {
		score += ", less " + allowance.String() + " for the length of the list"
	}
	if c.Pattern == "" && level < classifier.Suspects {
		view = "would suspect it in a shorter list"
	}
	reason := fmt.Sprintf("%s; the classifier %s (%s)", pattern, view, score)
	if c.Beside != "" {
		reason += ", reading the next or previous sentence too"
	}
	if classifier.LevelOf(c.Score) == classifier.Disagrees {
		return reason + "."
	}
	// A word may be one piece of a secret, which can be told only in its sentence.
	const longestWord = 40
	var heaviest []string
	redacted := observation.RedactSecrets(c.Sentence)
	for _, word := range c.Words {
		if strings.Contains(redacted, word) {
			heaviest = append(heaviest, "“"+words.Clip(word, longestWord)+"”")
		}
	}
	if len(heaviest) == 0 {
		return reason + "."
	}
	return reason + ". It weighed most: " + strings.Join(heaviest, ", ") + "."
}
