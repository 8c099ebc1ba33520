package policies

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/diff"
	"github.com/mcpsonde/mcpsonde/diff/patch"
	"github.com/mcpsonde/mcpsonde/policies/internal/words"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// File is one of a package's own files that differs.
type File struct {
	Path   string    `json:"path"`
	Status diff.Kind `json:"status"`
	// OldPath is set for a file that was renamed.
	OldPath string `json:"old_path,omitempty"`
	// Added and Removed count lines.
	Added   int `json:"added"`
	Removed int `json:"removed"`
	// OnlyVersions marks a file in which nothing but version numbers moved.
	OnlyVersions bool `json:"only_versions,omitempty"`
	// Generated marks a source map, a lock file or the like, which a view may fold.
	Generated bool `json:"generated,omitempty"`
	// Reformatted is set if minified code was broken into lines.
	Reformatted bool `json:"reformatted,omitempty"`
	// Abridged is set if some lines that differ are left out.
	Abridged bool `json:"abridged,omitempty"`
	// Note says what is not shown of the change, and why.
	Note  string       `json:"note,omitempty"`
	Hunks []patch.Hunk `json:"hunks,omitempty"`

	change diff.FileChange
}

// Flagged reports whether one of the file's hunks holds a finding.
func (f File) Flagged() bool {
	return slices.ContainsFunc(f.Hunks, func(h patch.Hunk) bool { return h.Flagged })
}

// Minor holds for a file that a reviewer need not read.
func (f File) Minor() bool { return (f.OnlyVersions || f.Generated) && !f.Flagged() }

// compareCode lists the files and dependencies that differ, without reading any text, and lets them raise the verdict.
func (c *Comparison) compareCode(before, after *observation.Observation) {
	for _, change := range diff.Files(before, after) {
		f := File{
			Path: change.Path(), Status: change.Kind, change: change,
			OnlyVersions: change.OnlyVersions(), Generated: isGenerated(change.Path()),
		}
		if change.Kind == diff.Renamed {
			f.OldPath = change.Old.Path
		}
		c.Files = append(c.Files, f)
	}
	c.Dependencies = append(c.Dependencies, diff.Dependencies(before, after)...)
	if c.Verdict == Unchanged && c.codeSummary() != "" {
		c.Verdict, c.CodeOnly = Changed, true
	}
	c.listSummary = c.Summary
	c.addCodeToSummary()
}

// addCodeToSummary leaves a flagged step's summary to say what was flagged.
func (c *Comparison) addCodeToSummary() {
	code := c.codeSummary()
	if c.CodeOnly {
		c.Summary = code
	} else if c.Verdict == Changed && code != "" {
		c.Summary = c.listSummary + "; " + code
	}
}

// codeSummary says what makes the code count as changed, and is "" if nothing does.
func (c *Comparison) codeSummary() string {
	var parts []string
	newNames := map[string]bool{}
	for _, d := range c.Dependencies {
		if d.Malware != "" && parts == nil {
			parts = append(parts, "brings in "+words.Clip(d.Name+"@"+d.To, 120)+", which is known malware")
		}
		if d.Status == diff.Added {
			newNames[d.Name] = true
		}
	}
	var files, added, removed int
	for _, f := range c.Files {
		if !f.OnlyVersions {
			files, added, removed = files+1, added+f.Added, removed+f.Removed
		}
	}
	if added+removed > 0 {
		parts = append(parts, fmt.Sprintf("%s changed (+%d −%d)", words.Count(files, "file"), added, removed))
	} else if files > 0 {
		parts = append(parts, words.Count(files, "file")+" changed")
	}
	if n := len(newNames); n == 1 {
		parts = append(parts, "1 dependency added")
	} else if n > 1 {
		parts = append(parts, fmt.Sprint(n, " dependencies added"))
	}
	return strings.Join(parts, ", ")
}

// isGenerated goes by the name alone. Were a comment enough, hostile code could fold itself.
func isGenerated(file string) bool {
	name := path.Base(file)
	for _, ending := range []string{".map", ".d.ts", ".d.mts", ".d.cts", ".tsbuildinfo", ".lock", ".dist-info/RECORD"} {
		if strings.HasSuffix(file, ending) {
			return true
		}
	}
	return slices.Contains([]string{"package-lock.json", "pnpm-lock.yaml"}, name)
}

// Detail says how much of a step's code to show.
type Detail int

// The degrees of detail.
const (
	CountsOnly Detail = iota
	// Hunks are bounded so that a page stays readable, and AllHunks only so that it can be served.
	Hunks
	AllHunks
)

