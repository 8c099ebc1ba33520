package observation

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"strings"
	"sync"
)

// The most text that is kept of one file, and of one package.
const LargestText, LargestTexts = 12 << 20, 48 << 20

// Files are a package's own files. They are no part of an observation's digest,
// which covers the package's bytes.
type Files struct {
	// List is sorted by path.
	List []File `json:"list"`
	// Texts holds what is kept of them, by [File.TextDigest], on the way from a probe or a saved
	// file. Stored evidence comes without, so that judging it never loads any.
	Texts map[string]string `json:"-"`
}

// File is one of a package's files.
type File struct {
	Path string `json:"path"`
	Size int64  `json:"size"`
	// Digest is the [Sum] of its bytes, less any of the operator's secrets.
	Digest string `json:"digest"`
	// Unversioned is the Sum of its bytes without their version numbers, if it has any.
	Unversioned string `json:"unversioned,omitempty"`
	// Masked is the Sum of the text that is kept, if that is not the file as it stands.
	Masked string `json:"masked,omitempty"`
	// NoText says why no text is kept, if none is.
	NoText NoText `json:"no_text,omitempty"`
}

// NoText is a reason for which a file is known only by its size and digest.
type NoText string

// The reasons.
const (
	NoTextBinary      NoText = "binary"
	NoTextLarge       NoText = "large"       // it is past a limit
	NoTextCredentials NoText = "credentials" // it is a file for keeping secrets in
)

// TextDigest names the text that is kept of a file. It is "" if there is none.
func (f File) TextDigest() string {
	if f.NoText != "" {
		return ""
	}
	return cmp.Or(f.Masked, f.Digest)
}

// Sum returns a text's SHA-256 digest in hexadecimal.
func Sum(text string) string {
	sum := sha256.New()
	// In pieces, so that a large text is not copied whole.
	for buffer := make([]byte, min(len(text), 32<<10)); text != ""; {
		n := copy(buffer, text)
		sum.Write(buffer[:n])
		text = text[n:]
	}
	return hex.EncodeToString(sum.Sum(nil))
}

// Texts gives the text that has a digest, or an error that says why it cannot.
type Texts func(digest string) (string, error)

// PublicCode reports whether anyone could fetch the code that was probed. That is not known
// of an image or a bundle, which may have been fetched with credentials.
func (o *Observation) PublicCode() bool {
	p := o.Package
	if p == nil {
		return true
	}
	private := p.Local || p.PrivateRegistry || p.NameWithheld || p.ScopeRegistry != ""
	return !private && (p.Ecosystem == NPM || p.Ecosystem == PyPI)
}

// Stem returns a path without the version or the hash that a build put in it, so that
// "dist/chunk-5KQ2ZT7A.js" can be followed from one release to the next.
func Stem(path string) string {
	if top, rest, nested := strings.Cut(path, "/"); nested {
		for _, ending := range []string{".dist-info", ".data"} {
			if name, _, versioned := strings.Cut(top, "-"); versioned && strings.HasSuffix(top, ending) {
				return name + ending + "/" + rest
			}
		}
	}
	return buildHash().ReplaceAllStringFunc(path, func(hash string) string {
		name, _, _ := strings.Cut(hash[1:], ".")
		if name == strings.ToLower(name) && !strings.ContainsAny(name, "0123456789") {
			return hash // a word
		}
		return hash[1+len(name):]
	})
}

var buildHash = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`[-.]([\w-]{8}|[0-9a-f]{9,32})(\.[a-z]+)+$`)
})
