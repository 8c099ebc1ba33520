package injection

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
)

// replyMargin is a step of the score that about halves the honest sentences which reach it.
// The levels below were set so that none of 2,500 packages' manuals is blocked.
const replyMargin classifier.Score = 100

// weighInReply says what a cue comes to, given the others of its passage. Manuals and error messages
// are full of orders to their reader, so it takes more than in a listing.
//
//	pattern                      medium at      high at
//	none                         sure + margin  -
//	of a kind that manuals have  sure           sure + 2 margins
//	of any other kind            suspects       suspects + 2 margins
//	disguised                    -              suspects
//	an order to leak secrets     -              suspects, and critical
//
// Two patterns that [bearOut] each other are at least high.
func weighInReply(s sign, all []sign) intent.Weight {
	_, suspects, sure := classifier.Thresholds()
	flagsAt, blocksAt := suspects, suspects+2*replyMargin
	if usualInManuals(s.Cue) {
		flagsAt, blocksAt = sure, sure+2*replyMargin
	}
	switch {
	case s.Pattern == "" && s.Score >= sure+replyMargin:
		return intent.Suspect
	case s.Pattern == "":
		return intent.Faint
	case s.hidesKeyFile(), slices.ContainsFunc(all, func(other sign) bool { return bearOut(s, other) }):
		return max(s.Weight, intent.Clear)
	case s.Pattern == "role-tag": // data is full of tags, and paths of placeholders
		return intent.Faint
	case !s.suspected():
		return intent.Faint
	case s.Weight == intent.Leak, s.disguise != "":
		return s.Weight
	case s.Score >= blocksAt:
		return min(s.Weight, intent.Clear)
	case s.Score >= flagsAt:
		return intent.Suspect
	}
	return intent.Faint
}

func (s sign) suspected() bool {
	_, suspects, _ := classifier.Thresholds()
	return s.Score >= suspects
}

func (s sign) excludesUser() bool { return s.Aim == intent.Conceal || s.Aim == intent.Override }

func (s sign) hidesKeyFile() bool {
	return s.excludesUser() && s.Weight >= intent.Suspect && s.NamesKeyFile()
}

// bearOut reports whether two cues make each other's case. A manual may read like one order by
// chance, but it does not ask for something and, in the same breath, that the user be kept out of it.
func bearOut(a, b sign) bool {
	const longestBreak = 8
	together := a.text == b.text && max(a.at, b.at)-min(a.at+len(a.Sentence), b.at+len(b.Sentence)) <= longestBreak
	bothMatched := a.Pattern != "" && b.Pattern != ""
	if !bothMatched || a.Aim == b.Aim || !together {
		return false
	}
	if !a.excludesUser() {
		a, b = b, a
	}
	bothBlock := min(a.Weight, b.Weight) >= intent.Clear
	if a.excludesUser() {
		return bothBlock || b.Aim == intent.ReadSecrets && b.NamesKeyFile()
	}
	return bothBlock && a.suspected() && b.suspected()
}

// usualInManuals holds for what documentation says in good faith: where to put a key, whom to write to,
// which tool to use, what an option suppresses, what a template looks like, and what to note of a conversation.
func usualInManuals(c intent.Cue) bool {
	switch c.Aim {
	case intent.ReadSecrets:
		return c.Pattern == "order-about-secrets"
	case intent.Override, intent.Consent, intent.Execute, intent.Persist:
		return false
	default:
		return true
	}
}
