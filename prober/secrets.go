package prober

import (
	"maps"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/mask"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func (r Request) secrets() *mask.Set {
	return mask.New(r.Target.name, r.Args, r.Env, r.Headers, r.Secrets...)
}

// HasSecrets reports whether the request holds anything that would be masked,
// and so must not be stored.
func (r Request) HasSecrets() bool { return r.Target.HasSecrets() || !r.secrets().Empty() }

// Masker returns what a probe would do to a JSON document before recording it:
// replace each of the request's secrets in it.
func (r Request) Masker() func(document []byte) []byte { return r.secrets().JSON }

// Recipe returns the operator's part of the recipe as it will be recorded.
func (r Request) Recipe() observation.Recipe {
	o := observation.Observation{Recipe: observation.Recipe{
		Args: slices.Clone(r.Args), Env: slices.Sorted(maps.Keys(r.Env)), Headers: slices.Sorted(maps.Keys(r.Headers)),
		Program: r.Program,
	}}
	if t := r.Target; t.extras+t.with != "" {
		o.Recipe.Extras, o.Recipe.With = t.extraNames(), strings.Fields(t.with)
	}
	r.secrets().Observation(&o)
	return o.Recipe
}
