package pypi

import (
	"bytes"
	"cmp"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"crypto/sha512"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"golang.org/x/net/html"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/outbound"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	simpleJSON  = "application/vnd.pypi.simple.v1+json"
	largestPage = 64 << 20
)

// index is the package indexes in use, which speak the simple API.
type index struct {
	// bases are in the order to ask them, so the default one is last.
	bases  []*url.URL
	client *http.Client
}

// file is a wheel or source distribution, as the API's JSON form lists it.
type file struct {
	Name           string            `json:"filename"`
	URL            string            `json:"url"`
	Hashes         map[string]string `json:"hashes"`
	RequiresPython string            `json:"requires-python,omitempty"`
	UploadTime     string            `json:"upload-time,omitempty"`
	// Yanked is a boolean or a reason, and Metadata a boolean or digests.
	Yanked   observation.Value `json:"yanked,omitzero"`
	Metadata observation.Value `json:"core-metadata,omitzero"`

	// index is the one that lists it, and page is what its URL is relative to.
	index, page *url.URL
}

// address returns where the file is, or "" if its URL is not valid. Few of a page's files are ever asked about.
func (f file) address() string {
	if f.page == nil {
		return f.URL
	}
	u, err := f.page.Parse(f.URL)
	if err != nil {
		return ""
	}
	return u.String()
}

// yanked returns the notice on a file that was withdrawn, or "".
func (f file) yanked() string {
	if f.Yanked.Type == observation.String || f.Yanked.BoolOr(false) {
		return strings.TrimSuffix("yanked: "+f.Yanked.Str(), ": ")
	}
	return ""
}

func (f file) uploaded() time.Time {
	at, _ := time.Parse(time.RFC3339, f.UploadTime) // the zero time means unknown
	return at.UTC()
}

// digest returns the file's digest as ALGORITHM:HEX, or "" if the index gives none.
func (f file) digest() (string, func() hash.Hash) {
	algorithms := map[string]func() hash.Hash{
		"sha256": sha256.New,
		"sha512": sha512.New,
		"sha384": sha512.New384,
		"md5":    md5.New,
	}
	for _, name := range []string{"sha256", "sha512", "sha384", "md5"} {
		if sum := f.Hashes[name]; sum != "" {
			return name + ":" + strings.ToLower(sum), algorithms[name]
		}
	}
	return "", sha256.New
}

// files lists a project's files. As with uv, the first index that
// has the project decides, so that a public namesake never stands in for a private package.
func (x *index) files(ctx context.Context, name string) (files []file, err error) {
	for _, base := range x.bases {
		files, err = x.filesAt(ctx, base, name)
		if len(files) > 0 || err != nil && !errors.Is(err, outbound.ErrNotFound) {
			break
		}
	}
	return files, err
}

func (x *index) filesAt(ctx context.Context, base *url.URL, name string) (files []file, err error) {
	ctx, cancel := context.WithTimeout(ctx, 2*time.Minute)
	defer cancel()
	accept := http.Header{"Accept": {simpleJSON + ", application/vnd.pypi.simple.v1+html;q=0.2, text/html;q=0.1"}}
	err = outbound.Fetch(ctx, x.client, base.String()+name+"/", accept, func(response *http.Response) error {
		page, err := io.ReadAll(io.LimitReader(response.Body, largestPage+1))
		if err == nil && len(page) > largestPage {
			err = errors.New("its page is larger than 64 MiB")
		} else if err == nil {
			files, err = parsePage(page, strings.Contains(response.Header.Get("Content-Type"), "json"), response.Request.URL)
		}
		return err
	})
	for i := range files {
		files[i].index = base
	}
	return files, err
}

var lenientJSON = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

