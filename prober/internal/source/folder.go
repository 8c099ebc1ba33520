package source

import (
	"fmt"
	"hash"
	"io"
	"io/fs"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/code"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// largestCredentials bounds what is read of a file of credentials.
const largestCredentials = 12 << 20

// Credentials holds the secrets that were found in each file of credentials, which may be none.
type Credentials map[string][]observation.HardCodedSecret

// ReadCredentials reads those of the named files in which developers keep their secrets.
func ReadCredentials(files fs.FS, names []string) (Credentials, error) {
	found := Credentials{}
	for _, name := range names {
		if !code.HoldsCredentials(name) {
			continue
		}
		text, err := Head(files, name, largestCredentials)
		if err != nil {
			return nil, err
		}
		found[name] = code.SecretsIn(name, text)
	}
	return found, nil
}

// Pack writes a working folder's named files as a tarball, with no file of credentials. One
// that has a text in standIns is packed with that instead. sum covers what was found in
// them too, though not their values, so that a secret cannot come or go under one digest.
func (c Credentials) Pack(
	files fs.FS, names []string, standIns map[string]string, tarball string, sum hash.Hash, limits archive.Limits,
) error {
	packed := slices.DeleteFunc(slices.Clone(names), func(name string) bool {
		_, withheld := c[name]
		return withheld && standIns[name] == ""
	})
	err := Create(tarball, sum, func(w io.Writer) error { return archive.Pack(w, files, packed, standIns, limits) })
	for _, name := range names {
		for _, secret := range c[name] {
			fmt.Fprintf(sum, "%q %d %q %q\n", name, secret.Line, secret.Kind, secret.Redacted)
		}
	}
	return err
}
