package policies

import (
	"bytes"
	"io/fs"
	"os"
	"strings"
	"testing"
	"testing/fstest"
)

func TestTheDigestFollowsEveryFileButTests(t *testing.T) {
	tree := func(words, test string) fs.FS {
		return fstest.MapFS{"a/words.txt": {Data: []byte(words)}, "a/a_test.go": {Data: []byte(test)}}
	}
	if bytes.Equal(DigestOfSources(tree("one", "")), DigestOfSources(tree("two", ""))) {
		t.Error("another word list has the same digest")
	}
	if !bytes.Equal(DigestOfSources(tree("one", "a")), DigestOfSources(tree("one", "b"))) {
		t.Error("a test changes the digest")
	}
	err := fs.WalkDir(os.DirFS("."), ".", func(path string, entry fs.DirEntry, err error) error {
		_, missing := fs.Stat(sources, path)
		if err == nil && missing != nil && !entry.IsDir() && !strings.HasPrefix(path, "testdata/") {
			t.Errorf("the digest does not cover %s", path)
		}
		return err
	})
	if err != nil {
		t.Error(err)
	}
}
