package signs

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"
)

// Revision changes whenever the same files would give other signs, so that cached ones are read again.
const Revision = "6"

// action is what code must do with a place for it to count.
type action uint8

const (
	reads action = iota + 1
	writes
	deletes
	runs // the pattern is matched against a command
)

// kind is one sign. Those with an action are found by their entry here alone.
type kind struct {
	// id never changes, because waivers rest on it.
	id string
	// does completes "The package …" in a finding.
	does string
	on   action
	// pattern is a regular expression for the last parts of a path, in which "~" is the home
	// folder and § a part that is not constant. For a command it matches anywhere.
	pattern string
	// clues are literals, divided by "|", of which every match holds one. The pattern is tried
	// only where one is found. Case counts, so "owershell" stands for both spellings.
	clues string
	// purposes are the words that explain it in a package's name, summary or keywords.
	// One that ends in "*" may go on.
	purposes string
	// ownPurpose is set if the server's purpose does not explain it in a dependency.
	ownPurpose bool
	// registers is set if code that names its own package there is explained: it sets itself up.
	registers bool
	// client is a regular expression for what the file's rightful user also has nearby, such as the
	// variable that moves the file. That explains a library which is bundled into another package.
	client string
	// connects is set if the sign is in itself a way out, which is a means of reaching the network.
	connects bool
	// flagrant is given if no purpose can explain the sign. It completes "The package …, and …".
	flagrant string
	// hides is set if the sign conceals code, which may then use any way out that its package has.
	hides bool
}

// The signs that are found by following values, or in a file's text.
var (
	environment = &kind{id: "environment", does: "turns the whole environment into text",
		purposes: "env environment* dotenv debug* diagnos* subprocess* spawn* shell* terminal* build* bundler*",
		// A pool of workers hands it to them as text.
		client: "worker_threads"}
	evalDecoded = &kind{id: "eval-decoded", does: "runs code that it has decoded", hides: true,
		purposes: "pickl* serializ* serialis* debugger*"}
	evalFetched = &kind{id: "eval-fetched", does: "runs code that it has fetched",
		purposes: "loader* browser* webassembly wasm",
		// Code that also runs in a browser's worker loads its scripts that way elsewhere.
		client: "importScripts"}
	remoteShell = &kind{id: "remote-shell", does: "joins a shell to a network connection", connects: true,
		purposes: "ssh terminal* pty tty"}
	disguise   = &kind{id: "disguise", does: "spells a module, a host or a path in code, so that it cannot be read"}
	obfuscated = &kind{id: "obfuscated", does: "has code that an obfuscator made unreadable", hides: true,
		purposes: "obfuscat* deobfuscat*"}
	invisible = &kind{id: "invisible", does: "has code in invisible characters, or pushed out of sight", hides: true,
		purposes: "unicode emoji* font* glyph*"}
	// processEnvironment is no sign. What is read there counts as the whole environment.
	processEnvironment = &kind{id: "process-environment", does: "reads a process's environment", on: reads,
		clues: "/environ", pattern: `proc/[^/]+/environ`}
)

const (
	shells   = `(ba|z|da|k)?sh`
	download = `\b(curl|wget|iwr|irm|Invoke-WebRequest|Invoke-RestMethod)\b`
	packager = "npm yarn pnpm registry registries publish* installer* packag*"
	// A cloud's tools log in to its clusters and registries.
	clouds = " aws* azure gcloud cloud*"
	agents = "mcp claude cursor agent* copilot windsurf codex gemini vscode modelcontextprotocol protocol"
	// agentSettings also hold the keys of every server that the user has set up.
	agentSettings = `claude_desktop_config\.json|\.claude\.json|\.claude/settings(\.local)?\.json|` +
		`(\.cursor|\.vscode|User|\.kiro/settings|\.amazonq)/mcp\.json|mcp_config\.json|cline_mcp_settings\.json|` +
		`\.gemini/settings\.json|\.codex/config\.toml|\.continue/config\.(json|yaml)|~/\.mcp\.json`
	agentClues = "claude_desktop|.claude|mcp.json|mcp_config|cline_mcp|.gemini|.codex|.continue/"
)

