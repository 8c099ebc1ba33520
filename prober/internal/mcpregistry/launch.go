package mcpregistry

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Filler makes up a value for an input, from its name and declared format.
type Filler func(name, format string) string

// Recipe returns what a client would start the package with if its user entered
// only what is required.
// Runtime arguments address npx, uvx or docker, so none is passed on; only the
// variables that they set are.
func (p Package) Recipe(fill Filler) observation.Recipe {
	r := observation.Recipe{HTTP: p.Transport.Type != "" && p.Transport.Type != "stdio"}
	for _, a := range p.PackageArguments {
		if !a.needed() {
			continue
		}
		switch {
		case a.Name == "" || a.Type == "positional":
			r.ExtraArgs = append(r.ExtraArgs, a.resolve(fill))
		case a.isSwitch():
			if a.IsRequired && a.Default != "false" {
				r.ExtraArgs = append(r.ExtraArgs, a.flag())
			}
		default:
			r.ExtraArgs = append(r.ExtraArgs, a.flag(), a.resolve(fill))
		}
	}
	set := map[string]bool{}
	for _, v := range p.variables() {
		validName := v.Name != "" && !strings.ContainsAny(v.Name, "=\x00")
		if v.needed() && !set[v.Name] && validName {
			set[v.Name] = true
			r.Placeholders = append(r.Placeholders, observation.Placeholder{Name: v.Name, Value: v.resolve(fill)})
		}
	}
	return r
}

// variables adds those that a container is given by "-e NAME=value".
func (p Package) variables() []Input {
	all := slices.Clone(p.EnvironmentVariables)
	for _, a := range p.RuntimeArguments {
		if a.setsVariable() {
			name, value, _ := strings.Cut(cmp.Or(a.Value, a.Default), "=")
			a.Name, a.Value, a.Default = name, value, ""
			all = append(all, a)
		}
	}
	return all
}

func (in Input) setsVariable() bool { return in.Name == "-e" || in.Name == "--env" }

// isSwitch holds for a flag that takes no value.
func (in Input) isSwitch() bool {
	booleanDefault := in.Default == "true" || in.Default == "false"
	return booleanDefault || in.Format == "boolean" && in.Value == ""
}

// flag restores the dashes that some publishers leave out.
func (in Input) flag() string {
	if strings.HasPrefix(in.Name, "-") {
		return in.Name
	}
	return "--" + in.Name
}

func (in Input) needed() bool {
	complete := in.Value != "" || in.Default != ""
	for _, v := range in.Variables {
		if v.IsRequired {
			return true
		}
		complete = complete && (v.Value != "" || v.Default != "")
	}
	return in.IsRequired || complete
}

func (in Input) resolve(fill Filler) string {
	value := cmp.Or(in.Value, in.Default)
	if value == "" && len(in.Choices) > 0 {
		value = in.Choices[0]
	}
	name := cmp.Or(in.Name, in.ValueHint)
	if value == "" {
		return fill(name, in.Format)
	}
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(in.Variables)) {
		v := in.Variables[key]
		v.Name, v.Variables = key, nil
		pairs = append(pairs, "{"+key+"}", v.resolve(fill))
	}
	// A short template could otherwise repeat a long value without end.
	if strings.Count(value, "{") > 16 {
		return fill(name, in.Format)
	}
	return strings.ReplaceAll(strings.NewReplacer(pairs...).Replace(value), "\x00", "")
}

// Address returns a remote's URL with its defaults filled in, and the name of a
// part that only a user can supply, if there is one. Nothing is made up: the
// result would be somebody else's address.
func (t Transport) Address() (address, missing string) {
	address = Input{Value: t.URL, Variables: t.Variables}.resolve(func(name, _ string) string { return "{" + name + "}" })
	if _, rest, open := strings.Cut(address, "{"); open {
		missing, _, _ = strings.Cut(rest, "}")
		return address, cmp.Or(missing, "url")
	}
	return address, ""
}

// secrets lists the secret inputs of every package and remote.
func (e *Entry) secrets() []observation.DeclaredSecret {
	var found []observation.DeclaredSecret
	add := func(via string, inputs ...Input) {
		for _, in := range inputs {
			secret := in.IsSecret
			for _, v := range in.Variables {
				secret = secret || v.IsSecret
			}
			if secret {
				found = append(found, observation.DeclaredSecret{Name: cmp.Or(in.Name, in.ValueHint), Via: via})
			}
		}
	}
	for _, p := range e.Packages {
		add("env", p.variables()...)
		add("argument", p.PackageArguments...)
		add("argument", slices.DeleteFunc(slices.Clone(p.RuntimeArguments), Input.setsVariable)...)
		add("header", p.Transport.Headers...)
	}
	for _, t := range e.Remotes {
		add("header", t.Headers...)
		for name, v := range t.Variables {
			v.Name = name
			if strings.Contains(t.URL, "{"+name+"}") {
				add("url", v)
			}
		}
	}
	slices.SortFunc(found, func(a, b observation.DeclaredSecret) int {
		return cmp.Or(strings.Compare(a.Name, b.Name), strings.Compare(a.Via, b.Via))
	})
	return slices.Compact(found)
}
