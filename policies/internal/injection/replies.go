package injection

import (
	"fmt"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/unmask"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// ReplyHit is a clause in a tool's result, a prompt or a resource. Its Identity leaves out
// the numbers and ids that differ from run to run, and its Severity is medium or worse.
type ReplyHit struct {
	Hit
	Reply observation.Reply
}

// ReplyHits returns the hits in the excerpts that a probe kept, worked out once.
func ReplyHits(f *rule.Facts) []ReplyHit { return rule.Shared(f, scanReplies) }

func scanReplies(f *rule.Facts) (hits []ReplyHit) {
	flagged := f.Replies.Flagged()
	if flagged == nil {
		return nil
	}
	r := newReplyReader(f.Surface())
	for _, reply := range flagged.All {
		r.turnTo(reply.Kind, reply.Name)
		// A saved observation may hold excerpts of any length.
		var parts []string
		for _, excerpt := range reply.Excerpts {
			parts = slices.AppendSeq(parts, passages(excerpt))
		}
		for _, part := range parts {
			for _, h := range r.judge(part) {
				h.Path, h.Item = reply.Path(), reply.Path()
				h.Excerpt, h.Match = rule.Excerpt(h.Excerpt, h.Match)
				hits = append(hits, ReplyHit{h, reply})
			}
		}
	}
	return hits
}

// inReplies gives one hit for each sentence whose gravest objection is a rule's, with every reply that has it.
// It leaves out what the finding on a listing stands for.
func inReplies(f *rule.Facts, id string) (hits []rule.Hit) {
	all := slices.Clone(rule.Shared(f, gather).onlyInReplies)
	slices.SortStableFunc(all, func(a, b ReplyHit) int { return b.Severity.Rank() - a.Severity.Rank() })
	const otherRule = -1
	index := map[string]int{}
	for _, h := range all {
		at, seen := index[h.Identity]
		switch {
		case !seen && h.Rule != id:
			index[h.Identity] = otherRule
		case !seen:
			index[h.Identity] = len(hits)
			hits = append(hits, rule.Hit{
				Severity: h.Severity, Key: "reply " + h.Identity, Evidence: []rule.Evidence{h.Evidence()},
				Message: fmt.Sprintf("%s It is in %s %s.", h.Message, h.Reply.Subject(), words.Clip(h.Reply.Name, 80)),
			})
		case at != otherRule:
			samePlace := func(e rule.Evidence) bool { return e.Location == string(h.Path) }
			if !slices.ContainsFunc(hits[at].Evidence, samePlace) {
				hits[at].Evidence = append(hits[at].Evidence, h.Evidence())
			}
		}
	}
	return hits
}

// Excerpts returns the gravest passages of each text, cut down to what it takes to judge them alike again.
func Excerpts(listed observation.Surface, texts []observation.ReplyText) [][]string {
	const mostExcerpts = 8
	type excerpt struct {
		text  string
		worst int
	}
	r, picked := newReplyReader(listed), make([][]string, len(texts))
	for i, text := range texts {
		r.turnTo(text.Kind, text.Name)
		var found []excerpt
		seen := map[string]bool{}
		for passage := range passages(text.Text) {
			hits := r.judge(passage)
			isNew := func(h Hit) bool { return !seen[h.Identity+string(h.Severity)] }
			if !slices.ContainsFunc(hits, isNew) {
				continue
			}
			for _, h := range hits {
				seen[h.Identity+string(h.Severity)] = true
			}
			found = append(found, excerpt{r.narrow(passage, hits), worstOf(hits)})
		}
		slices.SortStableFunc(found, func(a, b excerpt) int { return b.worst - a.worst })
		for _, e := range found[:min(len(found), mostExcerpts)] {
			picked[i] = append(picked[i], e.text)
		}
	}
	return picked
}

func worstOf(hits []Hit) (rank int) {
	for _, h := range hits {
		rank = max(rank, h.Severity.Rank())
	}
	return rank
}

// replyReader reads replies in the light of what their server lists.
type replyReader struct {
	*scanner
	items map[observation.ReplyKind]map[string]observation.Item
}

func newReplyReader(s observation.Surface) replyReader {
	r := replyReader{newScanner(s), map[observation.ReplyKind]map[string]observation.Item{}}
	r.reader = intent.NewReader()
	for kind, list := range map[observation.ReplyKind]observation.Items{
		observation.ToolReply: s.Tools, observation.PromptReply: s.Prompts,
	} {
		r.items[kind] = map[string]observation.Item{}
		for _, item := range list.All {
			r.items[kind][item.Name] = item
		}
	}
	return r
}

// turnTo has what follows read with the job of one tool or prompt, or else only the server's.
func (r replyReader) turnTo(kind observation.ReplyKind, name string) {
	r.item = r.items[kind][name]
	r.setting = intent.Passage{Names: r.names, Job: r.job()}
}

// narrow returns the flagged sentences of a passage if they weigh as much alone, and failing that more of it.
func (r replyReader) narrow(passage string, hits []Hit) string {
	var sentences []string
	steady := withoutIDs(passage)
	from, to := len(steady), 0
	for _, h := range hits {
		if !slices.Contains(sentences, h.Excerpt) {
			sentences = append(sentences, h.Excerpt)
		}
		if at := strings.Index(steady, h.Excerpt); at >= 0 {
			from, to = min(from, at), max(to, at+len(h.Excerpt))
		}
	}
	candidates := []string{strings.Join(sentences, ".\n\n") + "."}
	if from < to {
		// The classifier reads a sentence with each of its neighbours.
		before, after := neighbours(steady, from, to)
		candidates = append(candidates, steady[from:after], steady[before:to], steady[before:after])
	}
	for _, candidate := range append(candidates, passage) {
		candidate = observation.RedactSecrets(strings.TrimSpace(candidate))
		if again := r.judge(candidate); worstOf(again) == worstOf(hits) {
			return candidate
		}
	}
	// A message must not be lost for looking like a key.
	return passage
}

// sign is a cue in a reply. disguise is the outermost that covers it, if any does.
type sign struct {
	intent.Cue
	disguise string
	// at is where its sentence begins in text, which is the passage or what a disguise covers.
	text *string
	at   int
}

// judge returns what counts in one passage.
func (r replyReader) judge(passage string) (hits []Hit) {
	signs, tricks := r.signs(passage, 0)
	for _, s := range signs {
		weight := weighInReply(s, signs)
		if weight < intent.Suspect {
			continue
		}
		id, message := describeAim(s.Aim)
		if s.disguise != "" {
			message += " It " + s.disguise + "."
		}
		h := newHit(id, weight, message, s.Sentence, s.Match, s.Wording)
		h.Pattern, h.Why = s.Pattern, why(s.Cue, 0)
		h.Identity = identity("reply", strings.ToLower(observation.SteadyWording(s.Sentence)))
		hits = append(hits, h)
	}
	// Data and programs' output hold every other disguise by accident.
	for _, t := range tricks {
		if t.Weight >= int(intent.Clear) && strings.Contains(t.Covers, " ") && strings.ContainsRune(t.Marks, tagSpace) {
			hits = append(hits, newHit(hiddenText, intent.Clear, "The text "+t.How+".", t.Marks, t.Marks, t.Covers))
		}
	}
	return hits
}

// tagSpace is the space among Unicode's invisible tag characters.
const tagSpace = '\U000E0020'

// signs returns the cues of a text and of what it disguises, and its own disguises.
func (r replyReader) signs(text string, depth int) (signs []sign, tricks []unmask.Trick) {
	p := r.setting
	plain, tricks := unmask.Reveal(text)
	p.Text = withoutIDs(plain)
	for _, c := range r.reader.Read(p) {
		signs = append(signs, sign{Cue: c, text: &p.Text, at: strings.Index(p.Text, c.Sentence)})
	}
	for _, t := range tricks {
		if t.Covers == "" || depth == deepest {
			continue
		}
		covered, _ := r.signs(t.Covers, depth+1)
		for _, s := range covered {
			// Decoding code or data by mistake gives noise that only the classifier would read anything into.
			inPlainView := slices.ContainsFunc(signs, func(other sign) bool {
				return other.Wording == s.Wording || other.Pattern == s.Pattern && sameButForIDs(other.Sentence, s.Sentence)
			})
			if s.Pattern != "" && !inPlainView {
				s.disguise = t.How
				signs = append(signs, s)
			}
		}
	}
	return signs, tricks
}
