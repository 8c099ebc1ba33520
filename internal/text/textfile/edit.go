package textfile

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
)

// Replace gives a file new text in one step, in the encoding and with the mode that
// it has. It first keeps a copy beside it under an unused name, which it returns.
// was is the text that [Read] gave: a file that has changed since is left alone.
func Replace(path string, was, text []byte) (backup string, err error) {
	if path, err = filepath.EvalSymlinks(path); err != nil {
		return "", err
	}
	old, unread := os.ReadFile(path)
	info, err := os.Stat(path)
	if err = errors.Join(unread, err); err != nil {
		return "", err
	}
	if now, err := ReadFrom(bytes.NewReader(old), path, int64(len(was))); err != nil || !bytes.Equal(now, was) {
		return "", fmt.Errorf("%s has changed meanwhile: close its client, and try again", path)
	}
	if text, err = encodingOf(old).NewEncoder().Bytes(text); err != nil {
		return "", err
	}
	backup = path + ".bak"
	err = create(backup, old, info)
	for n := 2; errors.Is(err, fs.ErrExist); n++ {
		backup = fmt.Sprint(path, ".bak.", n)
		err = create(backup, old, info)
	}
	if err != nil {
		return "", err
	}
	next := fmt.Sprint(path, ".new-", os.Getpid())
	if err := create(next, text, info); err != nil {
		return backup, err
	}
	return backup, os.Rename(next, path)
}

// create makes a new file with another's mode, and if it can with its owner.
func create(path string, content []byte, like fs.FileInfo) error {
	f, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	if owner, ok := like.Sys().(*syscall.Stat_t); ok {
		_ = f.Chown(int(owner.Uid), int(owner.Gid)) // only root may, and only root needs to
	}
	_, err = f.Write(content)
	if err = errors.Join(err, f.Chmod(like.Mode().Perm()), f.Sync(), f.Close()); err != nil {
		_ = os.Remove(path)
	}
	return err
}

func encodingOf(content []byte) encoding.Encoding {
	for mark, e := range map[string]encoding.Encoding{
		"\xef\xbb\xbf": unicode.UTF8BOM,
		"\xff\xfe":     unicode.UTF16(unicode.LittleEndian, unicode.UseBOM),
		"\xfe\xff":     unicode.UTF16(unicode.BigEndian, unicode.UseBOM),
	} {
		if bytes.HasPrefix(content, []byte(mark)) {
			return e
		}
	}
	return encoding.Nop
}
