// Package mask keeps the operator's secrets out of what a probe returns.
package mask

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/hex"
	"maps"
	"net/url"
	"reflect"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Mark stands in for a secret.
const Mark = "[masked]"

// shortest is the length below which a value would match within ordinary words.
const shortest = 6

// Set is the secrets of one probe.
type Set struct {
	named map[string]string
	// forms are masked wherever they occur, and words only where they stand whole.
	forms    []string
	words    []string
	inArgs   []string
	replacer *strings.Replacer
}

// New finds the secrets among what the operator supplied, and adds any
// that are known to be secret whatever they look like.
func New(target string, args []string, env, headers map[string]string, known ...string) *Set {
	s := &Set{named: map[string]string{}, inArgs: slices.DeleteFunc(slices.Clone(known), func(v string) bool {
		return v == ""
	})}
	s.add("secret", known...)
	s.add("url", URL(target).values...)
	s.words = shortSecretsIn("", target)
	for _, value := range known {
		// Taking a value from a reference says no more than that it may be secret.
		s.words = append(s.words, shortWord("key", value)...)
	}
	for _, given := range []map[string]string{env, headers} {
		for name, value := range given {
			s.add(name, secretsIn(name, value, !harmless(value))...)
			s.words = append(s.words, shortSecretsIn(name, value)...)
		}
	}
	for i, arg := range args {
		name, value := "", arg
		if before, after, ok := strings.Cut(arg, "="); ok && !strings.Contains(before, "/") {
			name, value = before, after
		} else if before, after, ok := strings.Cut(arg, ":"); ok && SecretName(before) &&
			!strings.HasPrefix(after, "//") {
			name, value = before, strings.TrimSpace(after)
		} else if i > 0 && isValueOf(args[i-1], arg) {
			name = args[i-1]
		}
		found := secretsIn(name, value, generated(value))
		s.inArgs = append(s.inArgs, found...)
		s.add(cmp.Or(name, "argument"), found...)
		s.words = append(s.words, shortSecretsIn(name, value)...)
	}
	// The longest comes first, so that no secret is left half masked by another.
	longestFirst := func(a, b string) int { return cmp.Or(len(b)-len(a), strings.Compare(a, b)) }
	slices.SortFunc(s.forms, longestFirst)
	slices.SortFunc(s.words, longestFirst)
	s.words = slices.Compact(s.words)
	var pairs []string
	for _, form := range slices.Compact(s.forms) {
		pairs = append(pairs, form, Mark)
	}
	s.replacer = strings.NewReplacer(pairs...)
	return s
}

// isValueOf reports whether an argument may be the value of the one before it, as in --token VALUE.
func isValueOf(flag, arg string) bool {
	return strings.HasPrefix(flag, "-") && !strings.Contains(flag, "=") && !strings.HasPrefix(arg, "--")
}

// secretsIn returns the secret parts of a named value.
func secretsIn(name, value string, suspect bool) []string {
	if u, err := url.Parse(value); err == nil && u.Host != "" && !SecretName(name) {
		return URL(value).values
	}
	if doc, err := observation.ParseValue([]byte(value), 8); err == nil &&
		(doc.Type == observation.Object || len(doc.Items) > 0) {
		return secretsInJSON(name, doc)
	}
	if value == "" || !suspect && !SecretName(name) {
		return nil
	}
	found := []string{value}
	if scheme, token, ok := strings.Cut(value, " "); ok && !strings.Contains(token, " ") {
		found = append(found, token)
		if pair, err := base64.StdEncoding.DecodeString(token); err == nil && strings.EqualFold(scheme, "basic") {
			_, password, _ := strings.Cut(string(pair), ":")
			found = append(found, password)
		}
	}
	if _, inner, ok := strings.Cut(value, ": "); ok && len(value) < 1<<12 && generated(inner) {
		found = append(found, secretsIn("", inner, true)...) // a header line
	}
	// Cookies and connection strings hold several values, and keys several lines.
	for part := range strings.FieldsFuncSeq(value, func(r rune) bool { return r == ';' || r == '\n' }) {
		if key, inner, _ := strings.Cut(part, "="); len(inner) >= shortest && (SecretName(key) || generated(inner)) {
			found = append(found, inner)
		} else if len(part) >= 40 {
			found = append(found, part)
		}
	}
	return found
}

func secretsInJSON(name string, v observation.Value) []string {
	if v.Type != observation.Object && v.Type != observation.Array {
		return secretsIn(name, v.Text, generated(v.Text))
	}
	var found []string
	for _, item := range v.Items {
		found = append(found, secretsInJSON(name, item)...)
	}
	for _, m := range v.Members {
		found = append(found, secretsInJSON(m.Key, m.Value)...)
	}
	return found
}

func (s *Set) add(name string, values ...string) {
	for _, v := range values {
		if len(v) < shortest {
			continue
		}
		s.named[name] = v
		quoted, _ := jsontext.AppendQuote(nil, v) // invalid UTF-8 is replaced
		s.forms = append(s.forms, v, string(quoted[1:len(quoted)-1]), hex.EncodeToString([]byte(v)),
			url.QueryEscape(v), url.PathEscape(v), strings.ReplaceAll(url.QueryEscape(v), "+", "%20"))
		for _, encoding := range []*base64.Encoding{base64.RawStdEncoding, base64.RawURLEncoding} {
			s.forms = append(s.forms, encoding.EncodeToString([]byte(v)))
			// Within a longer text a value starts at any of three offsets, and the
			// characters at its ends depend on its neighbours.
			for offset := range 3 {
				encoded := encoding.EncodeToString(append(make([]byte, offset), v...))
				s.forms = append(s.forms, encoded[(offset*8+5)/6:(offset+len(v))*8/6])
			}
		}
	}
}

