package observation

import (
	"encoding/base64"
	"strings"
)

// Secret is a credential found in text.
type Secret struct {
	// Kind names the format, such as "GitHub token".
	Kind string
	// Start and End are its byte offsets in the text.
	Start, End int
	// Redacted shows the format's public prefix and nothing of the value.
	Redacted string
	// Harmless is set for a publishable key, a placeholder or a documented example.
	Harmless bool
}

// URLPassword is the Kind of the password in "://user:password@host".
const URLPassword = "password in a URL"

// keyFormat is a vendor's prefix and the length of what follows it.
type keyFormat struct {
	prefix, kind string
	least, most  int
	// extra holds the characters allowed besides letters and digits.
	extra  string
	public bool
}

// keyFormats has the longer prefix first wherever one begins another.
var keyFormats = []keyFormat{
	{"sk-ant-", "Anthropic key", 32, 200, "-_", false},
	{"sk-or-v1-", "OpenRouter key", 48, 80, "", false},
	{"sk-proj-", "OpenAI key", 32, 250, "-_", false},
	{"sk-svcacct-", "OpenAI key", 32, 250, "-_", false},
	{"sk-admin-", "OpenAI key", 32, 250, "-_", false},
	{"sk-", "OpenAI-style key", 32, 64, "", false},
	{"hf_", "Hugging Face token", 34, 40, "", false},
	{"gsk_", "Groq key", 48, 56, "", false},
	{"xai-", "xAI key", 70, 90, "", false},
	{"pplx-", "Perplexity key", 40, 56, "", false},
	{"r8_", "Replicate token", 37, 40, "", false},
	{"tvly-", "Tavily key", 28, 64, "-", false},
	{"pcsk_", "Pinecone key", 50, 90, "_", false},
	{"lsv2_", "LangSmith key", 40, 60, "_", false},
	{"AKIA", "AWS access key", 16, 16, "", false},
	{"ASIA", "AWS access key", 16, 16, "", false},
	{"AIza", "Google API key", 35, 35, "-_", false},
	{"GOCSPX-", "Google OAuth secret", 28, 28, "-_", false},
	{"ya29.", "Google access token", 50, 2048, "-_.", false},
	{"github_pat_", "GitHub token", 50, 255, "_", false},
	{"ghp_", "GitHub token", 30, 255, "", false},
	{"gho_", "GitHub token", 30, 255, "", false},
	{"ghu_", "GitHub token", 30, 255, "", false},
	{"ghs_", "GitHub token", 30, 255, "", false},
	{"ghr_", "GitHub token", 30, 255, "", false},
	{"glpat-", "GitLab token", 20, 300, "-_.", false},
	{"npm_", "npm token", 36, 36, "", false},
	{"pypi-AgE", "PyPI token", 50, 1000, "-_", false},
	{"dckr_pat_", "Docker token", 27, 40, "-_", false},
	{"xoxb-", "Slack token", 24, 200, "-", false},
	{"xoxp-", "Slack token", 24, 200, "-", false},
	{"xapp-", "Slack token", 24, 200, "-", false},
	{"hooks.slack.com/services/", "Slack webhook", 40, 80, "/", false},
	{"sk_live_", "Stripe key", 20, 250, "", false},
	{"rk_live_", "Stripe key", 20, 250, "", false},
	{"whsec_", "webhook signing secret", 30, 90, "+/", false},
	{"sk_test_", "Stripe test key", 20, 250, "", true},
	{"pk_live_", "publishable key", 20, 250, "", true},
	{"pk_test_", "publishable key", 20, 250, "", true},
	{"phc_", "publishable key", 40, 50, "", true},
	{"sb_publishable_", "publishable key", 20, 60, "-_", true},
	{"sb_secret_", "Supabase key", 20, 60, "-_", false},
	{"sbp_", "Supabase token", 40, 40, "", false},
	{"SG.", "SendGrid key", 66, 66, "-_.", false},
	{"shpat_", "Shopify token", 32, 32, "", false},
	{"dop_v1_", "DigitalOcean token", 64, 64, "", false},
	{"lin_api_", "Linear key", 40, 40, "", false},
	{"ntn_", "Notion token", 40, 50, "", false},
	{"figd_", "Figma token", 40, 50, "-_", false},
	{"ATATT3", "Atlassian token", 100, 250, "-_=", false},
	{"sntrys_", "Sentry token", 60, 300, "+/=_", false},
	{"hvs.", "Vault token", 24, 200, "-_", false},
	{"AGE-SECRET-KEY-1", "age key", 58, 58, "", false},
}

// shortestSecret is the length below which no format fits.
const shortestSecret = 16

// FindSecrets returns the credentials in text, in order and without overlap:
// vendors' key formats, private keys, JWTs and passwords within URLs. It takes
// time in proportion to the text.
func FindSecrets(text string) []Secret {
	var found []Secret
	for i := 0; i+shortestSecret <= len(text); {
		if s, ok := secretAt(text, i); ok {
			found, i = append(found, s), s.End
			continue
		}
		// A secret starts a word, so the rest of this one can be skipped.
		i += max(1, span(text[i:], "", len(text)))
	}
	return found
}

// RedactSecrets returns text with each credential in its redacted form.
func RedactSecrets(text string) string {
	var b strings.Builder
	done := 0
	for _, s := range FindSecrets(text) {
		b.WriteString(text[done:s.Start] + s.Redacted)
		done = s.End
	}
	if done == 0 {
		return text
	}
	return b.String() + text[done:]
}

