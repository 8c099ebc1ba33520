package pypi

import (
	"crypto/sha256"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// buildScripts are the files that build backends run. No wheel has them. PKG-INFO says what the project is for.
var buildScripts = []string{"setup.py", "build.py", "hatch_build.py", "pdm_build.py", "PKG-INFO"}

// savedScripts is a copy of one source distribution's build scripts.
type savedScripts struct {
	// release is "" for the probed package.
	release, dir string
}

// saveScripts copies the build scripts of unpacked source, before a build can change them.
func (in *installer) saveScripts(release, unpacked string) error {
	dir, err := in.folder()
	if err != nil {
		return err
	}
	for _, name := range buildScripts {
		file := filepath.Join(unpacked, name)
		if info, err := os.Lstat(file); err != nil || !info.Mode().IsRegular() {
			continue
		}
		if err := source.Snapshot(file, filepath.Join(dir, name), sha256.New(), in.Unpacked); err != nil {
			return err
		}
	}
	in.saved = append(in.saved, savedScripts{release, dir})
	return nil
}

// addScripts puts the saved build scripts of a tree's releases into it, as further members.
func (in *installer) addScripts(tree string, e *Environment) error {
	for i, saved := range in.saved {
		m := source.Member{
			Ecosystem: observation.PyPI, Own: saved.release == "", Dir: path.Join(source.UnrunDir, "built-"+strconv.Itoa(i)),
		}
		if !m.Own {
			at := slices.IndexFunc(
				e.Members,
				func(m source.Member) bool { return releaseName(m.Name, m.Version) == saved.release },
			)
			if at < 0 {
				continue // only another build needed it
			}
			m.Name, m.Version, m.NeededBy = e.Members[at].Name, e.Members[at].Version, e.Members[at].NeededBy
		}
		if err := os.MkdirAll(filepath.Join(tree, source.UnrunDir), 0o755); err != nil {
			return err
		}
		if err := os.Rename(saved.dir, filepath.Join(tree, m.Dir)); err != nil {
			return err
		}
		m.Digest = m.Sum(tree)
		e.Members = append(e.Members, m)
	}
	in.saved = nil
	return nil
}
