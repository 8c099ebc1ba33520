package capability

import (
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// cues are the concepts that bear on each capability, in the order of [All].
var cues = [len(all)]concept{
	running | launching | shell | command | code | local | container,
	file | pathWord | local,
	file | pathWord | local | writing | output,
	address | sending,
	database | engine,
	sending | message | remark | recipient,
	secret,
	destroying | dropping | clearing,
}

// Raises reports whether after brings up something about a capability that
// before, another definition of the tool, did not. It is false when after
// says the same things in other words, whatever [Of] makes of the two.
// An absent before brings up nothing.
func Raises(before, after observation.Value, c Capability) bool {
	i := slices.Index(all[:], c)
	if i < 0 {
		return false
	}
	was, now := read(before).concepts(), read(after).concepts()
	// To stop saying that something stays in a page or a repository is to say more.
	limitGone := was&^now&(browser|remote|elsewhere|confined|inert) != 0
	return now&^was&cues[i] != 0 || limitGone && now&cues[i] != 0
}

// concepts returns all that a definition brings up anywhere.
func (t *definition) concepts() concept {
	c := t.name.all | t.summary.all
	for i := range t.parameters {
		p := &t.parameters[i]
		c |= p.named.all | p.said.all
		for _, choice := range p.choices {
			c |= readChoice(choice).all
		}
	}
	return c
}