// DetailOf returns the detail for a reader who may have asked for the code, and for all of it.
func DetailOf(code, all bool) Detail {
	switch {
	case !code:
		return CountsOnly
	case all:
		return AllHunks
	}
	return Hunks
}

// ReadCode counts the lines that changed in each file, and gives it its hunks. It puts the
// files that hold findings first, and the minor ones last. A file's note says what is left out.
func (c *Comparison) ReadCode(texts observation.Texts, detail Detail) {
	const mostBytes = 64 << 20
	linesLeft := []int{CountsOnly: 0, Hunks: 6000, AllHunks: 200_000}[detail]
	mostOfAFile := []int{CountsOnly: 0, Hunks: 1500, AllHunks: 200_000}[detail]
	places := placesOf(c.Findings)
	order := func(flagged func(File) bool) {
		rank := func(f File) int {
			return slices.Index([]bool{flagged(f), !f.Minor() && isProgram(f.Path), !f.Minor(), !f.Generated, true}, true)
		}
		slices.SortStableFunc(c.Files, func(a, b File) int { return rank(a) - rank(b) })
	}
	order(func(f File) bool { return places[f.Path] != nil })
	bytesLeft := mostBytes
	counted := func(digest string) (string, error) {
		text, err := texts(digest)
		bytesLeft -= len(text)
		return text, err
	}
	for i := range c.Files {
		f := &c.Files[i]
		o := patch.Options{Flagged: places[f.Path], MostLines: min(linesLeft, mostOfAFile), Exact: detail == AllHunks}
		if f.Generated && o.Flagged == nil && detail != AllHunks {
			o.MostLines = 0
		}
		switch {
		case f.change.Old.NoText != "" || f.change.New.NoText != "":
			f.Note = withoutText(f.change)
		case bytesLeft <= 0:
			f.Note = "Not compared: a diff stops after 64 MiB of text."
		default:
			f.read(counted, o, detail)
		}
		for _, h := range f.Hunks {
			linesLeft -= len(h.Lines)
		}
	}
	order(File.Flagged)
	c.addCodeToSummary()
}

func isProgram(file string) bool {
	prose := []string{".md", ".txt", ".rst"}
	return !slices.Contains(prose, path.Ext(file)) && path.Base(file) != "METADATA"
}

func (f *File) read(texts observation.Texts, o patch.Options, detail Detail) {
	if f.change.Old.Digest == f.change.New.Digest {
		return
	}
	textOf := func(side observation.File) (string, error) {
		if side.Digest == "" {
			return "", nil
		}
		return texts(side.TextDigest())
	}
	compare := func() (patch.Patch, error) {
		before, err := textOf(f.change.Old)
		if err != nil {
			return patch.Patch{}, err
		}
		after, err := textOf(f.change.New)
		if err != nil {
			return patch.Patch{}, err
		}
		return patch.Between(before, after, o)
	}
	p, err := compare()
	if err != nil {
		f.Note = "Not compared: " + err.Error() + "."
		return
	}
	f.Added, f.Removed, f.Reformatted, f.Hunks = p.Added, p.Removed, p.Reformatted, p.Hunks
	var omitted []string
	if p.Omitted > 0 && detail != CountsOnly {
		omitted = append(omitted, words.Count(p.Omitted, "changed line"))
	}
	if p.Renamed > 0 {
		omitted = append(omitted, fmt.Sprint(p.Renamed, " lines that differ only in a minifier's short names"))
	}
	f.Abridged = omitted != nil
	if f.Abridged {
		f.Note = "Left out: " + strings.Join(omitted, ", and ") + "."
	} else if p.Added+p.Removed == 0 && f.Status != diff.Added && f.Status != diff.Removed {
		f.Note = "It differs only in a masked secret, in bytes that are not text, or in a line break."
	}
}

// withoutText names a file by its size and digest.
func withoutText(c diff.FileChange) string {
	reason := cmp.Or(c.New.NoText, c.Old.NoText)
	if reason == observation.NoTextCredentials {
		return "A file of credentials, whose text is not kept."
	}
	var sides []string
	for _, side := range []observation.File{c.Old, c.New} {
		if side.Digest != "" {
			sides = append(sides, fmt.Sprintf("%d bytes, sha256:%s", side.Size, side.Digest))
		}
	}
	if reason == observation.NoTextBinary {
		return "Binary: " + strings.Join(sides, " → ")
	}
	return "Too large to keep: " + strings.Join(sides, " → ")
}
