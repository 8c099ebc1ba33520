package boot

import (
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

type patternSet struct {
	variable, plainVariable, flag, complaint, demand, rejected, prefix, unbuilt, network, credential,
	localURL, argsList, quoted, blank, scheme, transport, hump, notWord *regexp.Regexp
}

var patterns = sync.OnceValue(func() patternSet {
	return patternSet{
		variable: regexp.MustCompile(`\b[A-Z][A-Z0-9]*(?:_[A-Z0-9]+)+\b|\b(?:TOKEN|DSN|PASSWORD|APIKEY|PG[A-Z]{4,8})\b`),
		// A name of one word is known for a variable's only by what stands beside it.
		plainVariable: regexp.MustCompile(
			`KeyError: '([A-Z]{3,30})'|(?i:env(?:ironment)? var(?:iable)?s?):? \W?([A-Z]{3,30})\b|` +
				`\b([A-Z]{3,30})\W? (?i:env(?:ironment)? var)`,
		),
		flag:      regexp.MustCompile(`(?:^|[\s'"(\[` + "`" + `])(--[a-z][\w-]+)`),
		complaint: regexp.MustCompile(`(?i)error|fail|fatal|required|missing|not set|must be|invalid|usage:`),
		demand: regexp.MustCompile(
			`(?i)requir|missing|not (?:set|found|defined|provided|configured)|\bmust\b|provide|please|\bset\b|undefined|specify|\bneed|expected|KeyError`,
		),
		rejected: regexp.MustCompile(
			`(?i)(?:unknown|unrecogni[sz]ed|unexpected|invalid|bad) (?:option|arg|command|flag)|too many arguments|` +
				`no such (?:option|command)|unexpected extra arg|invalid choice`,
		),
		prefix: regexp.MustCompile(
			`(?m)(?:^|[\s'"(` + "`" + `])([A-Za-z]{2,8}[_-](?:[a-z0-9]{2,5}[_-])?)(?:[*.,'")\s` + "`" + `]|$)`,
		),
		unbuilt: regexp.MustCompile(
			`(?i)cannot find module|bindings|\.node\b|ENOENT|postinstall|install script|rebuild|not (?:been )?(?:built|installed)|` +
				`native (?:module|addon|build)|prebuil[dt]|binary (?:was |is )?(?:not found|missing)|ENOEXEC|invalid ELF|file too short`,
		),
		network: regexp.MustCompile(
			`(?i)ENOTFOUND|ECONN|EAI_AGAIN|ETIMEDOUT|fetch|network|socket|download|unreachable|` +
				`connect(?:ions?|ing|ed)?(?:\b|error|fail|refused|reset|timeout)`,
		),
		credential: regexp.MustCompile(
			`(?i)api[ _-]?key|access[ _-]?token|\btoken (?:is|was|req)|credential|oauth|unauthori[sz]ed|authenticat|password|invalid (?:key|token)|log ?in\b`,
		),
		localURL: regexp.MustCompile(`(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):\d+(/[\w/-]+)`),
		argsList: regexp.MustCompile(`"args"\s*:\s*\[([^\]]*)\]`),
		quoted:   regexp.MustCompile(`"([^"\\\n]*)"`),
		blank:    regexp.MustCompile(`(?i)[<{$]|your|path/to|/users/|xxx|\.\.\.|example|://|(?-i:[A-Z]_[A-Z])`),
		scheme: regexp.MustCompile(
			`\b(postgres(?:ql)?|mysql|mariadb|mongodb|redis|amqp|bolt|neo4j|sqlserver|clickhouse)`,
		),
		transport: regexp.MustCompile(`(--[a-z-]*(?:transport|mode)[a-z-]*|-t)(?:=|"?,?\s+"?)[^\n-]{0,40}?stdio`),
		hump:      regexp.MustCompile(`([a-z0-9])([A-Z])`),
		notWord:   regexp.MustCompile(`[^\pL\pN]+`),
	}
})

// readme returns the start of the package's README, or "".
func readme(dir string) string {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return ""
	}
	defer root.Close()
	for _, name := range []string{"README.md", "readme.md", "Readme.md", "README.MD", "README.rst", "README", "METADATA"} {
		if info, err := root.Stat(name); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if f, err := root.Open(name); err == nil {
			text, _ := io.ReadAll(io.LimitReader(f, 256<<10)) // a part is as good for hints
			f.Close()
			return string(text)
		}
	}
	return ""
}

// variablesIn returns the names in a text that could be a server's settings,
// leaving out error codes and whatever steers the runtime itself.
func variablesIn(text string) []string {
	return slices.DeleteFunc(distinct(patterns().variable.FindAllString(text, 2000)), func(name string) bool {
		return len(name) > 80 || steersRuntime(name) || anyOf(wordsOf(name), "found", "here", "error")
	})
}

func steersRuntime(name string) bool {
	words := wordsOf(name)
	if anyOf(words[:1], "err", "node", "npm", "ld", "ssl", "xdg", "your", "eai", "python") || anyOf(words, "proxy") {
		return true
	}
	return len(words) == 1 && anyOf(words, "path", "home", "shell", "lang", "the", "missing", "required", "not")
}

