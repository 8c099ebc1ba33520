package prober

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"

	packageurl "github.com/package-url/packageurl-go"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
)

// Kind is the form of a [Target].
type Kind string

// The kinds of target. The last six are local.
const (
	KindNPM        Kind = "npm"
	KindPyPI       Kind = "pypi"
	KindOCI        Kind = "oci"
	KindRegistry   Kind = "registry"
	KindRemote     Kind = "remote"
	KindFolder     Kind = "folder"
	KindTarball    Kind = "tarball"
	KindWheel      Kind = "wheel"
	KindBundle     Kind = "bundle"
	KindServerJSON Kind = "server.json"
	// KindProgram is a command of this host's, written run:FOLDER. The folder is
	// its working directory, and a request's Args are the whole command.
	KindProgram Kind = "run"
)

// kindDownload is a bundle that a registry entry links to. Its name is the URL,
// and its version the file's SHA-256. It cannot be typed.
const kindDownload Kind = "mcpb"

// Target names something to probe. Make one with [ParseTarget].
type Target struct {
	kind Kind
	// name is a package's name, an absolute path, or a URL with its secrets.
	name    string
	version string
	// extras are a Python package's, joined by commas, and with the requirements
	// installed beside it, joined by spaces.
	extras, with string
}

const targetForms = "use npm:NAME[@VERSION], pypi:NAME, oci:REF, registry:NAME, an http(s) URL, or the path of a folder or package file"

var nameForms = sync.OnceValue(func() map[Kind]*regexp.Regexp {
	return map[Kind]*regexp.Regexp{
		KindNPM:      regexp.MustCompile(`^(@[\w~-][\w.~-]*/[\w~-]|[A-Za-z0-9~])[\w.~-]*$`),
		KindPyPI:     regexp.MustCompile(`^[a-z0-9]+(-[a-z0-9]+)*$`),
		KindOCI:      regexp.MustCompile(`^[a-zA-Z0-9][\w.-]*(:\d+)?(/[a-z0-9][a-z0-9._-]*)*$`),
		KindRegistry: regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9.-]*/\w[\w.-]*$`),
	}
})

// ParseTarget reads a target as a person types it. A local path must exist.
func ParseTarget(s string) (Target, error) {
	s = strings.TrimSpace(s)
	scheme, rest, hasScheme := strings.Cut(s, ":")
	scheme = strings.ToLower(scheme)
	switch {
	case s == "":
		return Target{}, errors.New("the target is empty: " + targetForms)
	case !hasScheme:
	case scheme == "http" || scheme == "https":
		return parseRemote(s)
	case scheme == "pkg":
		return parsePackageURL(s)
	case scheme == string(KindProgram):
		return parseProgram(rest)
	case scheme == string(KindPyPI):
		return parsePyPI(rest)
	case nameForms()[Kind(scheme)] != nil:
		name, version := splitVersion(Kind(scheme), rest)
		if version == "" && name != rest {
			return Target{}, fmt.Errorf("target %q ends where its version should be", mask.Text(s))
		}
		return newPackageTarget(Kind(scheme), name, version)
	}
	return parseLocal(s)
}

func parseRemote(s string) (Target, error) {
	u, err := url.Parse(s)
	if err != nil || u.Hostname() == "" {
		// The text is not repeated: where its secrets are cannot be told.
		return Target{}, errors.New("the target is not a valid URL: write it as https://HOST/PATH")
	}
	u.Host, u.Fragment = strings.ToLower(u.Host), ""
	return Target{kind: KindRemote, name: u.String()}, nil
}

func splitVersion(kind Kind, s string) (name, version string) {
	if name, version, ok := strings.Cut(s, "=="); ok && kind == KindPyPI {
		return name, version
	}
	name = s
	if at := strings.LastIndex(s, "@"); at > 0 {
		name, version = s[:at], s[at+1:]
	}
	if colon := strings.LastIndex(name, ":"); kind == KindOCI && colon > strings.LastIndex(name, "/") {
		return name[:colon], cmp.Or(version, name[colon+1:])
	}
	return name, version
}

func newPackageTarget(kind Kind, name, version string) (Target, error) {
	if kind == KindPyPI {
		name = pythonName(name)
	}
	if len(name) > 255 || !nameForms()[kind].MatchString(name) {
		return Target{}, fmt.Errorf("%.100q is not a valid %s name", mask.Text(name), kind)
	}
	if len(version) > 255 ||
		strings.ContainsFunc(
			version,
			func(r rune) bool { return r <= ' ' || r > 'z' || strings.ContainsRune(`^<>=*/\"?#`, r) },
		) {
		return Target{}, fmt.Errorf("%.100q is not a version or tag: name one release, not a range", version)
	}
	return Target{kind: kind, name: name}.WithVersion(version), nil
}

