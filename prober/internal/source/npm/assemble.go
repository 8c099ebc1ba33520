package npm

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/mcpsonde/mcpsonde/prober/internal/archive"
	"github.com/mcpsonde/mcpsonde/prober/internal/cache"
	"github.com/mcpsonde/mcpsonde/prober/internal/source"
)

// atOnce is how many documents or tarballs one install fetches together.
const atOnce = 12

// assemble builds the tree of a lock from packages that every tree shares.
func (j *job) assemble(ctx context.Context, p *proxy, l lock) error {
	packages, err := l.installable(platformOf(j.node))
	if err != nil {
		return err
	}
	files, own := j.tree.Files(), home(j.pkg.Facts.Name)
	var (
		mu    sync.Mutex
		size  cache.Survey
		done  int
		since time.Time
	)
	count := func(shared *cache.Tree) error {
		mu.Lock()
		defer mu.Unlock()
		entries, bytes := shared.Size()
		size.Files += entries
		size.Bytes += bytes
		done++
		if time.Since(since) > 2*time.Second {
			since = time.Now()
			j.spec.Progress(fmt.Sprintf("installing the dependencies of %s: %d of %d", j.pkg.Facts.Name, done, len(packages)-1))
		}
		return j.Unpacked.Check(size.Files, size.Bytes)
	}
	group, fetching := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for place, entry := range packages {
		group.Go(func() error {
			if place == own {
				if err := prepareBins(j.pkg.Dir, entry.Bin); err != nil {
					return err
				}
				return linkAll(j.pkg.Dir, files, place)
			}
			shared, err := j.shared(fetching, p, entry)
			if err != nil {
				return err
			}
			defer shared.Close()
			if err := count(shared); err != nil {
				return err
			}
			return linkAll(shared.Files(), files, place)
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	if err := linkBins(files, packages); err != nil {
		return err
	}
	record, err := json.Marshal(lock{packages})
	if err != nil {
		return err
	}
	return source.WriteFile(filepath.Join(files, installedRecord), record)
}

// shared returns a package's files, unpacked from a tarball whose digest we checked ourselves.
func (j *job) shared(ctx context.Context, p *proxy, entry locked) (*cache.Tree, error) {
	name, file := entry.origin()
	digest, algorithm := strongest(entry.Integrity, "")
	if name == "" || digest == "" {
		return nil, errUnusual
	}
	// The registry and the name count too, so that one package's claim cannot bring in another's files.
	key := cache.Key(layout, "package", p.remote.of(name).String(), name, file, digest, fmt.Sprint(entry.Bin))
	return j.Share(key, func(files string) error {
		return p.spool(ctx, p.tarballAt(ctx, name, file), func(tarball *io.SectionReader) error {
			sum := algorithm()
			_, err := io.Copy(sum, tarball)
			if err != nil || !strings.HasSuffix(digest, "-"+base64.StdEncoding.EncodeToString(sum.Sum(nil))) {
				return errUnusual
			}
			content := bufio.NewReaderSize(io.NewSectionReader(tarball, 0, tarball.Size()), 64<<10)
			if err := archive.Untar(content, files, j.Unpacked); err != nil {
				return err
			}
			return prepareBins(files, entry.Bin)
		})
	})
}

// prepareBins makes a package's commands runnable as npm does, first line included.
func prepareBins(dir string, bins map[string]string) error {
	for _, target := range bins {
		file := filepath.Join(dir, path.Clean("/"+target))
		start, err := source.Head(os.DirFS(dir), path.Clean("/" + target)[1:], 2048)
		if err != nil {
			continue // npm passes over a command that is missing
		}
		line, _, _ := bytes.Cut(start, []byte("\n"))
		if bytes.HasPrefix(line, []byte("#!")) && bytes.HasSuffix(line, []byte("\r")) {
			content, err := os.ReadFile(file)
			if err != nil {
				return err
			}
			if err := os.WriteFile(file, slices.Delete(content, len(line)-1, len(line)), 0o755); err != nil {
				return err
			}
		}
		if err := os.Chmod(file, 0o755); err != nil {
			return err
		}
	}
	return nil
}

// linkAll links the files of a package to a place in a tree. An unpacked package
// holds no symbolic link, and nor does a tree until its commands are linked.
func linkAll(dir, tree, place string) error {
	if _, err := os.Lstat(filepath.Join(dir, "node_modules")); err == nil {
		return errUnusual
	}
	if err := source.MkdirAll(tree, place); err != nil {
		return err
	}
	return source.Link(dir, filepath.Join(tree, place))
}

// linkBins puts each command in the .bin beside its package. As with npm, the first of a name wins.
func linkBins(tree string, packages map[string]locked) error {
	// npm orders them as English text, in which punctuation comes before digits.
	english := strings.NewReplacer("_", "\x01", "-", "\x02", ".", "\x03", "@", "\x04", "/", "\x05", "~", "\x06")
	order := func(a, b string) int {
		return cmp.Or(strings.Compare(english.Replace(strings.ToLower(a)), english.Replace(strings.ToLower(b))),
			strings.Compare(b, a))
	}
	for _, place := range slices.SortedFunc(maps.Keys(packages), order) {
		modules := place[:strings.LastIndex(place, "node_modules/")+len("node_modules")]
		for name, target := range packages[place].Bin {
			target = path.Join(place, path.Clean("/"+target))
			if info, err := os.Lstat(filepath.Join(tree, target)); err != nil || !info.Mode().IsRegular() {
				continue
			}
			if name != path.Base(name) || !filepath.IsLocal(name) {
				return errUnusual
			}
			if err := source.MkdirAll(tree, modules+"/.bin"); err != nil {
				return err
			}
			err := os.Symlink(".."+target[len(modules):], filepath.Join(tree, modules, ".bin", name))
			if err != nil && !errors.Is(err, fs.ErrExist) {
				return err
			}
		}
	}
	return nil
}
