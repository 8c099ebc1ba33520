package oci

import (
	"cmp"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/source"
	"github.com/mcpsonde/mcpsonde/sandbox"
)

// movedHome is where an image's files go if they lie at the sandbox's own home, which would cover them.
const movedHome = sandbox.Home + ".image"

func moveHomeAside(files string) error {
	if source.Within(files, sandbox.Home[1:]) == "" {
		return nil
	}
	moved := filepath.Join(files, movedHome)
	if err := os.RemoveAll(moved); err != nil {
		return err
	}
	return os.Rename(filepath.Join(files, sandbox.Home), moved)
}

// moved returns where a path of the image's is, now that its home may have been moved.
func moved(files, place string) string {
	rest, inside := strings.CutPrefix(place+"/", sandbox.Home+"/")
	if !inside || source.Within(files, movedHome[1:]) == "" {
		return place
	}
	return path.Join(movedHome, rest)
}

// home returns the folder that HOME would be under "docker run", or "" if that holds nothing of the user's.
func (s settings) home(files string) string {
	user, _, _ := strings.Cut(cmp.Or(s.User, "0"), ":")
	home := map[string]string{"0": "/root", "root": "/root"}[user]
	if root, err := os.OpenRoot(files); err == nil {
		defer root.Close()
		accounts, _ := source.Head(root.FS(), "etc/passwd", 1<<20) // an image need have none
		for line := range strings.Lines(string(accounts)) {
			if fields := strings.Split(line, ":"); len(fields) == 7 && (fields[0] == user || fields[2] == user) {
				home = fields[5]
				break
			}
		}
	}
	for _, pair := range s.Env {
		if value, ok := strings.CutPrefix(pair, "HOME="); ok {
			home = value
		}
	}
	home = moved(files, path.Clean("/"+home))
	if home == "/" || home == "/tmp" {
		return ""
	}
	return home
}
