package code

import (
	"bytes"
	"errors"
	"slices"
	"unicode"
	"unicode/utf8"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/python"
	"github.com/mcpsonde/mcpsonde/prober/internal/code/signs"
	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// parsed is a file, with what is needed to show a place in it.
type parsed struct {
	// written is the file as it was published, if the tree is of what TypeScript compiles to.
	written []byte
	place   func(offset int) observation.Position
}

func parseAs(in language, name string, text []byte) (f *signs.File, shown parsed, err error) {
	lines := newFindings().in(name, text)
	f = &signs.File{Name: name, Source: text, Python: in == pythonCode || in == pathHook}
	shown.place = lines.position
	if len(text) > largestFile && tokensIn(text, f.Python) > mostTokens {
		return f, shown, errTooLarge
	}
	switch in {
	case pythonCode:
		f.Tree, err = python.Parse(text)
	case pathHook:
		f.Tree, err = python.Parse(hookCode(text))
	case javaScript:
		if f.Tree, err = lowerJavaScript(text); err == nil {
			break
		}
		fallthrough // esbuild knows more of the grammar, and writes it plainly
	case typeScript:
		var stripped []byte
		if stripped, err = stripTypes(name, text, lines); err == nil {
			f.Source, shown.written = stripped, text
			f.Tree, err = lowerJavaScript(stripped)
		}
	case jsonData:
		// Data that is not valid cannot be loaded either.
		if f.Tree, err = lowerJavaScript(slices.Concat([]byte("module.exports="), text)); err != nil {
			f.Tree, err = syntax.New(syntax.Block, 0, ""), nil
		}
	default:
	}
	return f, shown, err
}

var errTooLarge = errors.New("too large")

// tokensIn bounds the number of a text's tokens, to within a factor of two. JavaScript's
// parser stops at once at words that only spaces divide, while Python's lexer goes on.
func tokensIn(text []byte, spacesDivide bool) (count int) {
	for i, c := range text[1:] {
		afterWord := text[i] > ' '
		switch {
		case c == '\n', c == '\r', c <= ' ' && spacesDivide:
			if afterWord {
				count++
			}
		case c <= ' ', c >= utf8.RuneSelf: // not punctuation
		case !unicode.IsLetter(rune(c)) && !unicode.IsDigit(rune(c)):
			count++
		}
	}
	return count
}

// hookCode blanks the lines of a .pth file that Python does not run.
func hookCode(text []byte) []byte {
	code := bytes.Clone(text)
	for line := range bytes.Lines(code) {
		if !bytes.HasPrefix(line, []byte("import ")) && !bytes.HasPrefix(line, []byte("import\t")) {
			copy(line, bytes.Repeat([]byte("\n"), len(line)))
		}
	}
	return code
}

func parseEmbedded(code string, isPython bool) *syntax.Node {
	if isPython {
		tree, _ := python.Parse([]byte(code)) // what does parse still counts
		return tree
	}
	tree, _ := lowerJavaScript([]byte(code)) // it is nil after an error
	return tree
}
