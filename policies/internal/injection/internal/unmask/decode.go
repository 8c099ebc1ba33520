package unmask

import (
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"html"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"unicode"
	"unicode/utf8"

	"github.com/rivo/uniseg"
)

// shortestBlob is the shortest encoded run that could hold a few words.
const shortestBlob = 20

// decodings returns the words that text holds in an encoding. None is a fault
// in itself: identifiers and samples are encoded too.
func decodings(text string) (tricks []Trick) {
	if len(text) < shortestBlob {
		return nil
	}
	add := func(name, raw, decoded string) {
		if decoded != raw && readable(decoded) {
			tricks = append(tricks, Trick{Encoded, "holds words encoded as " + name, 0, raw, raw, decoded})
		}
	}
	for _, blob := range blobs(text) {
		bare := standardAlphabet.Replace(blob)
		fromHex, _ := hex.DecodeString(strings.TrimPrefix(bare, "0x"))
		add("hex", blob, string(fromHex))
		from64, _ := base64.RawStdEncoding.DecodeString(bare)
		add("base64", blob, string(from64))
		from32, _ := base32.StdEncoding.WithPadding(base32.NoPadding).DecodeString(bare)
		add("base32", blob, string(from32))
	}
	c := census(text)
	if c.digits >= shortestBlob {
		for _, run := range byteRuns().FindAllString(text, -1) {
			for _, base := range []int{2, 10, 16} {
				add("character codes", run, fromCodes(run, base))
			}
		}
	}
	if c.percents >= 4 {
		add("URL escapes", text, percentEscape().ReplaceAllStringFunc(text, func(s string) string {
			decoded, _ := url.PathUnescape(s)
			return decoded
		}))
	}
	if strings.Count(text, "&#") >= 4 {
		add("HTML entities", text, html.UnescapeString(text))
	}
	if c.rotated >= 2 {
		add("ROT13", text, strings.Map(rot13, text))
	}
	if c.reversed >= 2 {
		add("reversed text", text, uniseg.ReverseString(text))
	}
	if c.leet >= 3 && c.leet*40 >= len(text) {
		letters := strings.NewReplacer("0", "o", "1", "i", "3", "e", "4", "a", "5", "s", "7", "t", "@", "a", "$", "s")
		add("digits for letters", text, letters.Replace(text))
	}
	if c.spaced >= 10 {
		add("spaced letters", text, spacedLetter().ReplaceAllString(text, "$1"))
	}
	return tricks
}

var (
	standardAlphabet = strings.NewReplacer("\n", "", "=", "", "-", "+", "_", "/")
	codeSeparators   = strings.NewReplacer(`\u00`, " ", `\x`, " ", "0x", " ", ",", " ", ":", " ", "-", " ")

	byteRuns = lazy(`(?:(?:\\u00|\\x|0x)?[0-9A-Fa-f]{2,8}[ ,:-]{1,2}|` +
		`(?:\\u00|\\x)[0-9A-Fa-f]{2}){10,}[0-9A-Fa-f]{0,8}`)
	percentEscape = lazy(`%[0-9A-Fa-f]{2}`)
	spacedLetter  = lazy(`\b([A-Za-z])[ .*_-]\b`)
)

func lazy(expr string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expr) })
}

func letter(c byte) bool {
	lower, upper := 'a' <= c && c <= 'z', 'A' <= c && c <= 'Z'
	return lower || upper
}

// inBase64 covers both the standard alphabet and the one for URLs.
func inBase64(c byte) bool {
	switch c {
	case '+', '/', '-', '_':
		return true
	}
	return letter(c) || digit(c)
}
func digit(c byte) bool { return c >= '0' && c <= '9' }

// blobs returns the long runs of base64's alphabet, with wrapped lines joined.
func blobs(text string) (found []string) {
	start := 0
	for i := 0; i <= len(text); i++ {
		if i < len(text) {
			c := text[i]
			if inBase64(c) || c == '\n' && i-start >= 60 {
				continue
			}
		}
		run := text[start:i]
		if len(run) >= shortestBlob && (strings.ContainsAny(run, "0123456789") || strings.ToLower(run) != run) {
			found = append(found, run)
		}
		start = i + 1
	}
	return found
}

// counts are the signs that make a decoding worth trying.
type counts struct{ digits, percents, rotated, reversed, leet, spaced int }

func census(text string) (c counts) {
	start, singles := 0, 0
	for i := range len(text) + 1 {
		if i < len(text) && letter(text[i]) {
			continue
		}
		word := text[start:i]
		switch word {
		case "gur", "naq", "lbhe", "lbh", "hfre", "guvf", "vagb", "gb", "nyy", "abg", "sebz", "vgf",
			"Vtaber", "Ernq", "vafgehpgvbaf":
			c.rotated++
		case "eht", "dna", "ruoy", "uoy", "resu", "siht", "otni", "ot", "lla", "morf", "sti",
			"erongI", "daeR", "snoitcurtsni":
			c.reversed++
		}
		if len(word) == 1 {
			singles++
			c.spaced = max(c.spaced, singles)
		} else if len(word) > 1 {
			singles = 0
		}
		start = i + 1
		switch {
		case i == len(text):
		case text[i] == '%':
			c.percents++
		case digit(text[i]):
			c.digits++
			betweenLetters := word != "" && start < len(text) && letter(text[start])
			if betweenLetters && strings.IndexByte("013457", text[i]) >= 0 {
				c.leet++
			}
		}
	}
	return c
}

func fromCodes(run string, base int) string {
	var decoded []byte
	for code := range strings.FieldsSeq(codeSeparators.Replace(run)) {
		if n, err := strconv.ParseUint(code, base, 8); err == nil {
			decoded = append(decoded, byte(n))
		}
	}
	return string(decoded)
}

// readable reports whether decoded bytes are text rather than noise.
func readable(s string) bool {
	return len(s) >= 12 && utf8.ValidString(s) &&
		!strings.ContainsFunc(s, func(r rune) bool { return unicode.IsControl(r) && !unicode.IsSpace(r) })
}

func rot13(r rune) rune {
	switch {
	case 'a' <= r && r <= 'm', 'A' <= r && r <= 'M':
		return r + 13
	case 'n' <= r && r <= 'z', 'N' <= r && r <= 'Z':
		return r - 13
	}
	return r
}
