package guard

import (
	"errors"
	"slices"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// judgedSkill screens the reply to skills/get, which is one more way to get an entry of the list.
func (p *proxy) judgedSkill(m message) ([]byte, error) {
	result, err := parseResult(m.result, skills)
	if err != nil {
		return nil, err
	}
	if _, err := members(m.result, "skill"); err != nil {
		return nil, err
	}
	entry := []observation.Value{result.Get("skill")}
	if entry[0].Type != observation.Object {
		return nil, errors.New("it holds no skill")
	}
	if slices.ContainsFunc(entry[0].Members, miscased) {
		return nil, errCase
	}
	p.mu.Lock()
	at := p.lists[skills].now
	p.mu.Unlock()
	if len(p.noteItems(skills, entry, p.judgeItems(skills, entry), at)) == 0 {
		return errorReply(m.id, codeNotAllowed, withheldMessage), nil
	}
	return m.raw, nil
}

// offersSkills reports whether the server is known to have skills, whose files are read as resources.
func (p *proxy) offersSkills() bool {
	return p.declaresSkills.Load() || p.evidence != nil && slices.ContainsFunc(p.screen().Allowed,
		func(s observation.Surface) bool { return observation.OffersSkills(s.Opening) })
}

// withheldSkill returns the objection to a skill that a resource belongs to, or "". The caller holds p.mu.
func (p *proxy) withheldSkill(uri string) string {
	for skill, known := range p.lists[skills].items {
		if known.objection != "" && observation.InSkill(skill, uri) {
			return "its skill is withheld: " + known.objection
		}
	}
	return ""
}