func secretAt(text string, at int) (s Secret, ok bool) {
	rest := text[at:]
	switch {
	case rest[0] == ':':
		s, ok = urlPassword(rest)
	case rest[0] == '-':
		s, ok = privateKey(rest)
	case strings.HasPrefix(rest, "eyJ"):
		if at > 0 && (text[at-1] == '-' || text[at-1] == '_') {
			return s, false
		}
		s, ok = webToken(rest)
	case alphanumeric(rest[0]):
		s, ok = vendorKey(rest)
	}
	s.Start, s.End = s.Start+at, s.End+at
	return s, ok
}

func vendorKey(text string) (Secret, bool) {
	for i := range keyFormats {
		f := &keyFormats[i]
		if f.prefix[0] != text[0] || !strings.HasPrefix(text, f.prefix) {
			continue
		}
		body := text[len(f.prefix):]
		body = strings.TrimRight(body[:span(body, f.extra, f.most+2)], ".")
		if len(body) >= f.least && len(body) <= f.most {
			return Secret{Kind: f.kind, End: len(f.prefix) + len(body), Redacted: f.prefix + "…",
				Harmless: f.public || madeUp(body)}, true
		}
	}
	return Secret{}, false
}

// privateKey needs key material after the header: parsers hold the header alone.
func privateKey(text string) (Secret, bool) {
	const label, leastMaterial = "PRIVATE KEY", 60
	if !strings.HasPrefix(text, "-----BEGIN ") {
		return Secret{}, false
	}
	at := strings.Index(text[:min(len(text), 40)], label)
	if at < 0 {
		return Secret{}, false
	}
	at += len(label)
	at += len(text[at:]) - len(strings.TrimLeft(strings.TrimPrefix(text[at:], " BLOCK"), "-"))
	body := text[at : at+span(text[at:], "+/=\\\r\n\t ", len(text))]
	for line := range strings.FieldsSeq(body) {
		if len(line) >= leastMaterial {
			return Secret{Kind: "private key", End: at + len(body), Redacted: text[:at] + "…",
				Harmless: repetitive(line)}, true
		}
	}
	return Secret{}, false
}

func webToken(text string) (Secret, bool) {
	var parts [3]string
	end := 0
	for i := range parts {
		if i > 0 {
			if !strings.HasPrefix(text[end:], ".") {
				return Secret{}, false
			}
			end++
		}
		parts[i] = text[end : end+span(text[end:], "-_", len(text))]
		end += len(parts[i])
	}
	claims, err := base64.RawURLEncoding.DecodeString(parts[1])
	if err != nil || !strings.HasPrefix(parts[1], "eyJ") || len(parts[2]) < 20 {
		return Secret{}, false
	}
	// An anonymous role is meant for browsers; the rest mark textbook tokens.
	public := containsAny(strings.ToLower(string(claims)), `"anon"`, "john doe", "1234567890", "example", "-demo")
	return Secret{Kind: "JSON web token", End: end, Redacted: "eyJ…", Harmless: public || madeUp(parts[2])}, true
}

// urlPassword reads "://user:password@host". The secret is the password alone.
func urlPassword(text string) (Secret, bool) {
	const longestAuthority = 300
	if !strings.HasPrefix(text, "://") {
		return Secret{}, false
	}
	authority := text[3:min(len(text), longestAuthority)]
	if end := strings.IndexAny(authority, "/ \t\r\n\"'`\\,"); end >= 0 {
		authority = authority[:end]
	}
	at := strings.LastIndexByte(authority, '@')
	user, password, _ := strings.Cut(authority[:max(at, 0)], ":")
	if password == "" {
		return Secret{}, false
	}
	host := strings.ToLower(authority[at+1:])
	harmless := len(password) < 8 || password == user || madeUp(password) ||
		strings.ContainsAny(password[:1], "$%:*") ||
		strings.ContainsAny(password, "<>{}[]()") ||
		containsAny(strings.ToLower(password), "pass", "secret", "pwd", "token", "admin", "key", "1234") ||
		containsAny(host, "localhost", "127.0.0.1", "example.") || !strings.Contains(host, ".") ||
		host == "sentry.io" || strings.HasSuffix(host, ".sentry.io") // a DSN, which can only submit reports
	start := len("://") + len(user) + 1
	return Secret{Kind: URLPassword, Start: start, End: start + len(password), Redacted: "…",
		Harmless: harmless}, true
}

// madeUp reports whether a person typed the value to stand for a real one.
func madeUp(value string) bool {
	lower := strings.ToLower(value)
	// Random values of these lengths all but always hold a digit or both cases.
	words := !strings.ContainsAny(value, "0123456789") &&
		(value == lower || len(value) > 16 && value == strings.ToUpper(value))
	return words || repetitive(value) || containsAny(lower, "example", "your", "xxxx", "placeholder", "sample", "dummy",
		"fake",
		"redacted", "changeme", "replace", "123456", "abcdef", "abc123", "a1b2c3", "000000", "testkey", "testtoken")
}

func repetitive(value string) bool {
	var seen [256]bool
	distinct := 0
	for i := range len(value) {
		if !seen[value[i]] {
			seen[value[i]] = true
			distinct++
		}
	}
	return distinct < min(8, len(value)/2)
}

// span measures the run of letters, digits and extra that begins s, up to limit.
func span(s, extra string, limit int) int {
	n := 0
	for n < min(len(s), limit) && (alphanumeric(s[n]) || strings.IndexByte(extra, s[n]) >= 0) {
		n++
	}
	return n
}

func alphanumeric(c byte) bool { return isLowerCase(c) || isUpperCase(c) || isDigit(c) }

func isLowerCase(c byte) bool { return 'a' <= c && c <= 'z' }

func isUpperCase(c byte) bool { return 'A' <= c && c <= 'Z' }

func containsAny(s string, parts ...string) bool {
	for _, p := range parts {
		if strings.Contains(s, p) {
			return true
		}
	}
	return false
}
