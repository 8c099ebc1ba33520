package pypi

import (
	"context"
	"hash"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/code"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// standInPrefix and the file's name are all that a build is shown of a working
// folder's file of credentials. Where that text turns up, the real file would be published.
const standInPrefix = "# withheld by mcpsonde: "

// packFolder packs a working folder for its build backend, which decides what is published.
func (j *job) packFolder(tarball string, sum hash.Hash) error {
	root, err := os.OpenRoot(j.spec.Path)
	if err != nil {
		return err
	}
	defer root.Close()
	names, err := archive.List(root.FS(), j.Unpacked, func(entry fs.DirEntry) bool {
		isEnvironment := entry.Name() == ".env" && entry.IsDir()
		return isEnvironment ||
			slices.Contains([]string{"node_modules", ".venv", "venv", ".tox", "__pycache__", ".git"}, entry.Name())
	})
	if err != nil {
		return err
	}
	if j.withheld, err = source.ReadCredentials(root.FS(), names); err != nil {
		return err
	}
	standIns := map[string]string{}
	for name := range j.withheld {
		standIns[name] = standInPrefix + name
	}
	return j.withheld.Pack(root.FS(), names, standIns, tarball, sum, j.Unpacked)
}

// noteSourceSecrets finds the secrets that the source distribution of an unpacked
// project holds. A working folder's is built for that, if it has any secret to lose.
func (j *job) noteSourceSecrets(ctx context.Context, in *installer, dir string, p Project) (err error) {
	if j.withheld == nil {
		j.made.Secrets, err = j.secretsIn(dir)
		return err
	}
	if len(slices.Concat(slices.Collect(maps.Values(j.withheld))...)) == 0 {
		return nil
	}
	sdist, err := in.runBackend(ctx, j.pkg.Facts.Name, dir, p, "sdist")
	if fault.Is(err, observation.InstallFailed) {
		return nil // what cannot be built cannot be published
	} else if err != nil {
		return err
	}
	unpacked, _, err := in.unpack(sdist)
	if err != nil {
		return err
	}
	j.made.Secrets, err = j.secretsIn(unpacked)
	return err
}

// noteWheelSecrets adds the secrets of the unpacked wheel. One that the source
// distribution has too is kept once, under its name in the wheel.
func (j *job) noteWheelSecrets(dir string) error {
	inWheel, err := j.secretsIn(dir)
	inSource := slices.DeleteFunc(j.made.Secrets, func(s observation.HardCodedSecret) bool {
		return slices.ContainsFunc(inWheel, func(w observation.HardCodedSecret) bool {
			return w.Line == s.Line && w.Kind == s.Kind && strings.HasSuffix("/"+s.File, "/"+w.File)
		})
	})
	j.made.Secrets = slices.Concat(inSource, inWheel)
	return err
}

// secretsIn returns the secrets in a distribution's files of credentials, and those that a stand-in stands for.
func (j *job) secretsIn(dir string) (found []observation.HardCodedSecret, err error) {
	const most, largestFile = 2000, 1 << 20
	files := os.DirFS(dir)
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil {
			return err
		}
		if !entry.Type().IsRegular() || !code.HoldsCredentials(name) || len(found) >= most {
			return nil
		}
		text, err := source.Head(files, name, largestFile)
		found = append(found, code.SecretsIn(name, text)...)
		if original, isStandIn := strings.CutPrefix(string(text), standInPrefix); isStandIn {
			for _, s := range j.withheld[original] {
				s.File = name
				found = append(found, s)
			}
		}
		return err
	})
	return found, err
}
