package service

import (
	"context"
	"errors"

	"github.com/mcpsonde/mcpsonde/internal/app/tokens"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var errNoText = errors.New("its text is not in this evidence")

// TextsIn reads the texts that came with some observations, from a probe or a
// saved file. It asks stored, which may be nil, for any other.
func TextsIn(stored observation.Texts, observations ...*observation.Observation) observation.Texts {
	return func(digest string) (string, error) {
		for _, o := range observations {
			if o == nil || o.Files == nil {
				continue
			}
			if text, held := o.Files.Texts[digest]; held {
				return text, nil
			}
		}
		if stored == nil {
			return "", errNoText
		}
		return stored(digest)
	}
}

// TextsFor reads the stored texts for someone with a role. It returns nil if they may not
// read the code of these observations: unless that is public, it takes the role decide.
func (s *Service) TextsFor(
	ctx context.Context,
	role tokens.Role,
	observations ...*observation.Observation,
) observation.Texts {
	for _, o := range observations {
		if o != nil && !o.PublicCode() && !role.Includes(tokens.RoleDecide) {
			return nil
		}
	}
	return s.Texts(ctx)
}

// Compare judges a step and counts its lines. It shows code from texts, and none if that is nil.
func (s *Service) Compare(
	ctx context.Context,
	step policies.Step,
	texts observation.Texts,
	detail policies.Detail,
) *policies.Comparison {
	c := s.Policy.Compare(step.Old, step.New)
	c.Findings = policies.Show(c.Findings, policies.Case{Observation: step.New}, texts)
	if texts != nil {
		c.ReadCode(texts, detail)
		return c
	}
	c.ReadCode(s.Texts(ctx), policies.CountsOnly)
	c.CodeWithheld = true
	return c
}