// needed reports whether a variable is of a kind that servers refuse to start
// without: a secret, an address or an account, rather than a switch.
func needed(name string) bool {
	words := wordsOf(name)
	isOption := anyOf(words, "use", "enable", "enabled", "disable", "disabled", "allow", "skip", "no", "max", "log",
		"debug", "callback", "redirect")
	if len(words) == 0 || isOption {
		return false
	}
	return mask.SecretName(name) || anyOf(words[len(words)-1:], "url", "uri", "dsn", "string", "endpoint", "host",
		"hostname", "domain", "subdomain", "site", "id", "sid", "email", "user", "username", "account", "org",
		"organization", "project", "workspace", "tenant", "region", "database", "db", "bucket")
}

// madeUpKey is the same in every run, so that a list which echoes it is too.
func madeUpKey(name string) string {
	sum := sha256.Sum256([]byte(name))
	return "placeholder" + hex.EncodeToString(sum[:])[:29]
}

// placeholder makes a value of the shape that a name calls for. The context is
// what the server said and what its README shows.
func placeholder(name, context string) string {
	words, example := wordsOf(name), exampleOf(name, context)
	if strings.HasPrefix(name, "-") && example != "" && isBlank(example) {
		example = "" // as in --port=PORT
	}
	last := words[max(0, len(words)-1):]
	switch {
	case anyOf(last, "url", "uri", "dsn", "string", "endpoint", "connection") || strings.Contains(example, "://"):
		return address(name, example, context)
	case anyOf(last, "transport"):
		return "stdio"
	case anyOf(last, "json", "headers"):
		return "{}"
	case namesKeyFile(name):
		return keyFile
	case mask.SecretName(name):
		prefix, _, cut := strings.Cut(strings.ReplaceAll(example, "-", "_"), "_")
		if !cut || !isVendorPrefix(prefix) {
			return madeUpKey(name)
		}
		return example[:len(prefix)+1] + madeUpKey(name)
	case anyOf(last, "host", "hostname", "domain", "server", "pghost"):
		return madeUpHost
	case anyOf(last, "email", "mail", "sender", "from"):
		return madeUpMail
	case anyOf(last, "path", "file") && anyOf(words, "db", "database", "sqlite"):
		return "/tmp/placeholder.db"
	case anyOf(last, "file", "config", "configuration") && anyOf(words, "config", "configuration", "settings"):
		return existingFile(name + " " + example)
	case anyOf(last, "path", "paths", "dir", "dirs", "directory", "directories", "folder", "folders", "root", "roots",
		"home", "vault", "repo", "repository"):
		return sandbox.WorkDir
	case anyOf(last, "file"):
		return "/tmp/placeholder"
	case example != "" && !patterns().blank.MatchString(example) && !needed(name):
		return example
	case anyOf(last, "port", "pgport"):
		return "5432"
	case anyOf(last, "region"):
		return "us-east-1"
	case anyOf(last, "timeout", "limit", "size", "ms", "count"):
		return "1000"
	}
	return plainPlaceholder
}

// isVendorPrefix reports whether the first part of an example key is one that real keys have, such as "sk" or "ghp".
func isVendorPrefix(prefix string) bool {
	if len(prefix) < 2 || len(prefix) > 6 || prefix != strings.ToLower(prefix) {
		return false
	}
	return !patterns().blank.MatchString(prefix) &&
		!anyOf([]string{prefix}, "my", "api", "the", "insert", "enter", "paste")
}

// exampleOf finds the value that documentation shows for a name.
func exampleOf(name, text string) string {
	for rest := text; ; {
		var found bool
		if _, rest, found = strings.Cut(rest, name); !found {
			return ""
		}
		for _, link := range []string{`": "`, `":"`, `="`, `='`, `=`} {
			if value, ok := strings.CutPrefix(rest, link); ok {
				if end := strings.IndexAny(value+"\n", "\"'`\\ \t\r\n"); end > 0 && end < 200 {
					return value[:end]
				}
			}
		}
	}
}

// address makes a URL, or a connection string where a database is meant.
func address(name, example, context string) string {
	scheme := patterns().scheme.FindString(strings.ReplaceAll(strings.ToLower(example+" "+name), "_", " "))
	if scheme == "" && !strings.HasPrefix(example, "http") &&
		anyOf(wordsOf(name), "database", "db", "dsn", "connection", "pg", "mongo") {
		scheme = patterns().scheme.FindString(strings.ToLower(context))
		if scheme == "" {
			scheme = "postgresql"
		}
	}
	if scheme == "" {
		return madeUpURL
	}
	return scheme + "://placeholder:placeholder@" + madeUpHost + "/placeholder"
}

// stdioArgs returns the arguments that a text says select stdio.
func stdioArgs(text string) (choices [][]string) {
	if strings.Contains(text, "--stdio") {
		choices = append(choices, []string{"--stdio"})
	}
	if match := patterns().transport.FindStringSubmatch(text); match != nil {
		choices = append(choices, []string{match[1], "stdio"})
	}
	return choices
}

// Placeholder makes up a value of the shape that a name suggests.
func Placeholder(name string) string { return placeholder(name, "") }
