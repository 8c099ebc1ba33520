package oci

import (
	"archive/tar"
	"bufio"
	"bytes"
	"compress/gzip"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"syscall"

	containerd "github.com/containerd/containerd/v2/pkg/archive"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/klauspost/compress/zstd"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/fault"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

func malformed(err error) error { return fmt.Errorf("%w: %w", archive.ErrMalformed, err) }

// unpacker applies an image's layers to a folder. The limits count all that is
// written, even if a later layer removes it.
type unpacker struct {
	dir    string
	limits archive.Limits

	files int
	bytes int64
	// folders are those counted so far, and dropped the devices that were left out.
	folders, dropped map[string]bool
}

func newUnpacker(dir string, limits archive.Limits) *unpacker {
	return &unpacker{dir: dir, limits: limits, folders: map[string]bool{".": true}, dropped: map[string]bool{}}
}

// download saves a layer whole, so that a broken transfer is never taken for a
// broken layer. Reading it to its end checks its digest.
func download(layer v1.Layer, file string, limits archive.Limits) error {
	content, err := layer.Compressed()
	if err != nil {
		return err
	}
	defer content.Close()
	return source.Save(file, sha256.New(), content, limits)
}

func (u *unpacker) apply(ctx context.Context, layer io.Reader) error {
	content, err := decompress(bufio.NewReaderSize(layer, 1<<16))
	if err != nil {
		return malformed(err)
	}
	defer content.Close()
	// Headers and the content of what is dropped must not be a way round the limit.
	bounded := &io.LimitedReader{R: content, N: u.limits.Bytes + int64(u.limits.Files+4)*4096}
	_, err = containerd.Apply(ctx, u.dir, bounded, containerd.WithNoSameOwner(), containerd.WithFilter(u.admit))
	if bounded.N == 0 {
		return u.limits.Check(0, -1)
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fault.Limit("install_timeout", "the image was not unpacked in time")
	}
	for _, ours := range []error{
		syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.EROFS,
		syscall.EMFILE, syscall.ENFILE, syscall.ENOMEM, context.Canceled,
	} {
		if errors.Is(err, ours) {
			return err
		}
	}
	if err != nil && fault.From(err) == nil {
		return malformed(errors.New(strings.ReplaceAll(err.Error(), u.dir, "")))
	}
	return err
}

func decompress(r *bufio.Reader) (io.ReadCloser, error) {
	switch magic, _ := r.Peek(4); { // a shorter layer is neither
	case bytes.HasPrefix(magic, []byte{0x1f, 0x8b}):
		return gzip.NewReader(r)
	case bytes.Equal(magic, []byte{0x28, 0xb5, 0x2f, 0xfd}):
		decoder, err := zstd.NewReader(r, zstd.WithDecoderMaxWindow(256<<20))
		if err != nil {
			return nil, err
		}
		return decoder.IOReadCloser(), nil
	}
	return io.NopCloser(r), nil
}

// rooted returns an entry's name from the image's root, and whether it stays there.
func rooted(name string) (string, bool) {
	name = path.Clean(strings.TrimLeft(name, "/"))
	return name, filepath.IsLocal(name)
}

// admit refuses an entry that leaves the image, and strips the others of all
// that needs or grants privilege. An absolute link is usual in an image: it is
// kept, and only ever resolved from the image's root.
func (u *unpacker) admit(h *tar.Header) (bool, error) {
	name, inside := rooted(h.Name)
	target := ""
	if h.Typeflag == tar.TypeLink && inside {
		target, inside = rooted(h.Linkname)
	} else if h.Typeflag == tar.TypeSymlink && inside && !path.IsAbs(h.Linkname) {
		_, inside = rooted(path.Join(path.Dir(name), h.Linkname))
	}
	if !inside {
		return false, archive.Outside(h.Name)
	}
	if err := u.count(name, h); err != nil {
		return false, err
	}
	h.PAXRecords, h.Mode = nil, 0o644|h.Mode&0o111
	if h.Mode&0o111 != 0 || h.Typeflag == tar.TypeDir {
		h.Mode = 0o755
	}
	if h.Typeflag == tar.TypeGNUSparse || strings.HasPrefix(path.Base(name), ".wh.") {
		h.Typeflag = tar.TypeReg
	}
	u.dropped[name] = u.dropped[target] || h.Typeflag == tar.TypeChar || h.Typeflag == tar.TypeBlock ||
		h.Typeflag == tar.TypeFifo
	return !u.dropped[name], nil
}

func (u *unpacker) count(name string, h *tar.Header) error {
	if len(name) > 2048 {
		return malformed(fmt.Errorf("the entry %.200q: %w", name, syscall.ENAMETOOLONG))
	}
	if h.Typeflag == tar.TypeDir {
		u.folders[name] = true
	}
	// A name alone can call for any number of folders.
	for dir := path.Dir(name); !u.folders[dir]; dir = path.Dir(dir) {
		u.folders[dir] = true
		u.files++
	}
	u.files++
	u.bytes += h.Size
	return u.limits.Check(u.files, u.bytes)
}

// pull downloads and applies each layer in turn, by way of a file in work.
func (u *unpacker) pull(ctx context.Context, image v1.Image, work string) error {
	manifest, err := image.Manifest()
	if err != nil {
		return malformed(err)
	}
	var size int64
	for _, layer := range manifest.Layers {
		size += max(layer.Size, 0)
		if err := u.limits.Check(len(manifest.Layers), size); err != nil {
			return err
		}
		if !layer.MediaType.IsLayer() || len(layer.URLs) > 0 || layer.Size < 0 {
			return unsupported(
				fmt.Sprintf("it has a layer of type %.100s that its registry cannot supply as files", layer.MediaType),
			)
		}
	}
	file := filepath.Join(work, "layer")
	for _, described := range manifest.Layers {
		layer, err := image.LayerByDigest(described.Digest)
		if err == nil {
			err = download(layer, file, u.limits)
		}
		if err != nil {
			return err
		}
		f, err := os.Open(file)
		if err != nil {
			return err
		}
		if err := errors.Join(u.apply(ctx, f), f.Close()); err != nil {
			return err
		}
	}
	return nil
}
