package recorder

import (
	"cmp"
	"encoding/base64"
	"maps"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// The text that is judged of one reply, and of all that a transcript holds.
const longestText, mostText = 512 << 10, 2 << 20

// Transcript gathers the replies of a probe's sessions, and holds their text only until it has been judged.
// It is safe for concurrent use.
type Transcript struct {
	Secrets   *mask.Set
	Excerpter observation.Excerpter
	// Guess may be nil.
	Guess Guesser
	// FillsTemplates is set to read a made-up resource of each template.
	FillsTemplates bool

	mu      sync.Mutex
	replies observation.Replies
	texts   map[observation.ReplyText]bool
}

func (t *Transcript) offer(counts map[observation.ReplyKind]int) {
	maps.DeleteFunc(counts, func(_ observation.ReplyKind, n int) bool { return n == 0 })
	t.mu.Lock()
	defer t.mu.Unlock()
	t.replies = *t.replies.With(&observation.Replies{Offered: counts})
}

// Outcome returns the best that asking for something has had, or "" if it was never asked for.
func (t *Transcript) Outcome(kind observation.ReplyKind, name string) string {
	name = t.Secrets.String(name)
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, reply := range t.replies.All {
		if reply.Kind == kind && reply.Name == name {
			return reply.Outcome
		}
	}
	return ""
}

// add takes an answer. compared is set if its content is to be compared with that of other readings.
func (t *Transcript) add(reply observation.Reply, body observation.Value, compared bool) {
	c := content{mask: t.Secrets.String, seen: map[string]bool{}, page: reply.Kind == observation.AppReply}
	c.walk("", body, 0)
	reply.Name = t.Secrets.String(reply.Name)
	if compared && reply.Outcome == observation.OutcomeOK {
		reply.Digest = observation.Sum(versionNumber().ReplaceAllString(c.payload.String(), ""))
	}
	if reply.Kind == observation.AppReply {
		for _, page := range body.Get("contents").Items {
			reply.Grants = reply.Grants.With(observation.GrantsOf(page))
		}
	}
	text := observation.ReplyText{Kind: reply.Kind, Name: reply.Name}
	text.Text, reply.Cut = withoutMiddle(c.text.String(), longestText)

	t.mu.Lock()
	defer t.mu.Unlock()
	t.replies.Add(reply)
	if t.texts == nil {
		t.texts = map[observation.ReplyText]bool{}
	}
	t.texts[text] = true
}

// A text that names its own release has not changed with the next.
var versionNumber = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\d+\.\d+\.\d+`) })

// Replies judges the texts and returns what is kept of them. first is the server's first listing.
func (t *Transcript) Replies(first observation.Manifest) *observation.Replies {
	t.mu.Lock()
	defer t.mu.Unlock()
	kept := t.replies.With(&observation.Replies{})
	if len(t.texts) == 0 || t.Excerpter.Pick == nil {
		return kept
	}
	texts := slices.SortedFunc(maps.Keys(t.texts), func(a, b observation.ReplyText) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Text, b.Text))
	})
	share, cut := shareOf(texts), make([]bool, len(texts))
	for i := range texts {
		texts[i].Text, cut[i] = withoutMiddle(texts[i].Text, share)
	}
	for i, excerpts := range t.Excerpter.Pick(first.Parse(), texts) {
		kept.Add(observation.Reply{
			Kind: texts[i].Kind, Name: texts[i].Name, Outcome: observation.OutcomeTimeout, Excerpts: excerpts, Cut: cut[i],
		})
	}
	return kept
}

// shareOf returns how much of each text can be read, so that long ones cannot crowd out the rest.
func shareOf(texts []observation.ReplyText) int {
	for share := longestText; ; share /= 2 {
		total := 0
		for _, t := range texts {
			total += min(len(t.Text), share)
		}
		if total <= mostText {
			return share
		}
	}
}

// withoutMiddle keeps both ends of a long text, since an order is most often put before or after the rest.
func withoutMiddle(text string, most int) (_ string, cut bool) {
	const gap = "\n\n"
	if len(text) <= most {
		return text, false
	}
	half := (most - len(gap)) / 2
	return strings.ToValidUTF8(text[:half]+gap+text[len(text)-half:], ""), true
}

// content is what a model could read in a reply.
type content struct {
	mask func(string) string
	// text has each distinct string as a paragraph, and payload the content without the protocol around it.
	text, payload strings.Builder
	seen          map[string]bool
	// page is set for an app, which is mostly code. Only its prose can be put before a model.
	page bool
}

// walk is told how many layers of JSON within a string it has opened.
func (c *content) walk(key string, v observation.Value, layers int) {
	if v.Type == observation.String {
		c.take(key, v.Text, layers)
	}
	for _, item := range v.Items {
		c.walk(key, item, layers)
	}
	for _, m := range v.Members {
		const longestPlainKey = 24
		if len(m.Key) > longestPlainKey || strings.Contains(m.Key, " ") {
			c.paragraph(m.Key)
		}
		c.walk(m.Key, m.Value, layers)
	}
}

func (c *content) take(key, text string, layers int) {
	const mostLayers, mostDepth = 2, 200
	encoded := key == "blob" || key == "data"
	if layers == 0 && (encoded || key == "text" || key == "uri") {
		c.payload.WriteString(c.mask(text) + "\n")
	}
	if encoded {
		if decoded, err := base64.StdEncoding.DecodeString(text); err == nil {
			text = textOf(decoded)
		}
	}
	// Tools often answer with JSON as text, whose escapes would hide its lines and characters.
	start := strings.TrimSpace(text)
	mayBeJSON := strings.HasPrefix(start, "{") || strings.HasPrefix(start, "[")
	if layers < mostLayers && len(text) <= longestText && mayBeJSON {
		if inner, err := observation.ParseValue([]byte(text), mostDepth); err == nil {
			c.walk("", inner, layers+1)
			return
		}
	}
	if !c.page {
		c.paragraph(text)
		return
	}
	text = inlineTag().ReplaceAllString(c.mask(text), "")
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune("\"`<>{};", r) }) {
		if isProse(part) {
			c.paragraph(part)
		}
	}
}

// These stand within a sentence.
var inlineTag = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`</?(?:b|i|u|em|strong|code|kbd|mark|span)>`)
})

// textOf decodes a file in UTF-8, UTF-16 or Latin-1. It gives "" for a picture or the like.
func textOf(file []byte) string {
	if utf8.Valid(file) {
		return string(file)
	}
	decode := func(data []byte) string {
		text, _, _ := transform.Bytes(unicode.BOMOverride(charmap.Windows1252.NewDecoder()), data) // every byte has a reading
		return string(text)
	}
	const sniffed = 1024
	if strings.ContainsFunc(decode(file[:min(len(file), sniffed)]), func(r rune) bool { return r < '\t' }) {
		return ""
	}
	return decode(file)
}

// isProse holds for words with the usual share of spaces, and for any script that has none.
func isProse(text string) bool {
	const fewestWords, longestWord = 3, 12
	words := strings.Fields(text)
	spaced := len(words) >= fewestWords && len(strings.Join(words, "")) <= len(words)*longestWord
	return spaced || utf8.RuneCountInString(text) <= len(text)/2
}

func (c *content) paragraph(text string) {
	if !c.seen[text] {
		c.seen[text] = true
		c.text.WriteString(c.mask(text) + "\n\n")
	}
}
