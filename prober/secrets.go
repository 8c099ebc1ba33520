package prober

import (
	"crypto/sha256"
	"encoding/hex"
	"fmt"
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
		Program: r.Program, Address: r.Target.fingerprint(),
	}}
	if t := r.Target; t.extras+t.with != "" {
		o.Recipe.Extras, o.Recipe.With = t.extraNames(), strings.Fields(t.with)
	}
	r.secrets().Observation(&o)
	return o.Recipe
}

// fingerprint tells apart remotes that have one id, and is "" where nothing could.
// It is too short to give back what it was made of, and the id salts it.
func (t Target) fingerprint() string {
	if t.kind != KindRemote {
		return ""
	}
	// The id is masked twice, as [Target.Server] explains.
	typed := mask.URL(t.name)
	ids := slices.Concat(typed.IDs, mask.URL(canonicalURL(typed.Clean)).IDs)
	if len(ids) == 0 {
		return ""
	}
	sum := sha256.Sum256(fmt.Appendf(nil, "mcpsonde address fingerprint 1 %q %q", t.Server(), ids))
	return hex.EncodeToString(sum[:8])
}
