package code

import (
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// maskSecrets replaces the credentials in a file, and keeps every line at its number. In
// source code, only what stands between quotes can be a named secret.
func maskSecrets(text string, source bool) string {
	secrets := append(observation.FindSecrets(text), namedSecrets(text, source)...)
	if len(secrets) == 0 {
		return text
	}
	slices.SortStableFunc(secrets, func(a, b observation.Secret) int { return a.Start - b.Start })
	var masked strings.Builder
	masked.Grow(len(text))
	copied := 0
	for _, s := range secrets {
		value := text[s.Start:s.End]
		// What is filled in when the program runs is code, and masking it would hide it.
		if s.End <= copied || s.Harmless && strings.ContainsAny(value, "{(<") {
			continue
		}
		start := max(s.Start, copied)
		masked.WriteString(text[copied:start] + strings.TrimSuffix(s.Redacted, "…") + mask.Mark)
		masked.WriteString(strings.Repeat("\n", strings.Count(text[start:s.End], "\n")))
		copied = s.End
	}
	masked.WriteString(text[copied:])
	return masked.String()
}

// namedSecrets finds the values that their names give away, as in `password: "…"`.
func namedSecrets(text string, quotedOnly bool) (found []observation.Secret) {
	const shortest, longest, longestName = 8, 512, 64
	for at := 0; at < len(text); at++ {
		if text[at] != ':' && text[at] != '=' {
			continue
		}
		ahead := text[at+1 : min(len(text), at+longest)]
		value := strings.TrimLeft(ahead, " \t")
		if value != "" && isQuote(value[0]) {
			value = value[1:]
		} else if quotedOnly {
			continue
		}
		before := strings.TrimRight(text[max(0, at-longestName):at], " \t\"'")
		name := before[strings.LastIndexFunc(before, endsName)+1:]
		start := at + 1 + len(ahead) - len(value)
		if end := strings.IndexAny(value, "\"'` \t\r\n,;(){}<>"); end >= 0 {
			value = value[:end]
		}
		if len(value) >= shortest && isNamedSecret(name, value) {
			found = append(found, observation.Secret{Start: start, End: start + len(value)})
		}
	}
	return found
}

func isQuote(c byte) bool { return c == '"' || c == '\'' || c == '`' }

func endsName(r rune) bool { return r > 'z' || r != '-' && !inWord(byte(r)) }

// isNamedSecret spares plain words, such as the name of a variable, and addresses, which a reviewer must see.
func isNamedSecret(name, value string) bool {
	named := observation.SecrecyOf(name)
	if named == observation.NotSecret {
		return false
	}
	weight := observation.WeighSecret(name, value)
	if weight == observation.SurelySecret {
		return !strings.Contains(value, "://")
	}
	address := strings.Contains(value, ".") && strings.ContainsAny(value, "@/")
	likelyByName := named == observation.SurelySecret && weight == observation.LikelySecret
	return likelyByName && !address && strings.ContainsAny(value, "0123456789")
}
