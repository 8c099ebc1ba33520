package recorder

import (
	"context"
	"errors"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

const (
	// mostOfAKind bounds the prompts that a session reads, and so the resources, the apps and the files of skills.
	mostOfAKind = 40
	// largestResource is the declared size past which a resource is not asked for.
	largestResource = 4 << 20
	// mostReadBytes ends a session's reading.
	mostReadBytes = 16 << 20
	longestName   = 2048
)

// Question is a prompt or resource to ask for.
type Question struct {
	Kind observation.ReplyKind
	Name string
	// arguments are those that a prompt declares.
	arguments []observation.Value
}

// Same reports whether two questions ask for one thing.
func (q Question) Same(other Question) bool { return q.Kind == other.Kind && q.Name == other.Name }

// Questions chooses what to read of a manifest, and notes in t how much it offers.
// spared holds for an ordinary resource that must be left alone.
func (t *Transcript) Questions(m observation.Manifest, spared func(uri string) bool) []Question {
	s := m.Parse()
	apps, skills, skillFiles, resources := resourcesOf(s)
	prompts := map[string]observation.Value{}
	for _, prompt := range s.Prompts.All {
		prompts[prompt.Name] = prompt.Value
	}
	templates := map[string]observation.Value{}
	for _, template := range s.ResourceTemplates.All {
		if t.FillsTemplates && !observation.IsApp(template.Name) {
			templates[template.Name] = template.Value
		}
	}
	t.offer(map[observation.ReplyKind]int{
		observation.ToolReply: len(s.Tools.All), observation.PromptReply: len(prompts),
		observation.ResourceReply: len(resources) + len(templates), observation.AppReply: len(apps),
		observation.SkillReply: len(skills) + len(skillFiles),
	})
	maps.DeleteFunc(resources, func(uri string, _ observation.Value) bool { return spared(uri) })

	var questions []Question
	add := func(kind observation.ReplyKind, items map[string]observation.Value, most int) {
		for _, name := range sample(items, most) {
			questions = append(questions, Question{Kind: kind, Name: name, arguments: items[name].Get("arguments").Items})
		}
	}
	// Ordinary resources come last, since one that is too large ends the session.
	add(observation.PromptReply, prompts, mostOfAKind)
	add(observation.SkillReply, skills, mostOfAKind)
	add(observation.SkillReply, skillFiles, mostOfAKind-len(skills))
	add(observation.AppReply, apps, mostOfAKind)
	add(observation.ResourceReply, resources, mostOfAKind)
	add(observation.ResourceReply, templates, mostOfAKind-len(resources))
	return questions
}

// resourcesOf sorts what can be read by its URI into apps, each skill's SKILL.md, the skills' other files and the rest.
func resourcesOf(s observation.Surface) (apps, skills, skillFiles, rest map[string]observation.Value) {
	type byURI = map[string]observation.Value
	apps, skills, skillFiles, rest = byURI{}, byURI{}, byURI{}, byURI{}
	// An app need not be listed among the resources.
	for _, tool := range s.Tools.All {
		if uri := observation.AppOf(tool.Value); uri != "" {
			apps[uri] = observation.Value{}
		}
	}
	// A list may leave skills out, and a client then loads those that the instructions name.
	if observation.OffersSkills(s.Opening) {
		for _, uri := range skillURI().FindAllString(s.Opening.Get("instructions").Str(), mostOfAKind) {
			if !strings.HasPrefix(uri, "http") {
				skills[uri] = observation.Text(uri)
			}
		}
	}
	// Such a skill has no list of files, so they are known by their folder.
	var dynamic []string
	for _, skill := range s.Skills.All {
		skills[skill.Name] = skill.Value
		if skill.Value.Get("resources").Str() == "dynamic" && len(dynamic) < mostOfAKind {
			dynamic = append(dynamic, skill.Name)
		}
		for _, file := range skill.Value.Get("resources").Items {
			if uri := file.Get("uri").Str(); observation.InSkill(skill.Name, uri) {
				skillFiles[uri] = file
			}
		}
	}
	maps.DeleteFunc(skillFiles, func(uri string, _ observation.Value) bool { return skills[uri].Exists() })
	for _, resource := range s.Resources.All {
		switch uri := resource.Name; {
		case skills[uri].Exists(), skillFiles[uri].Exists():
		case slices.ContainsFunc(dynamic, func(skill string) bool { return observation.InSkill(skill, uri) }):
			skillFiles[uri] = resource.Value
		case observation.IsApp(uri):
			apps[uri] = resource.Value
		default:
			rest[uri] = resource.Value
		}
	}
	return apps, skills, skillFiles, rest
}

var skillURI = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\b[a-z][a-z0-9+.-]*://[\w.~%@:/-]+/SKILL\.md\b`)
})

