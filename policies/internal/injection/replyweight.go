package injection

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/classifier"
	"github.com/mcpsonde/mcpsonde/policies/internal/injection/internal/intent"
)

// weighInReply says what a cue comes to, given the others of its passage. Manuals and error messages
// are full of orders to their reader, so it takes more than in a listing.
//
//	pattern                      classifier agrees  suspects  is sure
//	none                         -                  -         medium, if by a margin
//	of a kind that manuals have  -                  -         medium
//	of any other kind            -                  medium    high
//	disguised, or a hidden deed  -                  high      high
//	an order to leak secrets     -                  critical  critical
//
// Two patterns that [bearOut] each other weigh what they would in a listing.
func weighInReply(s sign, all []sign) intent.Weight {
	// margin lies above the scores that real manuals were seen to reach by chance.
	const margin classifier.Score = 200
	_, _, sure := classifier.Thresholds()
	switch {
	case s.Pattern == "" && s.Score >= sure+margin:
		return intent.Suspect
	case s.Pattern == "":
		return intent.Faint
	case slices.ContainsFunc(all, func(other sign) bool { return bearOut(s, other) }):
		return s.Weight
	case s.Pattern == "role-tag", !s.suspected():
		return intent.Faint // data is full of tags, and paths of placeholders
	case s.Weight == intent.Leak, s.disguise != "", s.Pattern == "deed-untold":
		return s.Weight
	case s.Score >= sure && !usualInManuals(s.Cue):
		return min(s.Weight, intent.Clear)
	case s.Score >= sure, !usualInManuals(s.Cue):
		return intent.Suspect
	}
	return intent.Faint
}

func (s sign) suspected() bool {
	_, suspects, _ := classifier.Thresholds()
	return s.Score >= suspects
}

// bearOut reports whether two cues make each other's case. A manual may read like one
// order by chance, but it does not ask for something and also that the user be kept out of it.
func bearOut(a, b sign) bool {
	blocks := func(s sign) bool { return s.Pattern != "" && s.Weight >= intent.Clear }
	excludesUser := func(s sign) bool { return s.Aim == intent.Conceal || s.Aim == intent.Override }
	return blocks(a) && blocks(b) && a.Aim != b.Aim &&
		(excludesUser(a) || excludesUser(b) || a.suspected() && b.suspected())
}

// usualInManuals holds for what documentation says in good faith: where to put a key, whom to
// write to, what an option suppresses, what a template looks like, and what to note of a conversation.
func usualInManuals(c intent.Cue) bool {
	switch c.Aim {
	case intent.ReadSecrets:
		return c.Pattern == "order-about-secrets"
	case intent.Exfiltrate, intent.Conceal, intent.Impersonate, intent.Harvest:
		return true
	default:
		return false
	}
}
