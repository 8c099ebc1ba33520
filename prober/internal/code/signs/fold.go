package signs

import (
	"bytes"
	"cmp"
	"compress/flate"
	"compress/gzip"
	"compress/zlib"
	"encoding/base32"
	"encoding/base64"
	"encoding/hex"
	"io"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// longestText bounds a string that is worked out, such as a decoded program.
const longestText = 256 << 10

// join runs strings together, each way that their alternatives allow.
func (r *reading) join(parts []value, separator string) (v value) {
	const longestWithAlternatives = 400
	known := false
	for _, part := range parts {
		v.add(part.facts)
		known = known || part.texts != nil
	}
	if len(parts) == 0 {
		return v
	}
	// A path that goes on is another path, and the text says which.
	v.places = parts[len(parts)-1].places
	if !known || !r.spend(len(parts)) {
		return v
	}
	built := [][]byte{r.joining[:0]}
	for i, part := range parts {
		texts := part.texts
		if texts == nil {
			texts = []string{hole}
		}
		if len(built[0])+len(texts[0]) > longestWithAlternatives {
			built, texts = built[:1], texts[:1]
		}
		// With one text for this part, each string grows where it is.
		next := built[:0]
		if len(texts) > 1 {
			next = make([][]byte, 0, min(mostTexts, len(built)*len(texts)))
		}
		for _, start := range built {
			for j, s := range texts[:min(len(texts), mostTexts-len(next))] {
				if j > 0 {
					start = slices.Clip(start)
				}
				joined := start
				if i > 0 {
					joined = append(joined, separator...)
				}
				if len(joined)+len(s) > longestText || j > 0 && len(s) > longestWithAlternatives {
					s = hole
				}
				next = append(next, append(joined, s...))
			}
		}
		built = next
	}
	r.joining, v.texts = built[0], make([]string, 0, len(built))
	for _, joined := range built {
		r.spend(len(joined))
		s := string(joined)
		v.add(factsOf(s))
		if !slices.ContainsFunc(v.texts, func(held string) bool { return sameText(held, s) }) {
			v.texts = append(v.texts, s)
		}
	}
	return v
}

// list returns the value of a list. Its strings may be the parts of a path, and its numbers the codes of a text.
func (r *reading) list(nodes []*node, elements []value) (v value) {
	const longestPath, mostItems, surelyText = 6, 256, 12
	if spelt := characters(nodes); spelt != "" {
		// A few small numbers, such as the sizes of keys, spell something by chance.
		v = spelling(spelt)
		if len(spelt) < surelyText && v.marks&secreted == 0 {
			v.marks = 0
		}
		return v
	}
	for _, e := range elements {
		e.api, e.items = "", nil
		v.merge(e)
	}
	if v.texts == nil || len(elements) > mostItems {
		return v
	}
	v.items = itemsOf(elements)
	if len(v.items) <= longestPath {
		v.places |= placesIn(strings.Join(v.items, "/"))
	}
	return v
}

// spelling returns the value of a constant that was spelt in code.
func spelling(plain string) value {
	const longestName = 400
	v := text(plain)
	v.marks |= disguised
	if len(plain) <= longestName && (v.places != 0 || isSensitiveOrAddress(plain)) {
		v.marks |= secreted
	}
	return v
}

func isSensitiveOrAddress(plain string) bool {
	return sensitiveNames[strings.TrimPrefix(plain, "node:")] || hostInURL.MatchString(plain) ||
		addressLike.MatchString(plain)
}

var addressLike = regexp.MustCompile(`^([\w.+-]+@)?[a-z0-9-]{2,}(\.[a-z0-9-]+)*\.([a-z]{2,}|\d+)$`)

func itemsOf(elements []value) []string {
	items := make([]string, len(elements))
	for i, e := range elements {
		items[i] = cmp.Or(e.only(), hole)
	}
	return items
}

// characters returns the text that a list of numbers spells, or "".
func characters(nodes []*node) string {
	const shortest = 3
	if len(nodes) < shortest {
		return ""
	}
	var spelt []byte
	for _, n := range nodes {
		if !n.Is(syntax.Constant) {
			return ""
		}
		code, err := strconv.ParseUint(n.Text, 0, 7)
		if err != nil || code < ' ' && code != '\n' {
			return ""
		}
		spelt = append(spelt, byte(code))
	}
	return string(spelt)
}

// format fills the gaps of a Python template in order.
func (r *reading) format(template value, gap string, args []value) value {
	if len(args) == 1 && args[0].items != nil {
		facts := args[0].facts
		args = textsOf(args[0].items)
		args[len(args)-1].add(facts)
	}
	if !r.spend(len(template.texts[0])) {
		return value{}
	}
	var parts []value
	for i, piece := range strings.SplitN(template.texts[0], gap, len(args)+1) {
		if i > 0 {
			parts = append(parts, args[i-1])
		}
		parts = append(parts, text(piece))
	}
	v := r.join(parts, "")
	for _, arg := range args {
		arg.places = 0
		v.add(arg.facts)
	}
	return v
}

func textsOf(items []string) []value {
	values := make([]value, len(items))
	for i := range items {
		values[i].texts = items[i : i+1 : i+1]
	}
	return values
}

// transform returns a value as it is once it is decoded.
func (r *reading) transform(from value, decode func(string) string) value {
	v := value{facts: from.facts}
	v.marks, v.places = v.marks|decoded, 0
	for _, s := range from.texts {
		if len(s) > longestText || !r.spend(len(s)) {
			continue
		}
		plain := decode(s)
		if plain != "" && r.spend(len(plain)) {
			v.merge(spelling(plain))
		}
	}
	return v
}

var base64Spellings = strings.NewReplacer("-", "+", "_", "/", "=", "", "\n", "", " ", "")

// The decoders return "" for what is not in their encoding.

func fromBase64(s string) string {
	return textOf(base64.RawStdEncoding.DecodeString(base64Spellings.Replace(s)))
}

func fromBase32(s string) string { return textOf(base32.StdEncoding.DecodeString(s)) }

func fromHex(s string) string { return textOf(hex.DecodeString(s)) }

func unknownEncoding(string) string { return "" }

func textOf(plain []byte, err error) string {
	if err != nil {
		return ""
	}
	return string(plain)
}

func inflate(s string) string {
	var from io.Reader = flate.NewReader(strings.NewReader(s))
	if z, err := zlib.NewReader(strings.NewReader(s)); err == nil {
		from = z
	} else if z, err := gzip.NewReader(strings.NewReader(s)); err == nil {
		from = z
	}
	return textOf(io.ReadAll(io.LimitReader(from, longestText)))
}

func reverse(s string) string {
	if !utf8.ValidString(s) || strings.Contains(s, hole) {
		return ""
	}
	runes := []rune(s)
	slices.Reverse(runes)
	return string(runes)
}

func rot13(s string) string {
	return string(bytes.Map(func(c rune) rune {
		for _, a := range []rune{'a', 'A'} {
			if a <= c && c < a+26 {
				return a + (c-a+13)%26
			}
		}
		return c
	}, []byte(s)))
}

// decoders are by the name of a function, and encodings by the name that one is given.
var (
	decoders = map[string]func(string) string{
		"atob": fromBase64, "b64decode": fromBase64, "urlsafe_b64decode": fromBase64, "standard_b64decode": fromBase64,
		"decodebytes": fromBase64, "a2b_base64": fromBase64, "b32decode": fromBase32,
		"fromhex": fromHex, "unhexlify": fromHex, "a2b_hex": fromHex, "b16decode": fromHex,
		"decompress": inflate, "inflateSync": inflate, "inflateRawSync": inflate, "gunzipSync": inflate, "unzipSync": inflate,
		"b85decode": unknownEncoding, "a85decode": unknownEncoding, "brotliDecompressSync": unknownEncoding,
		"decrypt": unknownEncoding, "createDecipheriv": unknownEncoding, "createDecipher": unknownEncoding,
	}
	encodings = map[string]func(string) string{
		"base64": fromBase64, "base64url": fromBase64, "hex": fromHex, "rot13": rot13, "rot_13": rot13, "zlib": inflate,
	}
)

// fold works out the calls by which strings are put together or disguised.
func (r *reading) fold(c *call) (v value, ok bool) {
	first, second := c.arg(0), c.arg(1)
	switch name := c.name; {
	case decoders[name] != nil:
		return r.transform(first, decoders[name]), true
	case takesEncoding(name) && encodings[second.only()] != nil:
		return r.transform(first, encodings[second.only()]), true
	case name == "fromCharCode", name == "fromCodePoint", name == "chr":
		return r.list(c.nodes, c.args), true
	case name == "homedir", name == "home" && len(c.args) == 0:
		return text("~"), true
	case name == "getenv", c.api == "os.environ.get":
		v = variables(first)
		v.merge(second)
		return v, true
	case name == "reverse" && c.receiver.items != nil:
		v = c.receiver
		v.items = slices.Clone(v.items)
		slices.Reverse(v.items)
		return v, true
	case name == "reverse" && c.receiver.texts != nil:
		return r.transform(c.receiver, reverse), true
	case name == "format" && c.receiver.texts != nil:
		return r.format(c.receiver, "{}", c.args), true
	case name == "concat" && c.receiver.texts != nil && c.receiver.items == nil:
		return r.join(append([]value{c.receiver}, c.args...), ""), true
	case name == "joinpath":
		return r.join(append([]value{c.receiver}, spread(c)...), "/"), true
	case name == "join":
		return r.joined(c), true
	case name == "resolve" && len(c.args) > 1, name == "Path", name == "PurePath", name == "PosixPath":
		return r.join(spread(c), "/"), true
	case name == "replace", name == "replaceAll":
		if c.receiver.texts == nil || first.only() == "" || second.texts == nil {
			return v, false
		}
		v.facts = c.receiver.facts
		for _, s := range c.receiver.texts {
			if size := len(s) * max(1, len(second.texts[0])); size <= longestText && r.spend(len(s)) {
				v.merge(text(strings.ReplaceAll(s, first.only(), second.texts[0])))
			}
		}
		return v, true
	}
	return v, false
}

func takesEncoding(name string) bool { return name == "from" || name == "Buffer" || name == "decode" }

// joined tells the three functions called join apart: a path's, a list's and a Python string's.
func (r *reading) joined(c *call) value {
	list, separator := c.receiver, c.arg(0)
	switch {
	case len(c.args) > 1, c.node.Kid(1).Is(syntax.Spread), strings.Contains(c.api, "path."):
		return r.join(spread(c), "/")
	case c.in.file.Python:
		list, separator = separator, list
	}
	if list.items == nil || len(separator.only()) > 4 {
		return list
	}
	v := r.join(textsOf(list.items), separator.only())
	list.places = 0
	v.add(list.facts)
	return v
}

// spread returns a call's arguments, with the strings of a list that is spread among them.
func spread(c *call) (args []value) {
	for i, arg := range c.args {
		if !c.nodes[i].Is(syntax.Spread) || arg.items == nil {
			args = append(args, arg)
			continue
		}
		args = append(args, textsOf(arg.items)...)
		args[len(args)-1].add(arg.facts)
	}
	return args
}