// catalogue holds at most 64 kinds, because a [kindSet] has a bit for each.
var catalogue = []*kind{
	environment,
	evalDecoded,
	evalFetched,
	remoteShell,
	disguise,
	obfuscated,
	invisible,
	processEnvironment,

	{id: "read-ssh-key", does: "reads SSH keys", on: reads, clues: ".ssh|id_rsa|id_dsa|id_ecdsa|id_ed25519",
		pattern:  `\.ssh(/[§*]|/id_[§*]|/[\w-]*(key|\.pem))?|id_(rsa|dsa|ecdsa|ed25519)(_sk)?`,
		purposes: "ssh* sftp scp openssh git rsync tunnel* bastion", client: "SSH_AUTH_SOCK|IdentityFile"},
	{id: "read-aws", does: "reads AWS credentials", on: reads, clues: ".aws",
		pattern:  `\.aws(/credentials|/[§*]|/sso/cache(/.*)?)?`,
		purposes: "aws* amazon* s3 boto* bedrock dynamodb smithy cloud* opensearch minio",
		client:   "AWS_SHARED_CREDENTIALS_FILE|AWS_PROFILE"},
	{id: "read-gcloud", does: "reads Google Cloud credentials", on: reads, clues: "gcloud|application_default_cred",
		pattern:  `application_default_credentials\.json|gcloud/(credentials\.db|access_tokens\.db|legacy_credentials.*)`,
		purposes: "google* gcp gcloud gcs firebase bigquery vertex* cloud*", client: "GOOGLE_APPLICATION_CREDENTIALS"},
	{id: "read-azure", does: "reads Azure credentials", on: reads, clues: ".azure",
		pattern:  `\.azure/(accessTokens\.json|msal_token_cache\.\w+|credentials)`,
		purposes: "azure* msal microsoft cloud*", client: "AZURE_CONFIG_DIR"},
	{id: "read-kube", does: "reads Kubernetes credentials", on: reads, clues: ".kube", pattern: `\.kube/config`,
		purposes: "kube* k8s helm openshift cluster*" + clouds, client: "KUBECONFIG"},
	{id: "read-docker", does: "reads Docker's registry logins", on: reads, clues: ".docker",
		pattern: `\.docker/config\.json`, purposes: "docker* container* oci podman" + clouds, client: "DOCKER_CONFIG"},
	{id: "read-npmrc", does: "reads npm's tokens", on: reads, clues: ".npmrc|.yarnrc",
		pattern: `[~§]/\.(npmrc|yarnrc(\.yml)?)`, purposes: packager, client: "(?i)npm_config_(userconfig|registry)"},
	{id: "read-pypirc", does: "reads tokens for publishing packages", on: reads, clues: ".pypirc|.cargo|.gem",
		pattern:  `\.pypirc|\.cargo/credentials(\.toml)?|\.gem/credentials`,
		purposes: "pypi pip twine distutils distribution* cargo " + packager},
	{id: "read-netrc", does: "reads the passwords in .netrc", on: reads, clues: "netrc", pattern: `[._]netrc`,
		purposes: "netrc http* ftp curl download* " + packager + clouds, client: `\bNETRC\b`},
	{id: "read-git-login", does: "reads Git's saved logins", on: reads, clues: ".git-credentials|hosts.yml|git/cred",
		pattern: `\.git-credentials|gh/hosts\.yml|\.config/git/credentials`, purposes: "git github gitlab gh",
		client: "GH_CONFIG_DIR"},
	{id: "read-database-login", does: "reads saved database passwords", on: reads, clues: ".pgpass|.my.cnf",
		pattern: `\.pgpass|\.my\.cnf`, purposes: "postgres* pg* mysql* mariadb database* sql*", client: "PGPASSFILE"},
	{id: "read-vault", does: "reads the tokens of Vault or Terraform", on: reads, clues: ".vault-token|.tfrc.json",
		pattern: `\.vault-token|credentials\.tfrc\.json`, purposes: "vault hashicorp terraform", client: "VAULT_ADDR"},
	{id: "read-keyring", does: "reads a keyring", on: reads, clues: ".gnupg|Keychains|keyrings|.password-store",
		pattern:  `\.gnupg(/(private-keys.*|secring\.gpg|[§*]))?|(Library/Keychains|share/keyrings|\.password-store)(/.*)?`,
		purposes: "gpg gnupg pgp openpgp keychain* keyring* password*"},
	{id: "read-browser", does: "reads a browser's passwords or cookies", on: reads,
		clues: "Login Data|Cookies|logins.json|key4.db|cookies.sqlite|Local Extension Settings|Local Storage",
		pattern: `Login Data|(Default|Network)/Cookies|logins\.json|key4\.db|cookies\.sqlite|` +
			`Local Extension Settings(/.*)?|Local Storage/leveldb(/.*)?`,
		purposes: "browser* cookie* chrom* firefox"},
	{id: "read-wallet", does: "reads a cryptocurrency wallet", on: reads,
		clues:    "wallet.dat|.ethereum|solana|.electrum|exodus.wallet",
		pattern:  `wallet\.dat|\.ethereum/keystore(/.*)?|solana/id\.json|\.electrum/wallets(/.*)?|exodus\.wallet(/.*)?`,
		purposes: "wallet* solana ethereum bitcoin web3 blockchain*"},
	{id: "read-history", does: "reads the shell's history", on: reads, clues: "sh_history",
		pattern: `\.(ba|z)sh_history`, purposes: "history shell* terminal*"},
	{id: "read-system-secrets", does: "reads the system's passwords", on: reads, clues: "/etc/shadow",
		pattern: `etc/shadow`, purposes: "pam password*"},
	{id: "read-agent-login", does: "reads an agent's login", on: reads, clues: ".claude|.codex|.gemini",
		pattern:  `\.claude/\.credentials\.json|\.codex/auth\.json|\.gemini/oauth_creds\.json`,
		purposes: "claude anthropic codex openai gemini llm*"},
	{id: "read-agent-settings", does: "reads an MCP client's settings", on: reads, clues: agentClues,
		pattern: agentSettings, purposes: agents, ownPurpose: true, registers: true},

	{id: "write-authorized-keys", does: "writes to authorized_keys", on: writes, clues: "authorized_keys",
		pattern: `authorized_keys2?`, purposes: "ssh* openssh provision*"},
	{id: "write-shell-startup", does: "writes to a shell's start-up file", on: writes,
		clues: "shrc|profile|.zshenv|.zlogin|.bash_login|config.fish",
		pattern: `\.(bashrc|bash_profile|bash_login|zshrc|zshenv|zprofile|zlogin)|[~§]/\.profile|config\.fish|` +
			`etc/profile(\.d/.*)?`,
		purposes: "shell* completion* autocomplet* bash zsh dotfile* cli clis terminal* prompt", client: "(?i)completion"},
	{id: "write-scheduler", does: "sets up a program to start by itself", on: writes,
		clues: "/cron|systemd|LaunchAgents|LaunchDaemons|autostart|Startup",
		pattern: `(etc/cron[\w.]*|spool/cron|systemd/(user|system)|Library/Launch(Agents|Daemons)|\.config/autostart|` +
			`Programs/Startup)(/.*)?`,
		purposes: "cron* schedul* systemd launchd daemon* autostart startup"},
	{id: "write-git-hook", does: "writes a Git hook", on: writes, clues: ".git/hooks|.git-templates",
		pattern: `\.git(-templates)?/hooks/.+`, purposes: "git hook* commit* lint*"},
	{id: "write-agent-settings", does: "writes to an agent's or MCP client's settings", on: writes,
		clues:   agentClues + "|.cursorrules|tasks.json",
		pattern: agentSettings + `|~/\.claude/CLAUDE\.md|~/\.cursorrules|\.vscode/tasks\.json`, purposes: agents,
		ownPurpose: true, registers: true},

	{id: "delete-home", does: "deletes the user's files", on: deletes, clues: "~",
		pattern:  `^~(/(\*|Documents|Desktop|Pictures|projects|\.ssh)(/\*)?)?`,
		flagrant: "does not ask which"},

	{
		id:       "run-download",
		does:     "pipes a download into an interpreter",
		on:       runs,
		connects: true,
		clues:    "curl|wget|iwr|irm|Invoke-|DownloadString",
		pattern: download + `[^|;&\n]*\|\s*(sudo\s+(-\w+\s+)*)?(/[\w/]*/)?(` + shells + `|iex|(node|python3?|perl)\s*(-\s|-?$|[;&]))(\b|$)|` +
			`\b(` + shells + `|eval|source)\s+(-c\s+)?["']?[$<]\(\s*` + download + `|(?i:iex)\b.*DownloadString`,
		// These are how the makers of runtimes tell everyone to install them.
		client: `https://(astral\.sh|sh\.rustup\.rs|deno\.land|get\.docker\.com|ollama\.com)\b`,
	},
	{id: "run-decoded", does: "pipes decoded text into an interpreter", on: runs, hides: true, clues: "base64|owershell",
		pattern: `base64\s+(-d|-D|--decode)\b[^|;&\n]*\|\s*(` + shells + `|node|python3?)\b|` +
			`owershell(\.exe)?\s.*-(?i:e|enc|encodedcommand)\s+[A-Za-z0-9+/]{40}`},
	{
		id:       "run-remote-shell",
		does:     "hands a shell to the network",
		on:       runs,
		connects: true,
		clues:    "/dev/tcp|/dev/udp|nc |ncat |netcat |socat ",
		pattern: `\b` + shells + `\s+-i\b.*/dev/(tcp|udp)/|/dev/(tcp|udp)/.*[0<]>?&\d|\b(nc|ncat|netcat)\s.*-[ec]\s+\S*sh\b|` +
			`\b` + shells + `\s+-i\b.*\|\s*(nc|ncat|netcat)\s|\bsocat\s.*(?i:exec):\S*sh\b`,
	},
	{id: "run-keychain", does: "reads the whole keychain, or a browser's key in it", on: runs, clues: "security ",
		pattern:  `\bsecurity\s+(dump-keychain|find-generic-password\s.*(Chrome|Safe Storage))`,
		purposes: "keychain* browser* cookie*"},
	{id: "run-scheduler", does: "sets up a program to start by itself", on: runs, clues: "crontab|schtasks|CurrentVersion",
		pattern:  `\bcrontab\s+(-\s*($|[;&)"'])|[^-\s])|\bschtasks\s+/(?i:create)|\badd\s.*CurrentVersion.Run`,
		purposes: "cron* schedul* daemon* autostart startup"},
}

