package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/tree"
)

const (
	procDir     = "/proc"
	maxImageEtc = 128 << 20
	caFile      = "/etc/ssl/certs/ca-certificates.crt"
)

// systemPaths is all that a sandbox sees of the host: programs, libraries, and
// the data that distributions' builds of Node and Python cannot start without.
var systemPaths = []string{
	"/bin", "/lib", "/lib64", "/usr/bin", "/usr/lib", "/usr/lib64",
	"/usr/share/nodejs", "/usr/share/node_modules", "/usr/share/icu",
	"/usr/share/python-wheels", "/usr/share/zoneinfo",
}

// toolchainPaths is what is taken from a toolchain's prefix. The rest stays
// out: etc may hold registry credentials, and the prefix may be someone's home.
var toolchainPaths = []string{"bin", "lib", "lib64", "libexec", "include"}

// rootfs describes a sandbox's root: a skeleton of mount points and small files,
// which an executor has written where it likes, and the mounts that fill it.
type rootfs struct {
	id       identity
	run      *runDir
	skeleton []func(*os.Root) error
	mounts   []specs.Mount
	made     map[string]bool
	// lower is the image that lies under the skeleton, if the root is layered.
	lower string
	// overlaid is set if some mount is to get a layer.
	overlaid bool
	// room is the size of a root in memory.
	room int64
	err  error // the first, after which try does nothing
}

func planRootfs(run *runDir, id identity, c Config, ca []byte) (*rootfs, error) {
	r := &rootfs{id: id, run: run, made: map[string]bool{"/": true}, room: 2 * maxImageEtc}
	r.try(func() error { return mkdirReadable(r.dir()) })
	switch {
	case c.Image == "":
		r.addSystem()
	case c.ImageWritable:
		r.room = c.Limits.Scratch
		r.addLayeredImage(c.Image)
	default:
		r.addImage(c.Image, c.Mounts)
	}
	r.addToolchain(c.Toolchain)
	r.addEtc(c, ca)
	for _, name := range []string{"/proc", "/dev", "/tmp", Home} {
		r.mkdir(name)
	}
	for _, m := range c.Mounts {
		r.addMount(m, c.Limits)
	}
	return r, r.err
}

// dir is the root's place on the host.
func (r *rootfs) dir() string { return filepath.Join(r.run.path, "root") }

func (r *rootfs) writeSkeleton(dir string) error {
	root, err := os.OpenRoot(dir)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, step := range r.skeleton {
		if err := step(root); err != nil {
			return fmt.Errorf("build the sandbox's root: %w", err)
		}
	}
	return nil
}

func (r *rootfs) try(f func() error) {
	if r.err == nil {
		r.err = f()
	}
}

// put adds a step that makes a name in the skeleton, after its parents.
func (r *rootfs) put(name string, step func(root *os.Root, relative string) error) {
	r.mkdir(path.Dir(name))
	r.skeleton = append(r.skeleton, func(root *os.Root) error { return step(root, name[1:]) })
}

// Modes are set outright here and in write, whatever the umask.
func (r *rootfs) mkdir(name string) {
	if r.made[name] {
		return
	}
	r.made[name] = true
	r.put(name, func(root *os.Root, name string) error {
		if err := root.Mkdir(name, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
			return err
		}
		return root.Chmod(name, 0o755)
	})
}

// mkdirReadable makes a folder that the sandbox's user can read, whatever the umask.
func mkdirReadable(dir string) error {
	if err := os.Mkdir(dir, 0o755); err != nil {
		return err
	}
	return os.Chmod(dir, 0o755)
}

func (r *rootfs) write(name, content string) {
	r.put(name, func(root *os.Root, name string) error {
		_ = root.RemoveAll(name) // An image may have anything here.
		if err := root.WriteFile(name, []byte(content), 0o644); err != nil {
			return err
		}
		return root.Chmod(name, 0o644)
	})
}

func (r *rootfs) symlink(target, name string) {
	r.put(name, func(root *os.Root, name string) error { return root.Symlink(target, name) })
}

func (r *rootfs) bind(source, target string, info fs.FileInfo, options ...string) {
	if info.IsDir() {
		r.mkdir(target)
	} else {
		r.write(target, "")
	}
	r.mounts = append(r.mounts, specs.Mount{
		Type: "bind", Source: source, Destination: target,
		Options: append([]string{"rbind", "nosuid", "nodev"}, options...),
	})
}

