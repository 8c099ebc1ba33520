package sandbox

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/containerd/containerd/v2/core/mount"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/sys/unix"

	"github.com/mcpsonde/mcpsonde/sandbox/internal/tree"
)

// The folders of a layered root. The skeleton is written in the upper one.
const (
	lowerDir  = "lower"
	upperDir  = "upper"
	workDir   = "work"
	mergedDir = "merged"
)

// addLayeredImage has an image lie under the skeleton. The image must belong
// to the sandbox user, since overlayfs lets only a file's owner change it.
func (r *rootfs) addLayeredImage(image string) {
	r.lower = image
	r.try(func() error {
		if !r.id.borrowed {
			return tree.MakeReadable(image)
		}
		return tree.ChownWritable(image, r.id.uid, r.id.gid)
	})
}

// writeLayers makes the folders of a layered root in dir, and the skeleton in the upper one.
func (r *rootfs) writeLayers(dir string) error {
	for _, name := range []string{lowerDir, upperDir, workDir, mergedDir} {
		if err := mkdirReadable(filepath.Join(dir, name)); err != nil {
			return err
		}
	}
	return r.writeSkeleton(filepath.Join(dir, upperDir))
}

// overlay is the root for containerd's shim to mount, whose upper layer is on disk.
func (r *rootfs) overlay() ([]mount.Mount, error) {
	if strings.ContainsAny(r.lower+r.dir(), `,:\`) {
		return nil, errors.New("overlayfs cannot be given these folders")
	}
	upper := filepath.Join(r.dir(), upperDir)
	options := []string{
		"lowerdir=" + r.lower,
		"upperdir=" + upper,
		"workdir=" + filepath.Join(r.dir(), workDir),
		"index=off",
	}
	if err := r.writeLayers(r.dir()); err != nil {
		return nil, err
	}
	return []mount.Mount{{Type: "overlay", Source: "overlay", Options: append(options, "nosuid", "nodev")}},
		tree.ChownWritable(upper, r.id.uid, r.id.gid)
}

// enterLayers mounts a layered root and makes it the working directory. Only the
// sandbox user can make files in its tmpfs, so the init becomes that first.
func (p *plan) enterLayers(s *specs.Spec, lower string, become func()) {
	const restricted = unix.MOUNT_ATTR_NOSUID | unix.MOUNT_ATTR_NODEV | unix.MOUNT_ATTR_RDONLY
	image := p.detach(lower, restricted)
	p.add("enter the layers", unix.SYS_CHDIR, str(s.Root.Path))
	p.attach(image, lowerDir)
	become()
	p.mount("overlay", mergedDir, unix.MS_NOSUID|unix.MS_NODEV,
		fmt.Sprintf("lowerdir=%s,upperdir=%s,workdir=%s,userxattr", lowerDir, upperDir, workDir))
	p.add("enter the root", unix.SYS_CHDIR, str(mergedDir))
}

// linkImageHome shows in a home what the folder dir of an image holds, around
// the decoys. Small files are copied, so that a change to one is seen.
func linkImageHome(home, image, dir string) error {
	const largestCopy, mostEntries = 64 << 10, 1000
	files, err := os.OpenRoot(image)
	if err != nil {
		return err
	}
	defer files.Close()
	to, err := os.OpenRoot(home)
	if err != nil {
		return err
	}
	defer to.Close()
	var link func(name string) error
	link = func(name string) (err error) {
		entries, _ := fs.ReadDir(files.FS(), path.Join(".", dir, name)) // an image need not have a home
		for _, entry := range entries[:min(len(entries), mostEntries)] {
			name := path.Join(name, entry.Name())
			info, gone := entry.Info()
			switch there, missing := to.Lstat(name); {
			case gone != nil:
			case missing == nil && there.IsDir() && entry.IsDir():
				err = errors.Join(err, link(name))
			case missing == nil:
			case info.Mode().IsRegular() && info.Size() <= largestCopy:
				text, unread := files.ReadFile(path.Join(".", dir, name))
				err = errors.Join(err, unread, to.WriteFile(name, text, info.Mode().Perm()))
			default:
				err = errors.Join(err, to.Symlink(path.Join(dir, name), name))
			}
		}
		return err
	}
	return link(".")
}