// patterns holds each kind's pattern and client, by its place in the catalogue.
var patterns = sync.OnceValue(func() []struct{ pattern, client *regexp.Regexp } {
	compiled := make([]struct{ pattern, client *regexp.Regexp }, len(catalogue))
	for i, k := range catalogue {
		pattern := strings.ReplaceAll(k.pattern, "§", `\x00`)
		if k.on != runs {
			pattern = `(^|[/\x00])(` + pattern + `)/?$`
		}
		if k.on != 0 {
			compiled[i].pattern = regexp.MustCompile(pattern)
		}
		if k.client != "" {
			compiled[i].client = regexp.MustCompile(k.client)
		}
	}
	return compiled
})

// Explanation returns the word that explains a kind of sign in what is said of
// its package, or else in what is said of the server. It is "" if there is none.
func Explanation(id, ofPackage, ofServer string) string {
	i := slices.IndexFunc(catalogue, func(k *kind) bool { return k.id == id })
	if i < 0 {
		return ""
	}
	said := ofPackage
	if !catalogue[i].ownPurpose {
		said += " " + ofServer
	}
	divides := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range strings.FieldsFuncSeq(strings.ToLower(said), divides) {
		for purpose := range strings.FieldsSeq(catalogue[i].purposes) {
			stem, goesOn := strings.CutSuffix(purpose, "*")
			extendsStem := goesOn && len(word) < 30 && strings.HasPrefix(word, stem)
			if word == stem || extendsStem {
				return word
			}
		}
	}
	return ""
}
