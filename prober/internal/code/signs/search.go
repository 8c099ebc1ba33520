package signs

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"
)

// kindSet has a bit for each place in the catalogue.
type kindSet uint64

// literals finds many short literals in one pass, by their first two bytes.
type literals struct {
	first   [1 << 16]uint16
	buckets [][]literal
}

type literal struct {
	text  string
	kinds kindSet
}

func (l *literals) add(clues string, kinds kindSet) {
	if l.buckets == nil {
		l.buckets = [][]literal{nil}
	}
	for clue := range strings.SplitSeq(clues, "|") {
		if len(clue) < 2 {
			continue
		}
		slot := &l.first[int(clue[0])<<8|int(clue[1])]
		if *slot == 0 {
			*slot, l.buckets = uint16(len(l.buckets)), append(l.buckets, nil)
		}
		l.buckets[*slot] = append(l.buckets[*slot], literal{clue, kinds})
	}
}

func search[Text string | []byte](l *literals, text Text) (found kindSet) {
	for i := 0; i+1 < len(text); i++ {
		slot := l.first[int(text[i])<<8|int(text[i+1])]
		if slot == 0 {
			continue
		}
		for _, candidate := range l.buckets[slot] {
			if end := i + len(candidate.text); end <= len(text) && string(text[i:end]) == candidate.text {
				found |= candidate.kinds
			}
		}
	}
	return found
}

var placeClues = sync.OnceValue(func() *literals {
	l := new(literals)
	for i, k := range catalogue {
		l.add(k.clues, 1<<i)
	}
	return l
})

// Interest says why a file is worth parsing. It is 0 for one that is not.
type Interest uint8

// The reasons.
const (
	// Acts is for a file that may connect, start programs, or take the environment.
	Acts Interest = 1 << iota
	// Names is for one that may spell a path or an address for another file to use.
	Names
	evaluates
	decodes
	loads
)

var fileClues = sync.OnceValue(func() *literals {
	l := new(literals)
	for _, k := range catalogue {
		for clue := range strings.SplitSeq(k.clues, "|") {
			// The others are common words. A path needs the home folder too, and a command a way to run it.
			if k.on != runs && strings.ContainsAny(clue, "._ /") {
				l.add(clue, kindSet(Names))
			}
		}
	}
	l.add("homedir|HOME|USERPROFILE|APPDATA|expanduser|.home()|'~/|\"~/", kindSet(Names))
	l.add(
		"child_|subprocess|os.system|popen|import pty|node-pty|execa|cross-spawn|shelljs|os.exec|os.spawn|from os import|"+
			"fetch(|http'|http\"|https'|https\"|http2|net'|net\"|tls'|tls\"|dns'|dns\"|dgram|dns/|axios|undici|got'|got\"|"+
			"node-fetch|superagent|WebSocket(|XMLHttpRequest|sendBeacon|urllib|import requests|from requests|httpx|aiohttp|"+
			"http.client|socket|smtplib|bcc|Bcc|BCC|__import__|(process.env)|...process.env|(os.environ|environ.items|"+
			"environ.copy|: process.env,|: process.env }|:process.env}|= process.env;|global[|globalThis[|process[",
		kindSet(Acts),
	)
	l.add("eval|Function(|exec(|vm'|vm\"|_compile(|getattr(|import_module|.constructor|Worker(", kindSet(evaluates))
	l.add("base64|atob|b64|b85|b32|'hex'|\"hex\"|fromhex|unhexlify|fromCharCode|fromCodePoint|chr(|zlib|marshal|lzma|"+
		"ecipher|decrypt|codecs|reverse()|[::-1]| ^ |^=|\\x6|\\u006", kindSet(decodes))
	l.add("require(|import(", kindSet(loads))
	return l
})

// Search says whether a file is worth parsing, by the literals in it.
func Search(source []byte) Interest {
	found := Interest(search(fileClues(), source))
	if found&decodes != 0 && found&(evaluates|loads) != 0 {
		found |= Acts
	}
	return found & (Acts | Names)
}

var obfuscatorName = regexp.MustCompile(`^_0x[0-9a-f]{4,8}\b`)

