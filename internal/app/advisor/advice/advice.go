// Package advice is what a language model had to say about a server's text. It
// is only ever shown: nothing that judges may read it.
package advice

import "fmt"

// Advice is one model's reading of a server or of a change.
type Advice struct {
	Model string `json:"model"`
	Notes []Note `json:"notes"`
	// Error says why the model did not read it all, and is nil if nothing went wrong.
	Error *string `json:"error"`
	// Read counts the passages that the model was shown. Unread counts those that
	// it was not, for want of budget or because of Error.
	Read   int `json:"read"`
	Unread int `json:"unread"`
}

// Note is something that the model thinks worth a person's look.
type Note struct {
	// Quote is really at Location. Concern is the model's own, and may be wrong or hostile.
	Location string `json:"location"`
	Quote    string `json:"quote"`
	Concern  string `json:"concern"`
}

// Label is how every format tells advice from findings.
const Label = "a model's advice, which may be wrong and changes no result"

// Remarks says what advice lacks, or that it has nothing to say.
func (a *Advice) Remarks() (remarks []string) {
	if a.Error != nil {
		remarks = append(remarks, "It is incomplete: "+*a.Error+".")
	}
	if a.Unread > 0 && (a.Read > 0 || a.Error == nil) {
		remarks = append(remarks, fmt.Sprintf("The model read %d of %d passages.", a.Read, a.Read+a.Unread))
	}
	switch {
	case a.Read > 0 && len(a.Notes) == 0:
		remarks = append(remarks, "The model noted nothing that it could quote.")
	case a.Read+a.Unread == 0:
		remarks = append(remarks, "There was no new text to read.")
	}
	return remarks
}
