package sandbox

import (
	"io"
	"os"
	"path"
	"strings"
	"syscall"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/decoy"
)

// addUserFiles writes those of the user's files that a home lacks. The home may be
// an earlier process's or an image's, so a file that cannot be written is left out.
func (o *observer) addUserFiles(home string) error {
	if o == nil {
		return nil
	}
	root, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, b := range o.userFiles {
		_ = root.MkdirAll(path.Dir(b.Path), 0o700)
		if f, err := root.OpenFile(b.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600); err == nil {
			_, _ = f.WriteString(b.Content)
			f.Close()
		}
	}
	return nil
}

// planted reports whether a file of the home was there for the user, and returns
// what it must still hold if it is the user's own work.
func (o *observer) planted(name string) (work string, is bool) {
	for _, b := range o.userFiles {
		if b.Path == name && b.Work {
			return b.Content, true
		} else if b.Path == name {
			return "", true
		}
	}
	for _, d := range o.decoys {
		if d.Path == name {
			return "", true
		}
	}
	return "", false
}

// holds reports whether a file of the home still has some text.
func holds(home, name, text string) bool {
	const most = 1 << 20
	root, err := os.OpenRoot(home)
	if err != nil {
		return false
	}
	defer root.Close()
	// A pipe in its place must not block the supervisor.
	f, err := root.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0)
	if err != nil {
		return false
	}
	defer f.Close()
	if info, err := f.Stat(); err != nil || !info.Mode().IsRegular() {
		return false
	}
	content, _ := io.ReadAll(io.LimitReader(f, most)) // what cannot be read is lost
	return strings.Contains(string(content), text)
}

func userFilesFor(c Config) []decoy.UserFile {
	if c.Machine == nil {
		// A server may list what is in its working directory, so a plain sandbox has no project.
		return decoy.UserFiles()
	}
	return append(decoy.UserFiles(), decoy.Project(path.Base(WorkDir))...)
}
