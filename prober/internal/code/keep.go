package code

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// KeepRevision changes whenever the same files would be described otherwise.
const KeepRevision = "1"

// Keeping is a package whose files are to be kept as evidence.
type Keeping struct {
	Dir, Version string
	Names        []string
	// Mask takes the operator's secrets out of a text.
	Mask func(string) string
	// Known is what an earlier probe made of the same tree. It only saves time.
	Known []observation.File
}

// Keep describes each file, and keeps the text of those within the limits, less their secrets.
func Keep(ctx context.Context, k Keeping) (*observation.Files, error) {
	root, err := os.OpenRoot(k.Dir)
	if err != nil {
		return nil, fmt.Errorf("keeping the package's code: %w", err)
	}
	defer root.Close()
	known := map[string]observation.File{}
	for _, f := range k.Known {
		known[f.Path] = f
	}
	// Where there is not room for all, it goes to the program.
	names := slices.Sorted(slices.Values(k.Names))
	slices.SortStableFunc(names, func(a, b string) int { return keepingRank(a) - keepingRank(b) })

	files := &observation.Files{List: []observation.File{}, Texts: map[string]string{}}
	room := int64(observation.LargestTexts)
	for i, name := range names {
		if i >= mostFiles {
			room = 0
		}
		f, text, err := k.describe(root, name, min(room, observation.LargestText), known[name])
		if err == nil {
			err = ctx.Err()
		}
		if err != nil {
			return nil, fmt.Errorf("keeping the package's code: %w", err)
		}
		files.List = append(files.List, f)
		if f.NoText == "" {
			files.Texts[f.TextDigest()] = text
			room = max(0, room-int64(len(text)))
		}
	}
	if len(names) > mostFiles {
		files.List = append(files.List[:mostFiles], standIn(files.List[mostFiles:]))
	}
	slices.SortFunc(files.List, func(a, b observation.File) int { return strings.Compare(a.Path, b.Path) })
	return files, nil
}

func keepingRank(name string) int {
	switch {
	case name == "package.json", frontEndFor(name) != nil && !ancillary(name):
		return 0
	case path.Ext(name) == ".map":
		return 2
	}
	return 1
}

// standIn is one entry for the files past the limit, so that a change among them still shows.
func standIn(rest []observation.File) observation.File {
	all, sum := observation.File{Path: "(the remaining files)", NoText: observation.NoTextLarge}, sha256.New()
	for _, f := range rest {
		all.Size += f.Size
		fmt.Fprintf(sum, "%q %s\n", f.Path, f.Digest)
	}
	all.Digest = hex.EncodeToString(sum.Sum(nil))
	return all
}

func (k Keeping) describe(
	root *os.Root,
	name string,
	room int64,
	known observation.File,
) (f observation.File, text string, err error) {
	file, err := root.Open(name)
	if err != nil {
		return f, "", err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return f, "", err
	}
	f = observation.File{Path: strings.ToValidUTF8(name, "\uFFFD"), Size: info.Size()}
	if known.Size == f.Size && (known.NoText == observation.NoTextLarge || known.NoText == observation.NoTextBinary) {
		return known, "", nil
	}
	if f.Size > room {
		sum := sha256.New()
		_, err := io.Copy(sum, file)
		f.Digest, f.NoText = hex.EncodeToString(sum.Sum(nil)), observation.NoTextLarge
		return f, "", err
	}
	var content strings.Builder
	content.Grow(int(f.Size))
	if _, err := io.CopyN(&content, file, f.Size); err != nil {
		return f, "", err
	}
	text = content.String()
	if isBinary(name, text) {
		f.Digest, f.NoText = observation.Sum(text), observation.NoTextBinary
		return f, "", nil
	}
	text = k.Mask(text)
	f.Digest = observation.Sum(text)
	if known.Digest == f.Digest && known.Masked == "" {
		return known, text, nil
	}
	if HoldsCredentials(name) {
		f.NoText = observation.NoTextCredentials
		return f, "", nil
	}
	if unversioned := withoutVersions(name, text, k.Version); unversioned != text {
		f.Unversioned = observation.Sum(unversioned)
	}
	masked := strings.ToValidUTF8(maskSecrets(text, frontEndFor(name) != nil), "\uFFFD")
	if len(masked) > observation.LargestText {
		f.NoText = observation.NoTextLarge
	} else if masked != text {
		f.Masked = observation.Sum(masked)
	}
	return f, masked, nil
}

// isBinary is not misled by a stray NUL, which would otherwise keep a script from its reviewer.
func isBinary(name, content string) bool {
	if frontEndFor(name) != nil || !strings.Contains(content, "\x00") {
		return false
	}
	controls := 0
	for i := range len(content) {
		if content[i] < '\t' {
			controls++
		}
	}
	return controls > len(content)/100
}