// Named returns each secret that is long enough to search for, under the name by which it was supplied.
func (s *Set) Named() map[string]string { return maps.Clone(s.named) }

// Empty reports whether there is nothing to mask.
func (s *Set) Empty() bool { return len(s.forms) == 0 && len(s.words) == 0 }

// String masks plain text.
func (s *Set) String(text string) string { return s.mask(text, false) }

// mask spares a key that only equals a short secret of letters alone: it may be
// one of the protocol's, such as "name", without which a list cannot be read.
func (s *Set) mask(text string, isKey bool) string {
	if len(s.forms) > 0 {
		text = s.replacer.Replace(text)
	}
	for _, word := range s.words {
		if !isKey || hasDigit(word) {
			text = maskWord(text, word)
		}
	}
	return text
}

// JSON masks the strings of a document, however they are escaped, and a number
// that is itself a secret. Every other byte stays as it was sent.
func (s *Set) JSON(doc []byte) []byte {
	if s.Empty() {
		return doc
	}
	if !jsontext.Value(doc).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
		return []byte(s.String(string(doc)))
	}
	out := make([]byte, 0, len(doc))
	for {
		start := bytes.IndexAny(doc, `"-0123456789`)
		if start < 0 {
			return append(out, doc...)
		}
		out = append(out, doc[:start]...)
		doc = doc[start:]
		token := doc[:tokenLength(doc)]
		doc = doc[len(token):]
		if masked, changed := s.token(token, doc); changed {
			out, _ = jsontext.AppendQuote(out, masked) // invalid UTF-8 is replaced
		} else {
			out = append(out, token...)
		}
	}
}

// tokenLength measures the string or number with which a piece of valid JSON begins.
func tokenLength(doc []byte) int {
	if doc[0] != '"' {
		return len(doc) - len(bytes.TrimLeft(doc, "+-.0123456789eE"))
	}
	end := 1
	for ; doc[end] != '"'; end++ {
		if doc[end] == '\\' {
			end++
		}
	}
	return end + 1
}

// token masks a JSON string or number, given the text that follows it.
func (s *Set) token(token, rest []byte) (masked string, changed bool) {
	if token[0] != '"' {
		return Mark, s.String(string(token)) == Mark
	}
	text, _ := jsontext.AppendUnquote(nil, token) // invalid UTF-8 is replaced
	isKey := bytes.HasPrefix(bytes.TrimLeft(rest, " \t\r\n"), []byte(":"))
	masked = s.mask(string(text), isKey)
	return masked, masked != string(text)
}

// Observation masks all that a server or the operator could have put in o. It
// then shortens messages: doing that first could cut a secret in two.
func (s *Set) Observation(o *observation.Observation) {
	for i, arg := range o.Recipe.Args {
		o.Recipe.Args[i] = s.argument(arg)
	}
	if !s.Empty() {
		for _, part := range []any{o.Failure, o.Listings, o.Replies, o.Quirks, o.Behaviour, o.Remote, o.Answers} {
			s.walk(reflect.ValueOf(part))
		}
		s.lines(o.Tree)
	}
	if o.Failure != nil {
		o.Failure.Message = clip(o.Failure.Message, 500)
	}
	for i, q := range o.Quirks {
		o.Quirks[i].Detail = clip(q.Detail, 200)
	}
}

// lines masks the code that is quoted of a tree.
func (s *Set) lines(tree *observation.Tree) {
	if tree == nil {
		return
	}
	for _, p := range tree.Packages {
		for _, sign := range p.Signs {
			s.walk(reflect.ValueOf(sign.Lines))
		}
		for _, excerpt := range p.Excerpts {
			s.walk(reflect.ValueOf(excerpt.Lines))
		}
	}
}

// argument also masks the secrets that are too short to look for elsewhere.
func (s *Set) argument(arg string) string {
	arg = s.String(arg)
	for _, secret := range s.inArgs {
		if arg == secret {
			return Mark
		}
		if before, ok := strings.CutSuffix(arg, "="+secret); ok {
			return before + "=" + Mark
		}
		arg = strings.Replace(arg, ":"+secret+"@", ":"+Mark+"@", 1)
	}
	return arg
}

func clip(text string, most int) string {
	if len(text) > most {
		text = text[:most] + "…"
	}
	return strings.ToValidUTF8(text, "")
}

// walk goes by reflection so that a field added later cannot be forgotten.
func (s *Set) walk(v reflect.Value) {
	switch {
	case !v.IsValid():
	case v.Type() == reflect.TypeFor[observation.Raw]():
		if v.Len() > 0 {
			v.SetBytes(s.JSON(v.Bytes()))
		}
	case v.Type() == reflect.TypeFor[string]():
		v.SetString(s.String(v.String()))
	case v.Kind() == reflect.Pointer:
		s.walk(v.Elem())
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			s.walk(v.Index(i))
		}
	case v.Kind() == reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				s.walk(v.Field(i))
			}
		}
	}
}

type maskedError struct {
	text  string
	cause error
}

func (e maskedError) Error() string { return e.text }
func (e maskedError) Unwrap() error { return e.cause }

// Error masks an error's text, and keeps what it wraps.
func (s *Set) Error(err error) error { return maskedError{s.String(err.Error()), err} }