func parsePage(page []byte, isJSON bool, at *url.URL) ([]file, error) {
	var listing struct {
		Files []file `json:"files"`
		// Early implementations of PEP 792 put it under meta, or called it state.
		Status observation.Value `json:"project-status"`
		Meta   observation.Value `json:"meta"`
	}
	var status string
	if !isJSON {
		listing.Files, status = parseLinks(page)
	} else if err := jsonv2.Unmarshal(page, &listing, lenientJSON); err != nil {
		return nil, fmt.Errorf("its page is not valid: %w", err)
	}
	status = cmp.Or(status, listing.Status.Get("status").Str(), listing.Status.Get("state").Str(),
		listing.Meta.Get("project-status").Str())
	if status == "quarantined" {
		return nil, fmt.Errorf("the index has quarantined it, so its files are %w", outbound.ErrNotFound)
	}
	files := listing.Files[:0]
	for _, f := range listing.Files {
		link, fragment, _ := strings.Cut(f.URL, "#")
		if algorithm, sum, ok := strings.Cut(fragment, "="); ok && len(f.Hashes) == 0 {
			f.Hashes = map[string]string{algorithm: sum}
		}
		f.URL, f.page = link, at
		if f.Name == "" {
			u, err := at.Parse(link)
			if err != nil {
				continue
			}
			f.Name = path.Base(u.Path)
		}
		if !strings.ContainsAny(f.Name, "/\\?#%\x00") && len(f.Name) < 240 {
			files = append(files, f)
		}
	}
	return files, nil
}

// parseLinks reads the API's HTML form: the files, and the project's status.
func parseLinks(page []byte) (files []file, status string) {
	for tokens := html.NewTokenizer(bytes.NewReader(page)); tokens.Next() != html.ErrorToken; {
		tag := tokens.Token()
		if tag.Data == "meta" && slices.Contains(tag.Attr, html.Attribute{Key: "name", Val: "pypi:project-status"}) {
			if i := slices.IndexFunc(tag.Attr, func(a html.Attribute) bool { return a.Key == "content" }); i >= 0 {
				status = tag.Attr[i].Val
			}
		}
		if tag.Type != html.StartTagToken || tag.Data != "a" {
			continue
		}
		var f file
		for _, attribute := range tag.Attr {
			switch attribute.Key {
			case "href":
				f.URL = attribute.Val
			case "data-requires-python":
				f.RequiresPython = attribute.Val
			case "data-upload-time":
				f.UploadTime = attribute.Val
			case "data-yanked":
				f.Yanked = observation.Text(attribute.Val)
			case "data-core-metadata", "data-dist-info-metadata":
				f.Metadata = observation.Value{Type: observation.Bool, Text: fmt.Sprint(attribute.Val != "false")}
			}
		}
		files = append(files, f)
	}
	return files, status
}

// download saves a file, and checks it against the index's digest if there is one.
func (x *index) download(ctx context.Context, f file, to string, limits archive.Limits) error {
	err := outbound.Fetch(ctx, x.client, f.address(), nil, func(response *http.Response) error {
		return f.save(response, to, limits)
	})
	if err != nil {
		return fmt.Errorf("downloading %s: %w", f.Name, err)
	}
	return nil
}

func (f file) save(response *http.Response, to string, limits archive.Limits) error {
	want, algorithm := f.digest()
	sum := algorithm()
	if err := source.Save(to, sum, response.Body, limits); err != nil {
		return err
	}
	if want != "" && !strings.HasSuffix(want, ":"+hex.EncodeToString(sum.Sum(nil))) {
		return fmt.Errorf("it does not match the index's own digest %.140s", want)
	}
	return nil
}

// normalise gives a project's name in the one spelling that an index knows.
func normalise(name string) string {
	return strings.Join(
		strings.FieldsFunc(strings.ToLower(name), func(r rune) bool { return slices.Contains([]rune("-_."), r) }),
		"-",
	)
}

func validName(name string) bool {
	if name == "" || len(name) >= 215 {
		return false
	}
	return name == normalise(name) && strings.Trim(name, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}
