package npm

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// A publisher sends a registry two copies of package.json, and nothing makes them agree. npm takes
// scripts, dependencies and commands from the one that is listed. It takes scripts from the one
// that is packed in the tarball when it installs from a lock file, as do other installers.

// resolutionFields decide which packages npm installs beside one.
var resolutionFields = slices.Concat(dependencyFields,
	[]string{"peerDependenciesMeta", "acceptDependencies", "bundleDependencies", "bundledDependencies"})

// resolutionKey returns all that npm obeys in a registry's copy, as text.
func resolutionKey(listed observation.Value) string {
	var parts []string
	for _, field := range slices.Concat(resolutionFields, []string{"scripts", "bin", "gypfile", "_hasShrinkwrap"}) {
		parts = append(parts, listed.Get(field).Canonical().String())
	}
	return strings.Join(parts, "\n")
}

// asListed returns the manifest to install by: the packed one with the listed dependencies
// and commands. A dependency that is only packed stays, since other installers take it.
func asListed(listed, packed manifest) manifest {
	m := manifest{packed.Without(resolutionFields...), packed.files}
	known := listed.specs()
	for _, field := range resolutionFields {
		value := listed.Get(field)
		if slices.Contains(dependencyFields, field) {
			value = object(slices.Clone(value.Members)...)
			for _, member := range packed.Get(field).Members {
				if _, there := known[member.Key]; !there {
					value.Members = append(value.Members, member)
				}
			}
		}
		if value.Exists() {
			m.Members = append(m.Members, observation.Member{Key: field, Value: value})
		}
	}
	if bins := listed.bins(); len(bins) > 0 && !maps.Equal(bins, packed.bins()) {
		m.Value = m.Without("bin")
		m.Members = append(m.Members, observation.Member{Key: "bin", Value: listed.Get("bin")})
	}
	return m
}

// scriptsOfBoth returns every script that an installer would run from either copy, in npm's order.
func scriptsOfBoth(listed, packed manifest) []observation.Script {
	scripts := slices.Concat(onlyListedScripts(listed, packed), packed.scripts())
	slices.SortStableFunc(scripts, func(a, b observation.Script) int {
		return cmp.Compare(slices.Index(installEvents, a.Name), slices.Index(installEvents, b.Name))
	})
	return scripts
}

func onlyListedScripts(listed, packed manifest) []observation.Script {
	if !listed.Exists() {
		return nil
	}
	return slices.DeleteFunc(listed.scripts(), func(s observation.Script) bool {
		// npm lists a build if the publisher's folder has a binding.gyp, packed or not.
		if s.Command == nativeBuild && !packed.has("binding.gyp") {
			return true
		}
		return slices.ContainsFunc(packed.scripts(), func(other observation.Script) bool {
			return other.Name == s.Name && plainScript(other.Command) == plainScript(s.Command)
		})
	})
}

// plainScript is a script as npm publishes it, without a path to a dependency's command.
func plainScript(command string) string {
	for _, prefix := range []string{"./node_modules/.bin/", "node_modules/.bin/", `.\node_modules\.bin\`} {
		command = strings.TrimPrefix(command, prefix)
	}
	return command
}

// specs returns what the package asks for, by name.
func (m manifest) specs() map[string]string {
	specs := map[string]string{}
	for _, field := range dependencyFields {
		for _, member := range m.Get(field).Members {
			specs[member.Key] = cmp.Or(strings.TrimSpace(member.Value.Str()), "*")
		}
		// Old packages have a list such as ["a", "b >=1"], which npm publishes as an object.
		for _, item := range m.Get(field).Items {
			line := strings.TrimSpace(item.Str()) + " "
			if end := strings.IndexAny(line[1:], "@<>= ") + 1; end > 0 {
				specs[line[:end]] = cmp.Or(strings.TrimSpace(strings.TrimPrefix(line[end:], "@")), "*")
			}
		}
	}
	return specs
}

// bundles reports whether the package says that its tarball holds a dependency.
func (m manifest) bundles(name string) bool {
	names := slices.Concat(m.Get("bundleDependencies").Items, m.Get("bundledDependencies").Items)
	return slices.ContainsFunc(names, func(v observation.Value) bool { return v.Str() == name })
}

// bins returns the package's commands as npm normalises them: each file by its bare name.
func (m manifest) bins() map[string]string {
	bins := map[string]string{}
	add := func(name, file string) {
		slashes := strings.NewReplacer(`\`, "/", ":", "/")
		name = path.Clean("/" + path.Base(slashes.Replace(name)))[1:]
		file = path.Clean("/" + slashes.Replace(file))[1:]
		if file != "" && name != "" {
			bins[name] = file
		}
	}
	bin := m.Get("bin")
	add(m.Get("name").Str(), bin.Str())
	for _, file := range bin.Items {
		add(file.Str(), file.Str())
	}
	for _, member := range bin.Members {
		add(member.Key, member.Value.Str())
	}
	return bins
}

// isForeign holds for a dependency that names git, a URL or a folder instead of the registry's releases.
func isForeign(spec string) bool {
	return !strings.HasPrefix(spec, "npm:") && strings.ContainsAny(spec, ":/")
}

// mismatches returns what the listed copy would have npm run and the packed one does not show.
func mismatches(name, version string, listed, packed manifest) (found []observation.Mismatch) {
	add := func(field observation.ManifestField, key, registry, tarball string) {
		found = append(found, observation.Mismatch{
			Package: name, Version: version, Field: field, Key: fmt.Sprintf("%.300s", key),
			Registry: fmt.Sprintf("%.2000s", registry), Tarball: fmt.Sprintf("%.2000s", tarball),
		})
	}
	for _, s := range onlyListedScripts(listed, packed) {
		add(observation.FieldScripts, s.Name, s.Command, packed.Get("scripts").Get(s.Name).Str())
	}
	listedSpecs, packedSpecs := listed.specs(), packed.specs()
	for _, key := range slices.Sorted(maps.Keys(listedSpecs)) {
		is, was := listedSpecs[key], packedSpecs[key]
		// On publishing, npm respells a repository's address, and lists what is bundled as a dependency.
		respelt := isForeign(is) && isForeign(was) && path.Base(repositoryIn(is)) == path.Base(repositoryIn(was))
		if is == was || respelt {
			continue
		}
		if was != "" || !packed.bundles(key) {
			add(observation.FieldDependencies, key, is, was)
		}
	}
	listedBins, packedBins := listed.bins(), packed.bins()
	folder := packed.Get("directories").Get("bin").Str()
	for _, key := range slices.Sorted(maps.Keys(listedBins)) {
		file := listedBins[key]
		// It also lists each file in directories.bin as a command.
		expanded := len(packedBins) == 0 && folder != "" &&
			strings.HasPrefix("/"+file, strings.TrimSuffix(path.Clean("/"+folder), "/")+"/")
		if file != packedBins[key] && !expanded {
			add(observation.FieldBin, key, file, packedBins[key])
		}
	}
	return found
}

func repositoryIn(spec string) string { return strings.Replace(spec, ".git", "", 1) }
