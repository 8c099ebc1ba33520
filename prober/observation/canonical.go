package observation

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
)

// digestPrefix names the canonical form and the hash. Digests with different
// prefixes cannot be compared: recompute both from the evidence instead.
const digestPrefix = "v1:sha256:"

func digestOf(parts ...string) string {
	h := sha256.New()
	for _, p := range parts {
		h.Write([]byte(strconv.Itoa(len(p)) + ":"))
		h.Write([]byte(p))
	}
	return digestPrefix + hex.EncodeToString(h.Sum(nil))
}

// Canonical returns v with its spelling taken out: keys are sorted, numbers
// have one form, and the arrays that JSON Schema treats as sets are sorted.
// Two values mean the same when their canonical forms have the same String.
func (v Value) Canonical() Value {
	switch v.Type {
	case Number:
		v.Text = canonicalNumber(v.Text)
	case Array:
		v.Items = slices.Clone(v.Items)
		for i := range v.Items {
			v.Items[i] = v.Items[i].Canonical()
		}
	case Object:
		v.Members = slices.Clone(v.Members)
		for i, m := range v.Members {
			c := m.Value.Canonical()
			if m.Key == "required" || m.Key == "enum" || m.Key == "type" {
				sortValues(c.Items)
			}
			v.Members[i].Value = c
		}
		// Stable, because the order of duplicate keys decides which one wins.
		slices.SortStableFunc(v.Members, func(a, b Member) int { return strings.Compare(a.Key, b.Key) })
	default:
	}
	return v
}

func sortValues(values []Value) {
	if len(values) < 2 {
		return
	}
	keyed := make([]Member, len(values))
	for i, v := range values {
		keyed[i] = Member{v.String(), v}
	}
	slices.SortFunc(keyed, func(a, b Member) int { return strings.Compare(a.Key, b.Key) })
	for i, m := range keyed {
		values[i] = m.Value
	}
}

// canonicalNumber respells a JSON number exactly. Going through a float would
// make 9007199254740993 equal to its neighbour.
func canonicalNumber(literal string) string {
	mantissa, exponent, _ := strings.Cut(strings.ToLower(literal), "e")
	power, err := strconv.ParseInt(exponent, 10, 32)
	if exponent != "" && err != nil {
		return literal
	}
	sign := ""
	if rest, negative := strings.CutPrefix(mantissa, "-"); negative {
		sign, mantissa = "-", rest
	}
	whole, fraction, _ := strings.Cut(mantissa, ".")
	padded := strings.TrimLeft(whole+fraction, "0")
	digits := strings.TrimRight(padded, "0")
	if digits == "" {
		return "0"
	}
	// The value is digits × 10^shift.
	shift := int(power) - len(fraction) + len(padded) - len(digits)
	const plainZeros = 20
	switch point := len(digits) + shift; {
	case shift > plainZeros || point < -plainZeros:
		return sign + digits + "e" + strconv.Itoa(shift)
	case shift >= 0:
		return sign + digits + strings.Repeat("0", shift)
	case point > 0:
		return sign + digits[:point] + "." + digits[point:]
	default:
		return sign + "0." + strings.Repeat("0", -point) + digits
	}
}

// Comparable returns the opening without serverInfo.version, which many
// servers get wrong and which moves with every release.
func (s Surface) Comparable() Value {
	opening := s.Opening
	opening.Members = slices.Clone(opening.Members)
	for i, m := range opening.Members {
		if m.Key == "serverInfo" {
			opening.Members[i].Value = m.Value.Without("version")
		}
	}
	return opening
}

// Digest identifies the surface's meaning, whatever the order of its items.
func (s Surface) Digest() string {
	parts := []string{s.Comparable().Canonical().String()}
	for _, list := range s.Lists() {
		// A server with no skills keeps the digest that it had before they were read.
		if list.Path == s.Skills.Path && len(list.All) == 0 {
			continue
		}
		parts = append(parts, string(list.Path), strconv.FormatBool(list.Known))
		start := len(parts)
		for _, item := range list.All {
			parts = append(parts, item.Value.Canonical().String())
		}
		slices.Sort(parts[start:])
	}
	return digestOf(parts...)
}

// Digest identifies the evidence that a reviewer approves: every listing, the
// package's bytes and dependencies, the outline of its behaviour, and what was
// flagged in a remote's replies. What
// differs between two probes of an unchanged server (times, certificates,
// outside answers, request bodies, whatever is volatile in a listing) is left out.
func (o *Observation) Digest() string { return o.DigestWith(o.SteadyDigests(nil)) }

// DigestWith is [Observation.Digest] for a caller that has the steady digests at hand.
func (o *Observation) DigestWith(steady []string) string {
	parts := []string{o.Server, o.Version}
	if o.Failure != nil {
		parts = append(parts, "failure", string(o.Failure.Code))
	}
	for _, listing := range steady {
		if !slices.Contains(parts, listing) {
			parts = append(parts, "listing", listing)
		}
	}
	if p := o.Package; p != nil {
		parts = append(parts, "package", p.Integrity)
		for _, d := range p.Dependencies {
			parts = append(parts, d.Name, d.Version, d.Integrity)
		}
		// What lies within an image or a bundle is covered by its own digest.
		for _, other := range p.Others {
			if other.NotRun() {
				parts = append(parts, "not run", other.Name, other.Version, other.Integrity, other.File)
			}
		}
		for _, m := range p.Mismatches {
			parts = append(parts, "mismatch", m.Package, string(m.Field), m.Key, m.Registry)
		}
	}
	// A package's replies come of its bytes, which are covered, and may differ from run to run.
	if o.Package == nil {
		parts = append(parts, o.Replies.steadyParts()...)
	}
	outline := o.Behaviour.Outline()
	for _, set := range [][]string{
		outline.Hosts, outline.DecoysRead, outline.DecoysSent, outline.Processes, outline.Recipients,
	} {
		parts = append(append(parts, "behaviour"), set...)
	}
	return digestOf(parts...)
}

// Key identifies what the operator asked for, leaving out what the prober
// worked out. It is "" for a probe of the bare target.
func (r Recipe) Key() string {
	if len(r.Args)+len(r.Env)+len(r.Headers)+len(r.Extras)+len(r.With)+len(r.Program)+len(r.Address) == 0 {
		return ""
	}
	d := digestOf(digestOf(r.Args...), digestOf(r.Env...), digestOf(r.Headers...))
	if len(r.Extras)+len(r.With) > 0 {
		d = digestOf(d, digestOf(r.Extras...), digestOf(r.With...))
	}
	if r.Program != "" {
		d = digestOf(d, r.Program)
	}
	if r.Address != "" {
		d = digestOf(d, "address", r.Address)
	}
	return d[len(digestPrefix):][:16]
}
