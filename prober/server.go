package prober

import (
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"

	"golang.org/x/net/idna"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Server returns the id under which the server's history is kept. Spellings that
// are certainly one server have one id. Those that may not be, such as a path with
// and without a final slash or an npm name in other capitals, keep their own.
// It is "" for a local target, whose id comes from its own metadata.
func (t Target) Server() string {
	switch {
	case t.Local(), t.kind == "":
		return ""
	case t.kind == KindRemote, t.kind == kindDownload:
		// Undoing an escape can lay bare a secret, so it is masked once more.
		return mask.URL(canonicalURL(mask.URL(t.name).Clean)).Clean
	case t.kind == KindOCI:
		return "oci:" + canonicalImage(t.name)
	}
	return string(t.kind) + ":" + t.name + t.companions()
}

// CanonicalServer returns today's spelling of a stored id. A local id, and text
// that is no id, come back unchanged.
func CanonicalServer(id string) string {
	scheme, _, found := strings.Cut(id, ":")
	// Other text would be looked for on the disk.
	if !found || !slices.Contains([]string{"npm", "pypi", "oci", "registry", "http", "https"}, strings.ToLower(scheme)) {
		return id
	}
	t, err := ParseTarget(id)
	if err != nil || t.version != "" {
		return id
	}
	return t.Server()
}

// PackageServer returns the id of the npm or Python package that a tree holds
// under a name. It is "" for another ecosystem.
func PackageServer(e observation.Ecosystem, name string) string {
	switch e {
	case observation.NPM:
		return "npm:" + name
	case observation.PyPI:
		return "pypi:" + pythonName(name)
	default:
		return ""
	}
}

var dockerHubHosts = []string{"docker.io", "index.docker.io", "registry-1.docker.io", "registry.hub.docker.com"}

// canonicalImage writes an image on Docker Hub in its short form.
func canonicalImage(name string) string {
	host, path, found := strings.Cut(name, "/")
	if !found || !namesRegistry(host) {
		return hubImage(name)
	}
	host = strings.ToLower(host)
	bare, port, _ := strings.Cut(host, ":")
	// Without a dot, the host would read as a user of Docker Hub once it lost its port.
	bare = strings.TrimSuffix(bare, ".")
	if strings.Contains(bare, ".") {
		host = withPort(bare, port, "443")
	}
	if !slices.Contains(dockerHubHosts, host) {
		return host + "/" + path
	}
	if user, _, nested := strings.Cut(path, "/"); nested && namesRegistry(user) {
		return "docker.io/" + path
	}
	return hubImage(path)
}

// namesRegistry reports whether the first part of an image's name is taken for a host.
func namesRegistry(part string) bool {
	return part == "localhost" || strings.ContainsAny(part, ".:")
}

func hubImage(path string) string {
	if name, official := strings.CutPrefix(path, "library/"); official && !strings.Contains(name, "/") {
		return name
	}
	return path
}

func withPort(host, port, usual string) string {
	if len(port) > 1 {
		port = strings.TrimLeft(port[:len(port)-1], "0") + port[len(port)-1:]
	}
	if port == "" || port == usual {
		return host
	}
	return host + ":" + port
}

// canonicalURL applies the equivalences of RFC 3986, sections 6.2.2 and 6.2.3.
// The root of a host is written with no slash, as it is most often published.
func canonicalURL(address string) string {
	u, err := url.Parse(address)
	if err != nil || u.Host == "" {
		return address
	}
	usualPort := "443"
	if u.Scheme == "http" {
		usualPort = "80"
	}
	origin := url.URL{Scheme: u.Scheme, Host: withPort(canonicalHost(u.Hostname()), u.Port(), usualPort)}
	path := withoutDotSegments(plainEscapes(u.EscapedPath()))
	switch {
	case u.RawQuery != "":
		return origin.String() + path + "?" + plainEscapes(u.RawQuery)
	case path == "/":
		return origin.String()
	}
	return origin.String() + path
}

func canonicalHost(host string) string {
	if address, err := netip.ParseAddr(host); err == nil && address.Is6() {
		return "[" + address.String() + "]"
	} else if strings.Contains(host, ":") {
		return "[" + host + "]"
	}
	// A name that this refuses, as one with an underscore, is dialled as it stands.
	if ascii, err := idna.Lookup.ToASCII(host); err == nil && ascii != "" {
		host = ascii
	}
	if name := strings.TrimSuffix(host, "."); name != "" && !strings.HasSuffix(name, ".") {
		host = name
	}
	return strings.ToLower(host)
}

var (
	percentEscape = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`%[0-9A-Fa-f]{2}`) })
	unreserved    = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[\w.~-]$`) })
)

// plainEscapes undoes the escapes that mean nothing, and writes the rest in capitals.
func plainEscapes(text string) string {
	// After a stray percent sign, undoing one escape could form another.
	if _, err := url.PathUnescape(text); err != nil || !strings.Contains(text, "%") {
		return text
	}
	return percentEscape().ReplaceAllStringFunc(text, func(escape string) string {
		character, _ := url.PathUnescape(escape) // the pattern admits no bad one
		if unreserved().MatchString(character) {
			return character
		}
		return strings.ToUpper(escape)
	})
}

// withoutDotSegments resolves "." and "..". Unlike [path.Clean] it keeps empty
// segments and a final slash, by which a server may route.
func withoutDotSegments(path string) string {
	segments := strings.Split(strings.TrimPrefix(path, "/"), "/")
	var kept []string
	for i, segment := range segments {
		if segment != "." && segment != ".." {
			kept = append(kept, segment)
			continue
		}
		if segment == ".." && len(kept) > 0 {
			kept = kept[:len(kept)-1]
		}
		if i == len(segments)-1 {
			kept = append(kept, "")
		}
	}
	return "/" + strings.Join(kept, "/")
}
