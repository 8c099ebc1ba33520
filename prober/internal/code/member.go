package code

import (
	"context"
	"io/fs"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/signs"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// largestBatch bounds the source whose values are followed from file to file.
	largestBatch = 2 << 20
	// A file past largestFile is still parsed, up to largestPadded, if most of it is comments, blanks
	// or data: what its tree takes depends on the number of its tokens.
	largestPadded = 64 << 20
	mostTokens    = 3 << 20
	// mostParsed bounds the source that is parsed of one package.
	mostParsed = 128 << 20
	// mostListed bounds the destinations and the unread files that are kept of one.
	mostListed = 200
)

// scriptPrefix starts the name under which an install script's command is read as a file.
const scriptPrefix = "scripts."

// largeParse lets one large file be parsed at a time, as its tree takes some fifty times its size.
var largeParse sync.Mutex

// memberFacts is what one package's files show. It is the same in any tree.
type memberFacts struct {
	// Purpose is what its publisher says of it.
	Purpose      string                 `json:",omitempty"`
	Signs        []observation.CodeSign `json:",omitempty"`
	Uses         []observation.Use      `json:",omitempty"`
	Destinations []observation.Mention  `json:",omitempty"`
	Excerpts     []observation.Excerpt  `json:",omitempty"`
	Unread       []string               `json:",omitempty"`
}

// memberReader reads one package of a tree.
type memberReader struct {
	*selection
	member Member
	// signs holds the gravest sign of each kind, and hiding the kinds that conceal code.
	signs  map[string]observation.CodeSign
	hiding map[string]bool
	// found gathers the destinations, and uses holds the first use of each reach.
	found  *findings
	uses   map[string]observation.Use
	unread []string
	// excerpts holds the lines round a use or a destination, by its value.
	excerpts map[string]observation.Excerpt
}

func readMember(ctx context.Context, m Member) memberFacts {
	r := memberReader{
		member: m, signs: map[string]observation.CodeSign{}, hiding: map[string]bool{},
		found: newFindings(), uses: map[string]observation.Use{}, excerpts: map[string]observation.Excerpt{},
	}
	root, err := os.OpenRoot(m.Dir)
	if err != nil {
		// Why files are missing that were fetched only to be read is told with the package.
		r.selection = newSelection(nil, nil)
		if m.NotRun == "" {
			r.unread = []string{"*"}
		}
	} else {
		defer root.Close()
		r.selection = newSelection(root.FS(), m.Files())
	}
	var batch []string
	var size, total int64
	for _, name := range r.choose(ctx, m.Scripts) {
		own := r.files[name].size
		total += own
		if own > largestPadded || total > mostParsed {
			total -= own
			r.searchOnly(name)
			continue
		}
		if size+own > largestBatch {
			r.readBatch(ctx, batch, nil)
			batch, size = nil, 0
		}
		batch, size = append(batch, name), size+own
	}
	r.readBatch(ctx, batch, m.Scripts)
	return r.facts()
}

func (r *memberReader) readBatch(ctx context.Context, names []string, scripts []observation.Script) {
	if slices.ContainsFunc(names, func(name string) bool { return r.files[name].size > largestBatch }) {
		largeParse.Lock()
		defer largeParse.Unlock()
	}
	// A fault of the reader must neither end the process nor pass for a clean result.
	defer func() {
		if recover() != nil {
			r.unread = append(r.unread, names...)
		}
	}()
	unit := signs.Package{
		Name:  r.member.Name,
		Parse: parseEmbedded,
		Resolve: func(from *signs.File, module string) string {
			return r.resolve(from.Name, from.Python, module)
		},
	}
	files := map[*signs.File]parsed{}
	var concealed []signs.Sign
	for _, name := range names {
		text, err := fs.ReadFile(r.root, name)
		if err != nil || ctx.Err() != nil {
			r.unread = append(r.unread, name)
			continue
		}
		f, shown, err := parseAs(r.files[name].language, name, text)
		if err != nil {
			r.searchOnly(name)
		}
		if err == nil || f.Tree != nil {
			unit.Files, files[f] = append(unit.Files, f), shown
			for _, sign := range signs.Concealed(f.Source) {
				sign.File = f
				concealed = append(concealed, sign)
			}
		}
	}
	for _, script := range scripts {
		f, shown, _ := parseAs(shellScript, scriptPrefix+script.Name, []byte(script.Command)) // any text is a script
		unit.Files, files[f] = append(unit.Files, f), shown
	}
	result := signs.Read(ctx, unit)
	r.unread = append(r.unread, result.Cut...)
	for _, sign := range append(result.Signs, concealed...) {
		r.keep(sign, files[sign.File])
	}
	r.keepReach(result, files)
}

