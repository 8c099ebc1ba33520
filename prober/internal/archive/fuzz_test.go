package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// FuzzEntries unpacks a link and then a file, as a tar and as a zip. It varies
// the entries rather than the bytes, which would seldom get past a checksum.
func FuzzEntries(f *testing.F) {
	f.Add("package/link", "../..", "package/link/file", uint8(10))
	f.Add("package/a/link", "..", `package\..\..\file`, uint8(101))
	f.Add("./package//link", "/tmp", "package/a/../file", uint8(0))
	f.Fuzz(func(t *testing.T, link, target, file string, size uint8) {
		parent := t.TempDir()
		dir := filepath.Join(parent, "a", "b")
		if err := os.MkdirAll(dir, 0o755); err != nil {
			t.Fatal(err)
		}
		headers := []tar.Header{{Name: link, Typeflag: tar.TypeSymlink, Linkname: target}, {Name: file, Size: int64(size)}}
		for _, h := range headers {
			if tar.NewWriter(new(bytes.Buffer)).WriteHeader(&h) != nil {
				return // no tar can say it
			}
		}
		_ = Untar(tarball(t, headers...), dir, small) // refusing is as good as confining
		if z, err := OpenZip(zipped(t, headers), small); err == nil {
			_ = Unzip(z, dir, small, func(name string) (string, bool) { return name, false })
			_ = z.Close()
		}

		var written int64
		err := filepath.Walk(parent, func(path string, info fs.FileInfo, err error) error {
			switch {
			case err != nil || strings.HasPrefix(dir+"/", path+"/"):
			case !strings.HasPrefix(path, dir+"/") || info.Mode()&fs.ModeSymlink != 0:
				t.Errorf("%s was written as %s", path, info.Mode())
			case !info.IsDir():
				written += info.Size()
			}
			return err
		})
		if err != nil || written > 2*small.Bytes {
			t.Errorf("%d bytes were written (%v)", written, err)
		}
	})
}

// zipped writes the same entries as a zip, and returns its path.
func zipped(t *testing.T, headers []tar.Header) string {
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	for _, h := range headers {
		entry := &zip.FileHeader{Name: h.Name}
		entry.SetMode(h.FileInfo().Mode())
		if content, err := w.CreateHeader(entry); err == nil {
			_, _ = content.Write(append(make([]byte, h.Size), h.Linkname...)) // a folder takes none
		}
	}
	_ = w.Close()
	path := filepath.Join(t.TempDir(), "entries.zip")
	if err := os.WriteFile(path, out.Bytes(), 0o644); err != nil {
		t.Fatal(err)
	}
	return path
}
