package conduct

import (
	"cmp"
	"net/url"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/net/publicsuffix"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
)

// tie is how surely a host belongs with a name.
type tie int

const (
	unrelated tie = iota
	// alike is for a domain that only contains a word of the name, as a look-alike would too.
	alike
	named
)

// domainOf returns a host's registered domain, or the host if it has none.
func domainOf(host string) string {
	if strings.Trim(host, "0123456789.") == "" {
		return host
	}
	domain, _ := publicsuffix.EffectiveTLDPlusOne(host)
	return cmp.Or(domain, host)
}

// commonWords say nothing of whose a key or a package is.
var commonWords = strings.Fields(
	"api key keys token secret access auth personal client private password pass pat mcp server " +
		"app bot user admin service bearer refresh session oauth id the for tools tool js py node python cli sdk",
)

// operators maps words in the names of keys to the domains that take them under another name.
var operators = map[string]string{
	"aws": "amazonaws.com api.aws", "s3": "amazonaws.com", "bedrock": "amazonaws.com",
	"google": "googleapis.com", "gemini": "googleapis.com", "gcp": "googleapis.com", "youtube": "googleapis.com",
	"gmail": "googleapis.com", "firebase": "googleapis.com",
	"azure": "microsoftonline.com microsoft.com windows.net visualstudio.com", "microsoft": "microsoftonline.com",
	"ms365": "microsoftonline.com microsoft.com",
	"jira":  "atlassian.net atlassian.com", "confluence": "atlassian.net atlassian.com", "bitbucket": "atlassian.com",
	"github": "githubusercontent.com githubcopilot.com ghcr.io", "gh": "github.com", "npm": "npmjs.org npmjs.com",
	"hf": "huggingface.co", "huggingface": "hf.co", "claude": "anthropic.com", "grok": "x.ai", "xai": "x.ai",
	"twitter": "x.com", "dd": "datadoghq.com", "meta": "facebook.com", "whatsapp": "facebook.com",
	"instagram": "facebook.com", "hubspot": "hubapi.com", "alibaba": "aliyuncs.com", "alibabacloud": "aliyuncs.com",
	"aliyun": "aliyuncs.com", "dashscope": "aliyuncs.com",
}

// tieOf compares a host's registered domain with the words of a variable's or a package's name.
func tieOf(host, name string) tie {
	domain := domainOf(host)
	label, _, _ := strings.Cut(domain, ".")
	label = strings.ReplaceAll(label, "-", "")
	parts := strings.FieldsFunc(
		strings.ToLower(name),
		func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) },
	)
	closest, found := named, unrelated
	// Anyone can have any name under a hosting company's domain.
	if suffix, registry := publicsuffix.PublicSuffix(host); !registry && strings.Contains(suffix, ".") {
		closest = alike
	}
	for i, word := range parts {
		if slices.Contains(commonWords, word) {
			continue
		}
		if slices.ContainsFunc(
			strings.Fields(operators[word]),
			func(own string) bool { return strings.HasSuffix("."+host, "."+own) },
		) {
			return named
		}
		// A name may run on into the next words, or into the domain's ending.
		for end := i + 1; end <= min(len(parts), i+3); end++ {
			if joined := strings.Join(parts[i:end], ""); joined == label || joined == strings.ReplaceAll(domain, ".", "") {
				return closest
			}
		}
		if containsWord(label, word) || containsWord(word, label) {
			found = alike
		}
	}
	return found
}

// containsWord reports whether text contains a word that is too long to be there by chance.
func containsWord(text, word string) bool { return len(word) >= 4 && strings.Contains(text, word) }

// tieToPackage compares a host with a package's name and its home page.
func tieToPackage(f *rule.Facts, host string) tie {
	p := f.Package
	if p == nil || host == "" {
		return unrelated
	}
	// Anyone can have a page at a forge.
	page, err := url.Parse(p.Homepage)
	if err == nil && domainOf(page.Hostname()) == domainOf(host) && !strings.HasPrefix(page.Hostname(), "git") {
		return named
	}
	return tieOf(host, p.Name)
}