// searchOnly looks through the text of a file that cannot be parsed.
func (r *memberReader) searchOnly(name string) {
	r.unread = append(r.unread, name)
	_ = eachWindow(r.root, name, func(text []byte, linesBefore int) { // it is listed as unread either way
		lines := newFindings().in(name, text)
		lines.originalLine = func(line int) int { return linesBefore + line }
		for _, sign := range append(signs.Concealed(text), signs.Mentioned(text)...) {
			sign.File = &signs.File{Name: name, Source: text}
			r.keep(sign, parsed{place: lines.position})
		}
	})
}

// keep holds on to a sign, unless one of its kind goes as far.
func (r *memberReader) keep(found signs.Sign, in parsed) {
	sign := observation.CodeSign{
		Kind: found.Kind, Does: found.Does, WayOut: found.WayOut, Flagrant: found.Flagrant, Purpose: found.Client,
	}
	installs := r.installs[found.File.Name] || strings.HasPrefix(found.File.Name, scriptPrefix)
	hidesOrPersists := found.Hides || found.Persists
	if hidesOrPersists && sign.WayOut == "" && installs {
		sign.WayOut = "an install script"
	}
	held, ok := r.signs[sign.Kind]
	if ok && !outranks(sign, held) {
		return
	}
	excerpt := in.excerpt(found.File, found.At)
	sign.Position, sign.Lines, sign.FirstLine = excerpt.Position, excerpt.Lines, excerpt.FirstLine
	r.signs[sign.Kind], r.hiding[sign.Kind] = sign, found.Hides
}

// outranks reports whether a sign goes further than another, or as far but with no purpose to explain it.
func outranks(sign, other observation.CodeSign) bool {
	if sign.Extent() != other.Extent() {
		return sign.Extent() > other.Extent()
	}
	return sign.Purpose == "" && other.Purpose != ""
}

// keepExcerpt holds on to the lines round the first mention of a value. The probed package's files are kept whole.
func (r *memberReader) keepExcerpt(m signs.Mention, in parsed) {
	const mostExcerpts = 24
	_, seen := r.excerpts[m.Value]
	keptWhole := r.member.Own && r.member.NotRun == ""
	if !seen && len(r.excerpts) < mostExcerpts && !keptWhole {
		r.excerpts[m.Value] = in.excerpt(m.File, m.At)
	}
}

func (r *memberReader) keepReach(result signs.Result, files map[*signs.File]parsed) {
	// A client that is passed round is not followed to its calls, and must not seem new once it is.
	connects := slices.Concat(result.Network, result.Clients)
	for reach, calls := range map[string][]signs.Mention{"exec": result.Exec, "network": connects} {
		if _, seen := r.uses[reach]; !seen && len(calls) > 0 {
			first := calls[0]
			r.keepExcerpt(first, files[first.File])
			r.uses[reach] = observation.Use{API: first.Value, Reach: reach, Position: files[first.File].place(first.At)}
		}
	}
	at := func(m signs.Mention) *findings {
		r.keepExcerpt(m, files[m.File])
		place := files[m.File].place(m.At)
		r.found.in(place.File, nil).originalLine = func(int) int { return place.Line - 1 }
		return r.found
	}
	for _, m := range result.Hosts {
		at(m).host(m.Value, 0)
	}
	for _, m := range result.Mail {
		if !strings.Contains(m.Value, "://") {
			at(m).text(m.Value, 0)
		}
	}
}

func (r *memberReader) facts() memberFacts {
	facts := memberFacts{Destinations: append(sorted(r.found.mail), sorted(r.found.hosts)...)}
	facts.Destinations = facts.Destinations[:min(len(facts.Destinations), mostListed)]
	slices.Sort(r.unread)
	r.unread = slices.Compact(r.unread)
	facts.Unread = r.unread[:min(len(r.unread), mostListed)]
	for _, reach := range slices.Sorted(maps.Keys(r.uses)) {
		facts.Uses = append(facts.Uses, r.uses[reach])
	}
	for _, value := range slices.Sorted(maps.Keys(r.excerpts)) {
		facts.Excerpts = append(facts.Excerpts, r.excerpts[value])
	}
	for _, kind := range slices.Sorted(maps.Keys(r.signs)) {
		sign := r.signs[kind]
		if r.hiding[kind] && sign.WayOut == "" {
			sign.WayOut = r.uses["network"].API
		}
		facts.Signs = append(facts.Signs, sign)
	}
	if len(facts.Signs) > 0 || r.member.Own {
		facts.Purpose = r.member.Name + " " + r.summary()
	}
	return facts
}