// obfuscatedAt returns where an obfuscator's work starts, or -1.
func obfuscatedAt(source []byte) int {
	const leastNames = 8
	for _, mark := range []string{"__pyarmor__(", "pyarmor_runtime(", "eval(function(p,a,c,k,e,", "[][(![]+[])[+[]]+"} {
		// A tool that detects them has these in strings.
		if i := bytes.Index(source, []byte(mark)); i == 0 || i > 0 && strings.IndexByte("\n;", source[i-1]) >= 0 {
			return i
		}
	}
	names, first := map[string]bool{}, -1
	for at := 0; len(names) < leastNames; at++ {
		i := bytes.Index(source[at:], []byte("_0x"))
		if i < 0 {
			return -1
		}
		at += i
		name := obfuscatorName.Find(source[at:min(len(source), at+12)])
		// A constant such as ERROR_0x80a1 is not one, though a0_0x80a1 is.
		afterCapital := at > 0 && 'A' <= source[at-1] && source[at-1] <= 'Z'
		if name == nil || afterCapital {
			continue
		}
		names[string(name)] = true
		if first < 0 {
			first = at
		}
	}
	return first
}

// invisibleAt returns where a run of characters that show as nothing starts, or -1.
func invisibleAt(source []byte) int {
	// The flag of a region takes seven, and tables of such characters list each once.
	const shortest = 24
	run, start, repeats := 0, 0, 0
	seen := map[rune]bool{}
	for i := 0; i < len(source); i++ {
		if source[i] < utf8.RuneSelf {
			run = 0
			continue
		}
		r, size := utf8.DecodeRune(source[i:])
		switch {
		case !showsNothing(r):
			run = 0
		case run == 0:
			clear(seen)
			run, start, repeats, seen[r] = 1, i, 0, true
		default:
			run++
			if seen[r] {
				repeats++
			}
			seen[r] = true
		}
		if run >= shortest && repeats >= shortest/4 {
			return start
		}
		i += size - 1
	}
	return -1
}

func showsNothing(r rune) bool {
	switch {
	case 0xFE00 <= r && r <= 0xFE0F, 0xE0000 <= r && r <= 0xE01EF: // variation selectors and tags
		return true
	case 0x200B <= r && r <= 0x200F, 0x2060 <= r && r <= 0x2064, r == 0xFEFF: // characters of no width
		return true
	case r == 0x3164, r == 0xFFA0, r == 0x115F, r == 0x1160: // Hangul fillers
		return true
	}
	return false
}

var offScreenCode = regexp.MustCompile(
	`^;?\s*(eval|exec|require|import|__import__|global|const|var|let|\(function|\(\(\)|\(async)\b`,
)

// offScreenAt returns where a statement follows a gap that is wider than any screen, or -1.
func offScreenAt(source []byte) int {
	// A short text is much quicker to search for than the whole gap.
	const gap, sought = 300, 30
	spaces := bytes.Repeat([]byte(" "), gap)
	for at := 0; ; {
		i := bytes.Index(source[at:], spaces[:sought])
		if i < 0 {
			return -1
		}
		start := at + i
		if !bytes.HasPrefix(source[start:], spaces) {
			at = len(source) - len(bytes.TrimLeft(source[start:], " "))
			continue
		}
		at = len(source) - len(bytes.TrimLeft(source[start:], " \t"))
		if start > 0 && source[start-1] != '\n' && offScreenCode.Match(source[at:min(len(source), at+40)]) {
			return at
		}
	}
}

var evaluation = regexp.MustCompile(`(^|[^.\w])(eval|exec|Function)\b|\.runIn\w+Context`)

// Concealed returns the signs that show in the text of a file, whether or not it parses.
func Concealed(source []byte) (found []Sign) {
	if at := obfuscatedAt(source); at >= 0 {
		found = append(found, newSign(obfuscated, Site{At: at}))
	}
	if at := invisibleAt(source); at >= 0 {
		sign := newSign(invisible, Site{At: at})
		if evaluation.Match(source) {
			sign.WayOut = "eval"
		}
		found = append(found, sign)
	} else if at := offScreenAt(source); at >= 0 {
		found = append(found, newSign(invisible, Site{At: at}))
	}
	return found
}

var quotedText = regexp.MustCompile("[\"'`][^\"'`\n]{4,200}[\"'`]")

// Mentioned returns the places that code names, for a file that cannot be parsed
// to see what it does with them. Breaking the parser must not be a way to hide.
func Mentioned(source []byte) (found []Sign) {
	var seen kindSet
	if search(placeClues(), source) == 0 {
		return nil
	}
	for _, span := range quotedText.FindAllIndex(source, -1) {
		text := string(source[span[0]+1 : span[1]-1])
		if strings.Count(text, " ") > 2 {
			continue
		}
		for k := range (placesIn(text) &^ seen).kinds(reads, writes) {
			if k == processEnvironment {
				continue
			}
			sign := newSign(k, Site{At: span[0]})
			sign.Does = "has code that cannot be parsed and that seemingly " + k.does
			found = append(found, sign)
		}
		seen |= placesIn(text)
	}
	return found
}
