package policies

import (
	"crypto/sha256"
	"embed"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/prober/capability"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

//go:embed *.go *.yaml internal strictyaml
var sources embed.FS

// rulesDigest covers every pattern, word list, weight and line of code that a
// result can depend on. So a release that changes any of them has stored results
// judged again, and nobody has to remember to say so.
var rulesDigest = sync.OnceValue(func() []byte {
	return DigestOfSources(sources, diff.Sources(), capability.Sources(), observation.Sources())
})

// DigestOfSources identifies the files of some embedded folders, apart from their tests.
func DigestOfSources(trees ...fs.FS) []byte {
	sum, buffer := sha256.New(), make([]byte, 32<<10)
	for _, tree := range trees {
		// Reading what is embedded cannot fail.
		_ = fs.WalkDir(tree, ".", func(path string, entry fs.DirEntry, _ error) error {
			if entry.IsDir() || strings.HasSuffix(path, "_test.go") {
				return nil
			}
			// These are our own files, so a checksum will do, and every command pays for it.
			file, _ := tree.Open(path)
			check := crc32.NewIEEE()
			size, _ := io.CopyBuffer(check, file, buffer)
			_, _ = fmt.Fprintln(sum, path, size, check.Sum32())
			return file.Close()
		})
	}
	return sum.Sum(nil)
}
