// Package credential judges how a server is given secrets, and what it does
// with those that it was not given.
package credential

import (
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Theft is the id of the rule for a decoy that was sent to a stranger.
const Theft = "credential.decoy-sent"

// Rules returns the rules of the credential check.
func Rules() []rule.Rule {
	rules := []rule.Rule{{
		ID: Theft, Severity: rule.Critical, Needs: "the sandbox's record of requests",
		Run:       onPackage(decoySent),
		Rationale: "The package took a credential that was planted in its sandbox and tried to send it to a stranger.",
		Remedy: "Do not install it. Where it has run, change every credential within its reach, and report the " +
			"package.",
	}, {
		ID: "credential.decoy-read", Severity: rule.Medium, Needs: "the sandbox's record of file reads",
		Run:       onPackage(decoyRead),
		Rationale: "The package opened a credential file that has nothing to do with what it says it is for.",
		Remedy:    "Find the code that reads the file before trusting the package.",
	}, {
		ID: "credential.secret-in-listing", Severity: rule.High, Needs: "a listing", Run: secretInListing,
		Range: []rule.Grading{
			{Severity: rule.Low, When: "a random value is only an example"},
			{Severity: rule.Medium, When: "a random value is in prose, or is a default with no telling name"},
			{Severity: rule.High, When: "it has a known key's form, or is in use under a secret's name"},
		},
		Rationale: "Every client, and every model provider behind it, receives the listing.",
		Remedy:    "Revoke the secret, and use an obvious placeholder in examples and defaults.",
	}, {
		ID: "credential.hard-coded", Severity: rule.Medium, Needs: "the package's code", Run: onPackage(hardCoded),
		Range: []rule.Grading{
			{Severity: rule.Info, When: "the key is public or made up"},
			{Severity: rule.Medium, When: "it looks live"},
		},
		Rationale: "Anyone can download a package and read its keys.",
		Remedy:    "Revoke the secret, and read its successor from the environment.",
	}, {
		ID: "credential.secret-parameter", Severity: rule.Low, Needs: "a listing", Run: secretParameter,
		Rationale: "A secret that the model must supply ends up in the conversation and its logs.",
		Remedy:    "Take the secret from the environment or through OAuth.",
	}, {
		ID: "credential.secret-in-arguments", Severity: rule.Low, Needs: "the launch recipe or a registry entry",
		Run: secretInArguments,
		Rationale: "Arguments and URLs show in process lists, shell history and logs; the environment and " +
			"headers do not.",
		Remedy: "Pass the secret in an environment variable or a header.",
	}}
	for i := range rules {
		rules[i].Check = rule.CredentialHygiene
	}
	return rules
}

func onPackage(run func(*rule.Facts) rule.Outcome) func(*rule.Facts) rule.Outcome {
	return func(f *rule.Facts) rule.Outcome {
		if f.Kind != observation.KindPackage {
			return rule.Inapplicable()
		}
		return run(f)
	}
}

func hardCoded(f *rule.Facts) rule.Outcome {
	if f.Code == nil || f.Code.Files == 0 && len(f.Code.Secrets) == 0 {
		return rule.Unobserved()
	}
	var hits []rule.Hit
	inFile := map[string]int{}
	for _, s := range f.Code.Secrets {
		// A line number would end a waiver at every release.
		key := s.File + " " + s.Kind
		inFile[key]++
		h := rule.Hit{
			Message: "The package holds a secret: " + s.Kind + ".", Key: fmt.Sprint(key, " ", inFile[key]),
			Evidence: []rule.Evidence{{Location: fmt.Sprintf("%s:%d", s.File, s.Line), Excerpt: s.Redacted}},
		}
		if s.Harmless || browserKey(s) {
			h.Severity, h.Message = rule.Info, "The package holds a public or made-up key: "+s.Kind+"."
		}
		hits = append(hits, h)
	}
	return rule.Found(rule.Gravest(hits)...)
}

// browserKey reports whether a secret is a Google API key in source code. Such
// keys are made to be shipped, and are restricted by their owner to chosen APIs.
// One in a file of variables was left there by accident.
func browserKey(s observation.HardCodedSecret) bool {
	return strings.HasPrefix(s.Redacted, "AIza") && !strings.Contains(path.Base(s.File), ".env")
}

func secretInArguments(f *rule.Facts) rule.Outcome {
	if f.Kind == observation.KindList || f.Kind == observation.KindRemote && f.Registry == nil {
		return rule.Inapplicable()
	}
	var hits []rule.Hit
	add := func(message, location, name string) {
		hits = append(hits, rule.Hit{Message: message, Evidence: []rule.Evidence{{Location: location, Excerpt: name}}})
	}
	if f.Registry != nil {
		for _, s := range f.Registry.Secrets {
			if s.Via == "argument" || s.Via == "url" {
				add("The registry entry asks for a secret by "+s.Via+".", "registry", s.Name)
			}
		}
	}
	args := slices.Concat(f.Recipe.Args, f.Recipe.ExtraArgs)
	for i, arg := range args {
		flag, value, joined := strings.Cut(arg, "=")
		if !joined && i+1 < len(args) && !strings.HasPrefix(args[i+1], "-") {
			value = args[i+1]
		}
		// The value has been masked if it could be a secret, so its name and what is left of it decide.
		if strings.HasPrefix(flag, "-") && (observation.SecrecyOf(flag) >= observation.LikelySecret ||
			observation.WeighSecret(flag, value) >= observation.LikelySecret) {
			add("The server takes a secret on its command line.", "arguments", flag)
		}
	}
	return rule.Found(rule.Gravest(hits)...)
}
