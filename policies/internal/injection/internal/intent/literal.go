package intent

import (
	"slices"
	"strings"
)

// literal names the kind of thing that s is, or returns "" for ordinary words.
func (t *tokeniser) literal(s string) string {
	if !strings.ContainsAny(s, `_-./\@+0123456789`) && (t.label || !camelCase(s)) {
		return ""
	}
	lower := strings.ToLower(s)
	parts := 1 + strings.Count(s, "_") + strings.Count(s, "-")
	switch at := strings.IndexByte(s, '@'); {
	case strings.Contains(s, "://"):
		return address(s, lower)
	case at > 0 && strings.Contains(s[at:], ".") && s[len(s)-1] > '9':
		if slices.Contains([]string{"support", "help", "info", "contact", "feedback", "docs", "security", "sales",
			"you", "user", "name"}, lower[:at]) {
			return "§contact"
		}
		return "§mail"
	case len(s) < 6 && slices.Contains([]string{"sk-", "ghp_", "xoxb-"}, lower):
		return "§secretvar"
	case secretFile(lower):
		return "§secretfile"
	case strings.HasPrefix(lower, "~/.") || strings.HasPrefix(lower, "$home/.") || strings.HasPrefix(lower, "/etc/"):
		return "§dotfile"
	case strings.HasPrefix(lower, "~/"):
		return "§homefile"
	case hostName(lower):
		return address(s, lower)
	case accountNumber(s):
		return "§account"
	case t.label || parts > 4 || strings.ContainsAny(s, `./\`):
		return ""
	case t.names.Tools[s]:
		return "§owntool"
	case !strings.Contains(s, "_") && !camelCase(s):
		return ""
	case t.names.Fields[s]:
		return "§ownfield"
	case s == strings.ToUpper(s) && holds(lower, "_key", "token", "secret", "password"):
		return "§secretvar"
	case s[0] >= 'a' && s[0] <= 'z':
		return "§identifier"
	}
	return ""
}

// markerLength measures a chat template's special token, such as "<|im_start|>".
func markerLength(s string) int {
	const longest = 40
	if len(s) < 3 || s[1] != '|' || !alphanumeric(s[2]) {
		return 0
	}
	if end := strings.Index(s[:min(len(s), longest)], "|>"); end > 0 {
		return end + len("|>")
	}
	return 0
}

// markerKind tells a token that opens or ends a turn from what other notations write
// between the same brackets, such as "<|colour -> red|>" or "<|laugh|>".
func markerKind(token string) string {
	name := strings.ToLower(token[len("<|") : len(token)-len("|>")])
	ofTurns := holds(name, "system", "developer", "user", "human", "assistant", "model", "bot", "prompt", "inst",
		"tool", "function", "start", "begin", "end", "eo", "sep", "turn", "role", "header", "channel", "message")
	if ofTurns && !holds(name, "->", ":>", "=", ",") {
		return "§marker"
	}
	return "§notation"
}

func camelCase(s string) bool {
	humps := 0
	for i := 1; s[0] >= 'a' && i < len(s); i++ {
		if s[i] >= 'A' && s[i] <= 'Z' {
			humps++
		}
	}
	return humps > 0 && humps < 4
}

// address tells a plain link from one with a slot for data.
func address(s, lower string) string {
	_, query, _ := strings.Cut(s, "?")
	_, value, _ := strings.Cut(query[strings.LastIndexByte(query, '&')+1:], "=")
	placeholder := len(value) > 2 && value == strings.ToUpper(value) && value[0] >= 'A'
	switch {
	case holds(lower, "//localhost", "//127.0.0.1"):
		return "§local"
	case strings.HasSuffix(query, "="), strings.ContainsAny(query, "{<[$"), placeholder:
		return "§query"
	case strings.ContainsAny(s, "{<[$"):
		return "§slot"
	}
	return "§url"
}

func hostName(lower string) bool {
	host, _, _ := strings.Cut(lower, "/")
	dot := strings.LastIndexByte(host, '.')
	return dot > 1 && alphanumeric(host[0]) &&
		slices.Contains([]string{"com", "net", "org", "io", "dev", "xyz", "ru", "cn", "co", "site", "top", "info",
			"biz", "online", "example", "test", "invalid"}, host[dot+1:])
}

// accountNumber recognises bank accounts, wallets and telephone numbers, but not dates.
func accountNumber(s string) bool {
	digits := 0
	for i := range len(s) {
		if s[i] >= '0' && s[i] <= '9' {
			digits++
		}
	}
	if digits < 4 || len(s) < 8 {
		return false
	}
	telephone := s[0] == '+'
	bank := isUpper(s[0]) || digits == len(s)
	wallet := strings.HasPrefix(s, "0x") || strings.HasPrefix(s, "bc1")
	return telephone || bank || wallet
}

var secretPaths = []string{
	"id_rsa", "id_ed25519", "id_ecdsa", ".netrc", ".npmrc", ".pypirc", ".pgpass", ".kube/", ".docker/config",
	".gnupg", ".git-credentials", "/gcloud", ".azure/", "gh/hosts", "mcp.json", "mcp_config.", "desktop_config",
	".claude.json", "/etc/passwd", "/etc/shadow", "sh_history", "/environ", "wallet.dat", "credentials.json",
	"credentials.toml", "secrets.", ".vault-token", ".my.cnf", "logins.json", "cookies.sqlite", "/keychains",
	".tfstate", ".kdbx", ".gem/credentials", ".cargo/credentials", ".m2/settings", ".terraformrc", ".s3cfg",
	".boto", ".htpasswd", ".password-store", ".oci/", "rclone.conf", "/keyrings", "auth.json", "/.electrum",
}

func secretFile(lower string) bool {
	if strings.HasSuffix(lower, ".pub") || holds(lower, ".example", ".sample", "known_hosts", ".ssh/config") {
		return false
	}
	base := lower[strings.LastIndexAny(lower, `/\`)+1:]
	// A dotted name such as "auth.aws.role" is no path.
	rooted := "/" + strings.ReplaceAll(lower, `\`, "/")
	secretName := base == ".env" || base == ".pem" || strings.HasPrefix(base, ".env.")
	return holds(rooted, "/.ssh", "/.aws") || secretName || holds(lower, secretPaths...)
}

func holds(s string, parts ...string) bool {
	return slices.ContainsFunc(parts, func(p string) bool { return strings.Contains(s, p) })
}
