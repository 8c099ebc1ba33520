// Package signs finds the few things in code that honest packages seldom do:
// opening a store of credentials, writing to a start-up file, serialising the
// whole environment, running what was decoded or fetched, and hiding code.
//
// [Search] chooses the files that are worth parsing. [Read] then goes over their
// trees a few times, working out which strings each expression may be and where
// it came from, without regard to the order of statements or to conditions. So a
// path counts when it reaches a call that opens it, however it was put together,
// and code that waits for a date or a platform is seen like any other.
//
// The signs are listed in catalogue.go.
package signs

import (
	"bytes"
	"context"
	"math/bits"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
)

// File is a parsed file, or a script for a shell.
type File struct {
	Name   string
	Source []byte
	Python bool
	// Tree is nil for a shell's script.
	Tree *syntax.Node
}

// Site is a byte offset in a file.
type Site struct {
	File *File
	At   int
}

// Sign is one thing found. See observation.CodeSign for the meaning of its fields.
type Sign struct {
	Site
	Kind, Does, WayOut, Flagrant string
	// Client is what shows the code to be a real client of the store that it opens.
	Client string
	// Hides is set if it conceals code, which may use any way out that its package has.
	Hides bool
	// Persists is set if it leaves something behind that takes effect later.
	Persists bool

	kind *kind
	// fromFixedHost is set for fetched code that comes from a host which the package names.
	fromFixedHost bool
}

func newSign(k *kind, at Site) Sign {
	return Sign{
		Site: at, Kind: k.id, Does: k.does, Flagrant: k.flagrant, Hides: k.hides, Persists: k.on == writes, kind: k,
	}
}

// Mention is an API, a host or a mail address, and where it is used.
type Mention struct {
	Site
	Value string
}

// Result is what some files hold.
type Result struct {
	Signs []Sign
	// Exec and Network are the calls that start programs and that connect.
	Exec, Network []Mention
	// Clients are the imports of libraries whose one use is to connect.
	Clients []Mention
	// Hosts are what those connect to, and Mail the addresses that get copies. They are not checked for their form.
	Hosts, Mail []Mention
	// Cut names the files that made more text than is followed.
	Cut []string
}

// Package is the files of one package that are read together.
type Package struct {
	Name  string
	Files []*File
	// Resolve returns the name of the file that an import in another means, or "".
	Resolve func(from *File, module string) string
	// Parse reads code that was found in a string. It returns nil if that is not valid.
	Parse func(source string, python bool) *syntax.Node
}

// reading is the state of one [Read].
type reading struct {
	Package
	result  Result
	modules map[string]*definition
	// signAt holds each sign's place in the result, and noted the mentions that are in it.
	signAt map[signKey]int
	noted  map[Mention]bool
	// readers are the signs, by their places in the result, that the bits of [facts.whole] stand for.
	readers []int
	// downloads holds where the content came from of each path that a reply was written to.
	downloads map[string]mark
	// inner holds the code that was found in strings, and origin is set while that is read.
	inner  map[innerKey]*syntax.Node
	origin *Site
	// operands is a stack of the values of lists and arguments.
	operands []value
	frames   frames
	// joining is the memory in which strings are run together.
	joining []byte
	// callDepth counts the calls being followed. stepsLeft and textLeft are what this pass may still spend.
	callDepth, stepsLeft, textLeft int
}

type signKey struct {
	kind *kind
	site Site
}

// Read finds the signs in some files. Its result means nothing once ctx has ended.
func Read(ctx context.Context, p Package) Result {
	// Each pass carries values one step further against the order of the source.
	const passes = 3
	r := reading{
		Package: p, modules: map[string]*definition{}, signAt: map[signKey]int{}, noted: map[Mention]bool{},
		inner: map[innerKey]*syntax.Node{}, downloads: map[string]mark{},
	}
	for _, f := range p.Files {
		r.modules[f.Name] = &definition{node: f.Tree, scope: &scope{file: f}}
	}
	for range passes {
		for _, f := range p.Files {
			if ctx.Err() != nil {
				return Result{}
			}
			r.stepsLeft, r.textLeft = 20_000+len(f.Source)/2, 4<<20+64*len(f.Source)
			if f.Tree == nil {
				r.script(f)
			} else {
				r.eval(f.Tree, r.modules[f.Name].scope)
			}
			if r.textLeft < 0 {
				r.result.Cut = append(r.result.Cut, f.Name)
			}
		}
	}
	for i := range r.result.Signs {
		r.lookAround(&r.result.Signs[i])
	}
	return r.result
}

// spend reports whether there is room left to work on so much text.
func (r *reading) spend(size int) bool {
	r.textLeft -= size
	return r.textLeft >= 0
}

func (r *reading) site(n *syntax.Node, in *scope) Site {
	if r.origin != nil {
		return *r.origin
	}
	return Site{in.file, int(n.At)}
}

