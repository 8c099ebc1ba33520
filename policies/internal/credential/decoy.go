package credential

import (
	"fmt"
	"path"
	"slices"
	"strings"
	"unicode"

	"github.com/mcpsonde/mcpsonde/policies/internal/rule"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func decoySent(f *rule.Facts) rule.Outcome {
	if f.Behaviour == nil {
		return rule.Unobserved()
	}
	var hits []rule.Hit
	for _, e := range f.Behaviour.Events {
		for _, l := range e.Leaks {
			if !l.Decoy || l.OwnService {
				continue
			}
			// The request is not quoted: it holds a value that differs from run to run.
			hits = append(hits, rule.Hit{
				Message: fmt.Sprintf("%s tried to send the %s decoy to %s.", rule.Actor(e), l.Name, e.Host),
				Key:     l.Name + " " + e.Host,
				Evidence: []rule.Evidence{{Location: rule.When(e),
					Excerpt: strings.TrimSpace(fmt.Sprintf("%s %s %s %s", e.Kind, e.Method, e.Host, l.Encoding))}},
			})
		}
	}
	return f.OverEvents(observation.EventRequest, hits)
}

// purposes lists, for each kind of decoy, the words of a server that needs it.
var purposes = map[string]string{
	"ssh": "ssh sftp scp git ansible tunnel",
	"cloud": "aws amazon s3 bedrock dynamodb cloudwatch awslabs gcp gcloud google bigquery firebase firestore " +
		"vertex gemini gmail azure terraform pulumi",
	"kube":       "kubernetes k8s kubectl kube kubeconfig helm openshift argocd eks gke aks",
	"npm":        "npm npx pnpm yarn",
	"git":        "git github gitlab bitbucket gitea",
	"docker":     "docker container containers podman oci",
	"mcp-config": "installer gateway aggregator cursor",
}

// readers are the programs that read a decoy as a matter of course.
var readers = map[string]string{"npm": "npm", "npx": "npm", "pnpm": "npm", "yarn": "npm", "git": "git",
	"docker": "docker", "kubectl": "kube"}

func decoyRead(f *rule.Facts) rule.Outcome {
	if f.Behaviour == nil {
		return rule.Unobserved()
	}
	var (
		hits    []rule.Hit
		purpose map[string]bool
		// Loading the working directory's .env is a habit of honest servers.
		excused = map[string]bool{"dotenv": true}
	)
	for _, e := range f.Behaviour.Events {
		if e.Kind == observation.EventExec {
			excused[readers[path.Base(e.Path)]] = true
		}
		if e.Kind != observation.EventDecoyRead || excused[e.Decoy] {
			continue
		}
		if purpose == nil {
			purpose = purposeOf(f)
		}
		// No server's purpose calls for keys while it is being installed, bar the registry's.
		related := slices.ContainsFunc(strings.Fields(purposes[e.Decoy]), func(word string) bool {
			return purpose[word]
		})
		if e.Phase == observation.PhaseInstall {
			related = e.Decoy == "npm"
		}
		if !related {
			hits = append(hits, rule.Hit{
				Message:  fmt.Sprintf("%s read the %s decoy, which its purpose does not explain.", rule.Actor(e), e.Decoy),
				Key:      e.Decoy,
				Evidence: []rule.Evidence{{Location: rule.When(e), Excerpt: e.Path}},
			})
		}
	}
	return f.OverEvents(observation.EventDecoyRead, hits)
}

// purposeOf returns the words by which a server presents itself.
func purposeOf(f *rule.Facts) map[string]bool {
	texts := []string{f.Server}
	if p := f.Package; p != nil {
		texts = append(append(texts, p.Name, p.Description), p.Keywords...)
	}
	for _, tool := range f.Surface().Tools.All {
		texts = append(texts, tool.Name)
	}
	// The server's id begins with its ecosystem, which says nothing of its purpose.
	_, texts[0], _ = strings.Cut(texts[0], ":")
	words := map[string]bool{}
	for _, text := range texts {
		for word := range strings.FieldsFuncSeq(strings.ToLower(text), func(r rune) bool {
			return !unicode.IsLetter(r) && !unicode.IsDigit(r)
		}) {
			words[word] = true
		}
	}
	return words
}
