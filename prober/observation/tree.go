package observation

// Tree is what reading the code of every package in an installed tree showed.
// It is no part of an observation's digest, which covers the files themselves.
type Tree struct {
	// Reader is the version of the code that read it. Trees from different
	// readers cannot be compared.
	Reader string `json:"reader"`
	// Whole is false if only the probed package could be read, and not what it depends on.
	Whole bool `json:"whole,omitempty"`
	// Packages has the probed package first.
	Packages []TreePackage `json:"packages"`
}

// TreePackage is one package of a tree. Its positions are relative to its own root.
type TreePackage struct {
	Name    string `json:"name"`
	Version string `json:"version,omitempty"`
	// Own marks the probed package, and any other wheels of its release.
	Own bool `json:"own,omitempty"`
	// NotRun says why a package was only read, if it was.
	NotRun string `json:"not_run,omitempty"`
	// Chain leads from the probed package to this one, each as NAME@VERSION. It is
	// left out for a package of which there is nothing to tell.
	Chain   []string `json:"chain,omitempty"`
	Scripts []Script `json:"scripts,omitempty"`

	Signs []CodeSign `json:"signs,omitempty"`
	// Uses holds the first call that starts a program, and the first that connects.
	Uses []Use `json:"uses,omitempty"`
	// Destinations are the fixed hosts that it connects to, and the fixed addresses that it copies mail to.
	Destinations []Mention `json:"destinations,omitempty"`
	// Excerpts are the lines round the first few of a dependency's uses and destinations.
	Excerpts []Excerpt `json:"excerpts,omitempty"`
	// Unread names the code that was too large or not valid, and was at most searched as text.
	Unread []string `json:"unread,omitempty"`
}

// Excerpt is the lines round a position, as a [CodeSign] has them.
type Excerpt struct {
	Position
	Lines     []string `json:"lines"`
	FirstLine int      `json:"first_line"`
}

// Plain reports whether there is nothing to tell of a package but its name.
func (p TreePackage) Plain() bool {
	return len(p.Scripts)+len(p.Signs)+len(p.Uses)+len(p.Destinations)+len(p.Unread) == 0
}

// CodeSign is a place where code does something that honest packages seldom do.
type CodeSign struct {
	// Kind is a name that never changes, such as "read-ssh-key".
	Kind string `json:"kind"`
	// Does completes the sentence "The package …".
	Does string `json:"does"`
	// Position is in a file, or has "scripts.NAME" for the command of an install script.
	Position
	// WayOut names the means of reaching the network that the same code has, if it has one.
	WayOut string `json:"way_out,omitempty"`
	// Flagrant is set when the code goes on to what no purpose calls for, such as
	// sending the whole of a key file away. It completes "The package …, and …".
	Flagrant string `json:"flagrant,omitempty"`
	// Purpose is the word that explains the sign, in what the publisher says of the package.
	Purpose string `json:"purpose,omitempty"`
	// Lines are the sign's line and those round it, starting at FirstLine. Secrets
	// are masked, and a long line is cut down to the part that matters.
	Lines     []string `json:"lines,omitempty"`
	FirstLine int      `json:"first_line,omitempty"`
}

// Text returns the sign's own line, or "".
func (s CodeSign) Text() string {
	if i := s.Line - s.FirstLine; i >= 0 && i < len(s.Lines) {
		return s.Lines[i]
	}
	return ""
}

// Extent ranks how far the code goes: 0 for the sign alone, 1 with a way out, and 2 if it is flagrant.
func (s CodeSign) Extent() int {
	switch {
	case s.Flagrant != "":
		return 2
	case s.WayOut != "":
		return 1
	}
	return 0
}