// show binds a path read-only, or a copy of it if the sandbox user could not
// read the original.
func (r *rootfs) show(source, target string, info fs.FileInfo) {
	if !r.id.borrowed || tree.Public(info) {
		r.bind(source, target, info, "ro", "rro")
		return
	}
	staged := filepath.Join(r.run.path, fmt.Sprint("copy", len(r.mounts)))
	r.try(func() error {
		if info.IsDir() {
			if err := mkdirReadable(staged); err != nil {
				return err
			}
			return tree.Copy(staged, source, math.MaxInt64)
		}
		run, err := os.OpenRoot(r.run.path)
		if err != nil {
			return err
		}
		defer run.Close()
		return tree.CopyFile(run, filepath.Base(staged), source, info)
	})
	r.bind(staged, target, info, "ro", "rro")
}

// mirror shows a path if it exists. A link is recreated, never followed.
func (r *rootfs) mirror(source, target string) {
	if link, err := os.Readlink(source); err == nil {
		r.symlink(link, target)
	} else if info, err := os.Lstat(source); err == nil && (info.IsDir() || info.Mode().IsRegular()) {
		r.show(source, target, info)
	}
}

func (r *rootfs) addSystem() {
	for _, name := range systemPaths {
		r.mirror(name, name)
	}
	// Debian reaches these through /etc/alternatives.
	for _, name := range []string{"awk", "which", "cc", "c++"} {
		name = "/etc/alternatives/" + name
		if target, err := os.Readlink(name); err == nil {
			r.symlink(target, name)
		}
	}
}

func (r *rootfs) addToolchain(prefix string) {
	switch prefix {
	case "":
	case "/", "/usr":
		r.symlink(prefix, ToolchainDir)
	default:
		for _, name := range toolchainPaths {
			r.mirror(filepath.Join(prefix, name), path.Join(ToolchainDir, name))
		}
	}
}

// addImage shows an image piece by piece, which leaves room for the sandbox's
// own mount points without writing to the image. Its /etc is copied, to be edited.
func (r *rootfs) addImage(image string, mounts []Mount) {
	r.try(func() error { return tree.MakeReadable(image) })
	taken := []string{"/proc", "/dev", "/sys", "/tmp", "/etc", Home, ToolchainDir}
	for _, m := range mounts {
		taken = append(taken, m.Target)
	}
	r.addImageDir(image, "/", taken)
	etc := filepath.Join(image, "etc")
	if info, err := os.Lstat(etc); err == nil && info.IsDir() {
		r.mkdir("/etc")
		r.put("/etc", func(root *os.Root, name string) error {
			return tree.Copy(filepath.Join(root.Name(), name), etc, maxImageEtc)
		})
	}
}

func (r *rootfs) addImageDir(image, dir string, taken []string) {
	entries, err := os.ReadDir(filepath.Join(image, dir))
	r.try(func() error { return err })
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		switch {
		case slices.Contains(taken, name):
		case !slices.ContainsFunc(taken, func(t string) bool { return within(t, name) }):
			r.mirror(filepath.Join(image, name), name)
		case entry.IsDir():
			r.addImageDir(image, name, taken)
		}
	}
}

func (r *rootfs) addEtc(c Config, ca []byte) {
	hostname, user := c.names()
	r.write("/etc/passwd", fmt.Sprintf("root:x:0:0::/root:/bin/sh\n%s:x:%d:%[2]d::%s:/bin/sh\n", user, userID, Home))
	r.write("/etc/group", fmt.Sprintf("root:x:0:\n%s:x:%d:\n", user, userID))
	r.write("/etc/hosts", "127.0.0.1 localhost "+hostname+"\n::1 localhost\n")
	r.write("/etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n")
	r.write("/etc/resolv.conf", "nameserver 127.0.0.1\n")
	if ca != nil {
		r.write(caFile, string(ca))
	}
}

func (r *rootfs) addMount(m Mount, limits Limits) {
	info, err := os.Stat(m.Source)
	if err == nil && m.Mode != ReadOnly && !info.IsDir() {
		err = fmt.Errorf("%s must be a folder to be mounted writable", m.Source)
	}
	r.try(func() error { return err })
	if r.err != nil {
		return
	}
	switch m.Mode {
	case ReadOnly:
		r.show(m.Source, m.Target, info)
	case Writable:
		r.bind(m.Source, m.Target, info, "rw")
	case Layered:
		r.overlaid = true
		// overlayfs lets only a file's owner change it.
		if r.id.borrowed {
			r.try(func() error { return tree.Chown(m.Source, r.id.uid, r.id.gid) })
		}
		r.bind(m.Source, m.Target, info, "ro", "rro")
	case Scratch:
		size, err := tree.Size(m.Source)
		r.try(func() error { return err })
		r.mkdir(m.Target)
		r.mounts = append(r.mounts, tmpfs(m.Target, size+limits.Scratch, "755"))
	}
}

// within reports whether a clean path is dir or lies under it.
func within(name, dir string) bool {
	return name == dir || strings.HasPrefix(name, dir+"/")
}
