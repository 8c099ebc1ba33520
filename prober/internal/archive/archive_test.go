package archive

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var small = Limits{Bytes: 100, Files: 3}

func tarball(t *testing.T, headers ...tar.Header) io.Reader {
	var out bytes.Buffer
	zipped := gzip.NewWriter(&out)
	w := tar.NewWriter(zipped)
	for _, h := range headers {
		if err := w.WriteHeader(&h); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(make([]byte, h.Size))
	}
	w.Close()
	zipped.Close()
	return &out
}

func TestUntarRefuses(t *testing.T) {
	for name, c := range map[string]struct {
		headers []tar.Header
		code    observation.FailureCode
	}{
		"parent":        {[]tar.Header{{Name: "package/../../x"}}, observation.InstallFailed},
		"sibling":       {[]tar.Header{{Name: "package/../x"}}, observation.InstallFailed},
		"absolute":      {[]tar.Header{{Name: "/package/x"}}, observation.InstallFailed},
		"symbolic link": {[]tar.Header{{Name: "package/a/l", Typeflag: tar.TypeSymlink, Linkname: "../.."}, {Name: "package/a/l/x"}}, observation.InstallFailed},
		"hard link":     {[]tar.Header{{Name: "package/l", Typeflag: tar.TypeLink, Linkname: "../x"}}, observation.InstallFailed},
		"bytes":         {[]tar.Header{{Name: "package/a", Size: 60}, {Name: "package/b", Size: 60}}, observation.LimitExceeded},
		"files":         {[]tar.Header{{Name: "p/a"}, {Name: "p/b"}, {Name: "p/c"}, {Name: "p/d"}}, observation.LimitExceeded},
		"folders":       {[]tar.Header{{Name: "p/a/b/c/d/e"}}, observation.LimitExceeded},
	} {
		t.Run(name, func(t *testing.T) {
			parent := t.TempDir()
			dir, _ := os.MkdirTemp(parent, "")
			if err := Untar(tarball(t, c.headers...), dir, small); !fault.Is(err, c.code) {
				t.Errorf("error = %v", err)
			}
			if entries, _ := os.ReadDir(parent); len(entries) != 1 {
				t.Errorf("written outside: %v", entries)
			}
		})
	}
}

func TestPackFollowsOnlyInnerLinks(t *testing.T) {
	parent, out := t.TempDir(), t.TempDir()
	dir, _ := os.MkdirTemp(parent, "")
	for _, err := range []error{os.WriteFile(filepath.Join(parent, "outer"), nil, 0o600), os.WriteFile(filepath.Join(dir, "a"), []byte("text"), 0o600), os.Symlink("a", filepath.Join(dir, "b"))} {
		if err != nil {
			t.Fatal(err)
		}
	}
	var packed bytes.Buffer
	root, err := os.OpenRoot(dir)
	if err != nil {
		t.Fatal(err)
	}
	defer root.Close()
	keep := func(os.DirEntry) bool { return false }
	names, err := List(root.FS(), small, keep)
	if err != nil {
		t.Fatal(err)
	}
	if err := Pack(&packed, root.FS(), names, nil, small); err != nil {
		t.Fatal(err)
	}
	err = Untar(&packed, out, small)
	if text, _ := os.ReadFile(filepath.Join(out, "b")); err != nil || string(text) != "text" {
		t.Errorf("the link became %q, %v", text, err)
	}
	if err := os.Symlink("../outer", filepath.Join(dir, "c")); err != nil {
		t.Fatal(err)
	}
	if _, err := List(root.FS(), small, keep); !fault.Is(err, observation.InstallFailed) {
		t.Errorf("error = %v", err)
	}
}