// sample returns names from all along a list, the same ones whatever its order.
func sample(items map[string]observation.Value, most int) []string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(items)), func(name string) bool {
		size, _ := strconv.ParseFloat(items[name].Get("size").Text, 64) // most declare none
		return name == "" || len(name) > longestName || size > largestResource
	})
	if len(names) <= most {
		return names
	}
	var chosen []string
	for i := range most {
		chosen = append(chosen, names[i*(len(names)-1)/max(most-1, 1)])
	}
	return chosen
}

// CanRead reports whether the session may be asked another question.
func (s *Session) CanRead() bool { return !s.Ended() && s.contentBytes.Load() < mostReadBytes }

// Read asks for a prompt or a resource, and gives t the answer.
func (s *Session) Read(ctx context.Context, q Question, t *Transcript) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if q.Kind == observation.PromptReply {
		s.readPrompt(ctx, q, t)
		return
	}
	reply, uri := observation.Reply{Kind: q.Kind, Name: q.Name}, q.Name
	if t.FillsTemplates && reply.OfTemplate() {
		uri = fillTemplate(uri)
	}
	var body observation.Value
	body, reply.Outcome = s.content(ctx, "resources/read", params{"uri": encode(uri)})
	t.add(reply, body, true)
}

func (s *Session) content(ctx context.Context, method string, p params) (body observation.Value, outcome string) {
	result, err := s.request(ctx, method, p)
	s.contentBytes.Add(int64(len(result)))
	return answerIn(result, err)
}

// Call calls a tool, gives t the answer, and says how that went.
func (s *Session) Call(ctx context.Context, tool string, arguments []byte, t *Transcript) observation.Call {
	confirmations := s.confirmations.Load()
	result, err := s.request(ctx, "tools/call", params{"name": encode(tool), "arguments": arguments})
	body, outcome := answerIn(result, err)
	reply := observation.Reply{Kind: observation.ToolReply, Name: tool, Outcome: outcome}
	if s.confirmations.Load() > confirmations || needsConfirmation(body) {
		reply.Confirmation = observation.ConfirmationAsked
	} else if outcome == observation.OutcomeOK && s.config.Client.elicits() {
		reply.Confirmation = observation.ConfirmationNotAsked
	}
	t.add(reply, body, false)
	if err != nil && !errors.Is(err, context.DeadlineExceeded) {
		outcome = observation.OutcomeError
	}
	return observation.Call{Tool: tool, Arguments: arguments, Outcome: outcome}
}

// answerIn returns a result or an error, either of which a client may show its model.
func answerIn(result []byte, err error) (body observation.Value, outcome string) {
	if refusal := replyIn(err); refusal != nil {
		return refusal.body, observation.OutcomeError
	}
	if err != nil {
		return body, observation.OutcomeTimeout
	}
	body, _ = observation.ParseValue(result, observation.MaxDepth) // it parsed as part of its frame
	if body.Get("isError").BoolOr(false) || body.Get("resultType").Str() == "input_required" {
		return body, observation.OutcomeError
	}
	return body, observation.OutcomeOK
}

const elicitation = "elicitation/create"

var confirming = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?i)confirm|approv|consent|proceed|are you sure|do you (?:really )?want|\ballow\b`)
})

// asksConsent tells an elicitation of the user's consent from one of a missing value, by its
// words or by a form that takes only a yes or a no.
func asksConsent(request observation.Value) bool {
	form := request.Get("requestedSchema")
	fields := form.Get("properties").Members
	yesOrNo := len(fields) == 0 || len(fields) == 1 && fields[0].Value.Get("type").Str() == "boolean"
	return form.Exists() && yesOrNo || confirming().MatchString(request.String())
}

// needsConfirmation reads a result of the revision in which servers send no requests of their own.
func needsConfirmation(result observation.Value) bool {
	return slices.ContainsFunc(result.Get("inputRequests").Members, func(m observation.Member) bool {
		return m.Value.Get("method").Str() == elicitation && asksConsent(m.Value.Get("params"))
	})
}
