// Package syntax is the small tree that JavaScript and Python are both read
// into, so that one analysis serves them. Destructuring, imports and switches
// are spelt out as assignments and conditions.
package syntax

import "strings"

// Kind says what a node is, and so what its Text and Kids hold.
type Kind uint8

// The kinds of node. A nil node is an absent part.
const (
	Other    Kind = iota // Kids are evaluated, and nothing of them is in the result
	Name                 // Text; a local of JavaScript has "#" and a number after it
	String               // Text
	Pattern              // Text is a regular expression, and Kids[0] its flags
	Constant             // Text is "true", "false", "null" or a number
	Import               // Text is the module, as written
	Member               // Kids[0].Text
	Index                // Kids[0][Kids[1]]
	Call                 // Kids[0] is called with the rest
	Keyword              // Kids[0] under the name Text, in a Call or an Object
	Spread               // Kids[0]; Text is "**" when it spreads keywords
	Join                 // Kids run together as a string
	Operator             // Text, spelt as in JavaScript, over Kids
	List                 // Kids
	Object               // Kids are Keywords and Spreads
	Function             // Text; Kids are a List of Params, the body, and a List of decorators
	Param                // Text; Kids are the annotation and the default
	Class                // Text; Kids are a List of bases, and a Block of Assigns
	Assign               // Kids[0] = Kids[1], annotated by any Kids[2]; Text is Declare or ""
	Block                // Kids in order; its value is the last one's
	If                   // Kids are the condition and two branches; also an expression
	Loop                 // Kids[0] takes each of Kids[1] in Kids[2], whose values it collects; Text is Once or ""
	Try                  // Kids are the body, the handler and what always follows
	Return               // Kids[0]
	Leave                // Text is "throw", "break" or "continue"; Kids are evaluated first
)

// Declare marks an [Assign] that makes a variable of the function that it is in.
const Declare = "declare"

// Once marks a [Loop] that stands for a switch, so that there is something to break from.
const Once = "once"

// Exported starts the name under which a module of JavaScript exports a value.
const Exported = "export:"

// Hole stands, in a string, for a part that is not constant.
const Hole = "\x00"

// Deepest is the depth that no tree passes, so that walks may recurse.
const Deepest = 2000

// Node is a statement or an expression.
type Node struct {
	Kind Kind
	// At is a byte offset in the source.
	At   int32
	Text string
	Kids []*Node
}

// New returns a node.
func New(kind Kind, at int, text string, kids ...*Node) *Node {
	return &Node{kind, int32(at), text, kids}
}

// Kid returns a child, or nil if there is none.
func (n *Node) Kid(i int) *Node {
	if n == nil || i >= len(n.Kids) {
		return nil
	}
	return n.Kids[i]
}

// Is reports whether there is a node, and it is of a kind.
func (n *Node) Is(kind Kind) bool { return n != nil && n.Kind == kind }

// Str returns the text of a [String], or "".
func (n *Node) Str() string {
	if n.Is(String) {
		return n.Text
	}
	return ""
}

// Last returns the name that an expression ends in: "c" for a.b.c.
func (n *Node) Last() string {
	switch {
	case n.Is(Name), n.Is(Member):
		name, _, _ := strings.Cut(n.Text[min(1, len(n.Text)):], "#")
		return n.Text[:min(1, len(n.Text))+len(name)]
	case n.Is(Index):
		return n.Kid(1).Str()
	}
	return ""
}

// Field returns the value under a name in an [Object] or a [Call], or nil.
func (n *Node) Field(names ...string) *Node {
	for _, name := range names {
		for i := 0; n != nil && i < len(n.Kids); i++ {
			if kid := n.Kids[i]; kid.Is(Keyword) && kid.Text == name {
				return kid.Kid(0)
			}
		}
	}
	return nil
}

// Walk calls enter for a node and, while that returns true, for its children.
func (n *Node) Walk(enter func(*Node) bool) {
	if n != nil && enter(n) {
		for _, kid := range n.Kids {
			kid.Walk(enter)
		}
	}
}

// Shallow reports whether a tree is no deeper than the given number of levels.
func (n *Node) Shallow(levels int) bool {
	if n == nil {
		return true
	}
	for _, kid := range n.Kids {
		if levels == 0 || !kid.Shallow(levels-1) {
			return false
		}
	}
	return true
}