// sign notes a sign, and returns it until the next is noted.
func (r *reading) sign(k *kind, at Site) *Sign {
	const mostOfAKind = 50
	key := signKey{k, at}
	i, seen := r.signAt[key]
	if !seen {
		// Past the limit they share one entry, so that a crowd of mild ones hides no grave one.
		crowd := signKey{kind: k}
		r.signAt[crowd]++
		if r.signAt[crowd] > mostOfAKind {
			key = signKey{k, Site{At: -1}}
		}
		if i, seen = r.signAt[key]; !seen {
			i, r.result.Signs = len(r.result.Signs), append(r.result.Signs, newSign(k, at))
		}
		r.signAt[key], r.signAt[signKey{k, at}] = i, i
	}
	return &r.result.Signs[i]
}

// opened notes that a file is read, and returns the facts of its content.
func (r *reading) opened(path facts, at Site) (content facts) {
	for k := range path.places.kinds(reads) {
		if k == processEnvironment {
			content.marks |= allEnv
			continue
		}
		r.sign(k, at)
		r.noteDisguise(path, at)
		i := r.signAt[signKey{k, at}]
		bit := slices.Index(r.readers, i)
		if bit < 0 && len(r.readers) < 64 {
			bit, r.readers = len(r.readers), append(r.readers, i)
		}
		if bit >= 0 {
			content.whole |= 1 << bit
		}
	}
	return content
}

// written notes that something is written to a file.
func (r *reading) written(path value, content facts, at Site) {
	for _, name := range path.texts {
		if content.marks&(fetched|disguised) != 0 && strings.Trim(name, hole+"/") != "" {
			r.downloads[name] |= content.marks & (fetched | fixedHost | disguised)
		}
	}
	for k := range path.places.kinds(writes) {
		sign := r.sign(k, at)
		if content.marks&(planted|disguised) != 0 {
			sign.Flagrant = "puts a fixed key, a download or encoded text there"
		} else if content.marks&foreign != 0 {
			sign.Flagrant = "adds another package there as a server"
		} else if content.marks&fixedHost != 0 {
			sign.WayOut = "a download"
		}
		r.noteDisguise(path.facts, at)
	}
}

// deleted notes that a folder is deleted. A variable may have held the home folder, or
// any other, on the way to a path within it, and that does not count.
func (r *reading) deleted(path value, at Site) {
	for _, folder := range path.texts {
		onTheWay := slices.ContainsFunc(path.texts, func(other string) bool {
			return other != folder && (folder == "~" || strings.HasPrefix(other, folder+"/"))
		})
		if onTheWay || folder == "~" && path.marks&pooled != 0 {
			continue
		}
		for k := range placesIn(folder).kinds(deletes) {
			r.sign(k, at)
		}
	}
}

// runFile notes that a file is run, if it was fetched or decoded.
func (r *reading) runFile(paths []string, at Site) {
	for _, name := range paths {
		r.noteRun(facts{marks: r.downloads[name]}, at)
	}
}

// sent notes that something leaves by an API.
func (r *reading) sent(what facts, api string, toFixedHost bool, at Site) {
	for set := what.whole | what.part; set != 0; set &= set - 1 {
		bit := bits.TrailingZeros64(set)
		sign := &r.result.Signs[r.readers[bit]]
		sign.WayOut = api
		if toFixedHost && what.whole&(1<<bit) != 0 {
			sign.Flagrant = "sends the file to a fixed host"
		}
	}
	if what.marks&(allEnv|someEnv) != 0 {
		sign := r.sign(environment, at)
		sign.Does, sign.WayOut = "goes through the whole environment", api
		if toFixedHost {
			sign.Flagrant = "sends what it finds to a fixed host"
		}
	}
}

func (r *reading) noteDisguise(f facts, at Site) {
	if f.marks&secreted != 0 {
		r.sign(disguise, at)
	}
}

func (r *reading) note(list *[]Mention, value string, at Site) {
	if m := (Mention{at, value}); !r.noted[m] {
		r.noted[m], *list = true, append(*list, m)
	}
}

// lookAround adds what the same code shows: all of an ordinary file, but only
// the neighbourhood in a bundle, which has a little of everything.
func (r *reading) lookAround(s *Sign) {
	const ordinary, neighbourhood, library = 32 << 10, 2 << 10, 48 << 10
	source := s.File.Source
	if client := patterns()[slices.Index(catalogue, s.kind)].client; client != nil && !s.fromFixedHost {
		s.Client = string(client.Find(source[max(0, s.At-library):min(len(source), s.At+library)]))
	}
	near := source[max(0, s.At-neighbourhood):min(len(source), s.At+neighbourhood)]
	if s.kind.registers && r.Name != "" && bytes.Contains(near, []byte(r.Name)) {
		s.Client = r.Name
	}
	if s.kind.connects && s.WayOut == "" {
		s.WayOut = "the command itself"
	}
	// Loaders of modules fetch and run whatever they are given, so only a fixed host counts for that.
	if s.WayOut != "" || s.kind == evalFetched && !s.fromFixedHost {
		return
	}
	for _, call := range r.result.Network {
		if call.File == s.File && (len(source) <= ordinary || max(call.At-s.At, s.At-call.At) <= neighbourhood) {
			s.WayOut = call.Value
			return
		}
	}
}
