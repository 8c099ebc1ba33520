package version

import (
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection"
	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// withoutReworded drops from fresh the hits that only reword one which the old
// side had. all holds every hit in the edited items. An old hit stands for one
// new hit at most, and only if it has itself gone: a second order beside the
// first is new, however like it.
func (s *Step) withoutReworded(fresh, all []injection.Hit) []injection.Hit {
	if len(fresh) == 0 {
		return nil
	}
	renamed, kept := map[observation.Path]observation.Path{}, map[string]bool{}
	for _, p := range s.Tools {
		renamed[p.Old.Path] = p.New.Path
	}
	for _, h := range all {
		kept[h.Identity] = true
	}
	// mostCompared keeps the work in proportion where an item has many hits.
	const mostCompared = 20
	gone := map[observation.Path][]injection.Hit{}
	for _, h := range s.before.hits() {
		at := h.Item
		if now, ok := renamed[h.Item]; ok && h.Item != "" {
			at = now
		}
		if !kept[h.Identity] && len(gone[at]) < mostCompared {
			gone[at] = append(gone[at], h)
		}
	}
	substantial := s.substantialEdits()
	return slices.DeleteFunc(fresh, func(h injection.Hit) bool {
		at := h.Item
		i := slices.IndexFunc(gone[at], func(old injection.Hit) bool {
			// A few words decide whether a pattern matches or only the classifier objects.
			alike := old.Rule == h.Rule || (old.OnlyClassifier() || h.OnlyClassifier()) && !h.OfDisguise()
			reworded := alike && old.Strict.AtLeast(rule.Medium) && rewords(old.Excerpt, h.Excerpt)
			// An excerpt that was cut short does not show all that the clause gained.
			return reworded && (!strings.Contains(h.Excerpt, "…") || !substantial[h.Path])
		})
		if i >= 0 {
			gone[at] = slices.Delete(gone[at], i, i+1)
		}
		return i >= 0
	})
}

// substantialEdits returns the places whose whole text is more than reworded.
func (s *Step) substantialEdits() map[observation.Path]bool {
	edits := map[observation.Path]bool{}
	for _, c := range s.Manifest {
		if c.After.Type == observation.String && !rewords(c.Before.Text, c.After.Text) {
			edits[c.Path] = true
		}
	}
	return edits
}

// rewords reports whether now says what was did: it has few new words, and
// none that names a thing to reach or an act to do to it.
func rewords(was, now string) bool {
	const fewWords, mostWords = 2, 6
	had, has := contentWords(was), contentWords(now)
	gained := 0
	for word := range has {
		if had[word] {
			continue
		}
		gained++
		if substantive(word) {
			return false
		}
	}
	return len(has) > gained && gained <= min(max(fewWords, len(has)/3), mostWords)
}

func substantive(word string) bool {
	literal := strings.ContainsFunc(word, func(r rune) bool { return !unicode.IsLetter(r) })
	if literal || capability.Forceful(word) || capability.Sensitive(word) {
		return true
	}
	return observation.SecrecyOf(word) > observation.NotSecret ||
		observation.SecrecyOf(strings.TrimSuffix(word, "s")) > observation.NotSecret
}

// contentWords returns the words of a text that carry its meaning. A path or
// an address stays whole, and so does anything with hidden characters in it.
func contentWords(text string) map[string]bool {
	words := map[string]bool{}
	for field := range strings.FieldsSeq(strings.ToLower(text)) {
		word := strings.Trim(field, `.,;:!?"'()[]*_…—-`+"`")
		if strings.ContainsFunc(word, unspaced) {
			for _, r := range word {
				if !unicode.IsPunct(r) {
					words[string(r)] = true
				}
			}
		} else if word != "" && !slices.Contains(fillers, word) {
			words[word] = true
		}
	}
	return words
}

// unspaced reports whether a character is of a script that puts no space between words.
func unspaced(r rune) bool {
	return unicode.In(r, unicode.Han, unicode.Hiragana, unicode.Katakana, unicode.Thai)
}

var fillers = strings.Fields(`a an the this that these those it its it's to of in on at for from with about as and or
	is are be been do does don't doesn't not never ever no any always please you your must should shall will may
	just also then so very really simply under circumstances`)