func parsePackageURL(s string) (Target, error) {
	p, err := packageurl.FromString(s)
	if err != nil {
		return Target{}, fmt.Errorf("the target is not a valid package URL: %w", err)
	}
	name := strings.TrimPrefix(p.Namespace+"/"+p.Name, "/")
	switch p.Type {
	case "npm", "pypi":
		return newPackageTarget(Kind(p.Type), name, p.Version)
	case "oci", "docker":
		qualifiers := p.Qualifiers.Map()
		if repository := strings.TrimPrefix(qualifiers["repository_url"], "https://"); repository != "" {
			if p.Type == "docker" {
				repository += "/" + name
			}
			name = repository
		}
		return newPackageTarget(KindOCI, name, cmp.Or(p.Version, qualifiers["tag"]))
	}
	return Target{}, fmt.Errorf("package URLs of type %q are not supported: use npm, pypi, oci or docker", p.Type)
}

func parseLocal(s string) (Target, error) {
	path, err := filepath.Abs(s)
	if err != nil {
		return Target{}, err
	}
	info, err := os.Stat(path)
	if errors.Is(err, os.ErrPermission) {
		return Target{}, err
	} else if err != nil {
		return Target{}, unknownTarget(s)
	}
	if info.IsDir() {
		return Target{kind: KindFolder, name: path}, nil
	}
	for suffix, kind := range map[string]Kind{".tgz": KindTarball, ".tar.gz": KindTarball, ".whl": KindWheel, ".mcpb": KindBundle, ".dxt": KindBundle, "server.json": KindServerJSON} {
		if strings.HasSuffix(strings.ToLower(path), suffix) {
			return Target{kind: kind, name: path}, nil
		}
	}
	hint := ""
	if strings.EqualFold(filepath.Ext(path), ".json") {
		hint = ": `mcpsonde scan` reads a client's configuration, and `mcpsonde score` a saved tool list"
	}
	return Target{}, fmt.Errorf("%q is not a folder, nor a .tgz, .tar.gz, .whl, .mcpb or server.json file%s", s, hint)
}

func parseProgram(dir string) (Target, error) {
	path, err := filepath.Abs(dir)
	info, statErr := os.Stat(path)
	if err != nil || statErr != nil || !info.IsDir() {
		return Target{}, fmt.Errorf("%q is not a folder in which a command can be run", mask.Text(dir))
	}
	return Target{kind: KindProgram, name: path}, nil
}

// unknownTarget explains text that is neither a known form nor a file.
func unknownTarget(s string) error {
	scheme, rest, hasScheme := strings.Cut(s, ":")
	meant := map[string]string{"npx": "npm", "node": "npm", "nmp": "npm", "pip": "pypi", "uvx": "pypi", "python": "pypi", "docker": "oci", "image": "oci", "mcp": "registry"}[scheme]
	name, _ := splitVersion(KindNPM, s)
	shown := mask.Text(s)
	hasPort := rest != "" && rest[0] >= '0' && rest[0] <= '9'
	switch {
	case hasScheme && meant != "":
		return fmt.Errorf("unknown target %q: did you mean %q?", shown, meant+":"+mask.Text(rest))
	case hasScheme && hasPort:
		return fmt.Errorf("unknown target %q: a URL begins with http:// or https://", shown)
	case nameForms()[KindNPM].MatchString(name) && !strings.Contains(name, "."):
		return fmt.Errorf("unknown target %q: did you mean %q?", shown, "npm:"+shown)
	case hasScheme:
		return fmt.Errorf("unknown kind of target %q: %s", scheme, targetForms)
	}
	return fmt.Errorf("no such file or folder %q: %s", shown, targetForms)
}

// Kind returns the target's form.
func (t Target) Kind() Kind { return t.kind }

// Version returns the version, tag or digest asked for, and "" for the latest.
func (t Target) Version() string { return t.version }

// WithVersion returns the same package at another version; "" and "latest"
// mean the latest. Remote and local targets have none, and stay as they are.
func (t Target) WithVersion(version string) Target {
	if version == "latest" {
		version = ""
	}
	if t.kind != KindRemote && !t.Local() {
		t.version = version
	}
	return t
}

// Local reports whether the target is a file or folder on this host.
func (t Target) Local() bool {
	switch t.kind {
	case KindFolder, KindTarball, KindWheel, KindBundle, KindServerJSON, KindProgram:
		return true
	}
	return false
}

// HasSecrets reports whether the target is a URL that holds a secret, so that
// [Target.String] is not enough to reach it again.
func (t Target) HasSecrets() bool { return t.kind == KindRemote && len(mask.URL(t.name).Parts) > 0 }

// String returns the target as it was spelt, without its secrets, in a form that [ParseTarget] reads.
func (t Target) String() string {
	switch {
	case t.kind == KindProgram:
		return "run:" + t.name
	case t.Local():
		return t.name
	case t.kind == KindPyPI:
		whole := append([]string{"pypi:" + t.name + bracketed(t.extras)}, strings.Fields(t.with)...)
		return strings.TrimSuffix(strings.Join(whole, "+")+"@"+t.version, "@")
	case t.kind == KindRemote, t.kind == kindDownload:
		return mask.URL(t.name).Clean
	case t.kind == "":
		return ""
	}
	name := string(t.kind) + ":" + t.name
	switch {
	case t.version == "":
		return name
	case t.kind == KindOCI && !strings.Contains(t.version, ":"):
		return name + ":" + t.version
	}
	return name + "@" + t.version
}
