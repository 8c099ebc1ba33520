package observation

import "strconv"

// Manifest is what a server said of itself in one session, as it was sent.
type Manifest struct {
	ProtocolVersion string `json:"protocol_version,omitempty"`
	// Opening is the result of initialize or server/discover.
	Opening           Raw  `json:"opening,omitempty"`
	Tools             List `json:"tools"`
	Prompts           List `json:"prompts"`
	Resources         List `json:"resources"`
	ResourceTemplates List `json:"resource_templates"`
	// Skills is the zero value unless they were asked for, which they are if the opening offers them.
	Skills List `json:"skills,omitzero"`
}

// ListStatus says how much of a list was read.
type ListStatus string

// The statuses of a list.
const (
	ListUnread     ListStatus = ""
	ListPartial    ListStatus = "partial"
	ListComplete   ListStatus = "complete"
	ListNotOffered ListStatus = "not_offered" // the server does not advertise it
)

// List is the answer to one of the list methods.
type List struct {
	Status ListStatus `json:"status,omitempty"`
	// Pages holds each page's result object.
	Pages []Raw `json:"pages,omitempty"`
	// Error says why the list is unread or partial.
	Error string `json:"error,omitempty"`
}

// Known reports whether the list's whole content is known, empty or not.
func (l List) Known() bool { return l.Status == ListComplete || l.Status == ListNotOffered }

func (l List) asked() bool { return l.Status != ListUnread || l.Error != "" }

// Lists returns the lists in the order of [Surface.Lists].
func (m Manifest) Lists() []List {
	return []List{m.Tools, m.Prompts, m.Resources, m.ResourceTemplates, m.Skills}
}

// Surface is the parsed view of a [Manifest]: all that can reach a model or a
// user, without the protocol's own bookkeeping.
type Surface struct {
	// Opening is an object that holds "instructions", "serverInfo",
	// "capabilities" and any unknown field, alike for every protocol revision.
	// It is absent for a saved list that has no opening.
	Opening                                              Value
	Tools, Prompts, Resources, ResourceTemplates, Skills Items
}

// Items is the parsed view of a [List]. A partial list has items but is not Known.
type Items struct {
	// Path is the list's own, such as "/tools".
	Path  Path
	Known bool
	// Unasked is set for skills that were offered to a probe from before they were read.
	Unasked bool
	All     []Item
}

// Item is one tool, prompt, resource, template or skill. Value need not be an object.
type Item struct {
	// Name is the name, URI or URI template, and "" if there is none.
	Name string
	// Path is unique in the manifest: a repeated or missing name gets a number.
	Path  Path
	Value Value
}

// Instructions returns the server's advice to the model.
func (s Surface) Instructions() string { return s.Opening.Get("instructions").Str() }

// Lists returns the lists, tools first.
func (s Surface) Lists() []Items {
	return []Items{s.Tools, s.Prompts, s.Resources, s.ResourceTemplates, s.Skills}
}

// ListsToEdit is [Surface.Lists] for a caller that changes them.
func (s *Surface) ListsToEdit() []*Items {
	return []*Items{&s.Tools, &s.Prompts, &s.Resources, &s.ResourceTemplates, &s.Skills}
}

// Parse builds the parsed view, which takes time in proportion to the
// manifest: keep the result. A page that is not JSON makes its list not Known.
func (m Manifest) Parse() Surface {
	s := Surface{
		Opening:           parseOpening(m.Opening),
		Tools:             m.Tools.parse("/tools", "tools", "name"),
		Prompts:           m.Prompts.parse("/prompts", "prompts", "name"),
		Resources:         m.Resources.parse("/resources", "resources", "uri"),
		ResourceTemplates: m.ResourceTemplates.parse("/resource_templates", "resourceTemplates", "uriTemplate"),
		Skills:            m.Skills.parse("/skills", "skills", "uri"),
	}
	if !m.Skills.asked() {
		s.Skills.Unasked = OffersSkills(s.Opening)
		s.Skills.Known = s.Tools.Known && !s.Skills.Unasked
	}
	return s
}

// statelessServerInfo is the key under _meta where discovery puts serverInfo.
const statelessServerInfo = "io.modelcontextprotocol/serverInfo"

func parseOpening(raw Raw) Value {
	v, err := ParseValue(raw, MaxDepth)
	if err != nil || v.Type != Object {
		return Value{}
	}
	v = v.Without("protocolVersion", "supportedVersions", "resultType", "ttlMs", "cacheScope")
	meta := v.Get("_meta")
	if info := meta.Get(statelessServerInfo); info.Exists() {
		v = v.Without("_meta")
		v.Members = append(v.Members, Member{"serverInfo", info})
		if rest := meta.Without(statelessServerInfo); len(rest.Members) > 0 {
			v.Members = append(v.Members, Member{"_meta", rest})
		}
	}
	return v
}

func (l List) parse(path Path, field, nameField string) Items {
	items := Items{Path: path, Known: l.Known()}
	taken := map[Path]int{}
	// A server that wraps round serves an earlier page's items again.
	firstPage := map[string]int{}
	for n, raw := range l.Pages {
		page, err := ParseValue(raw, MaxDepth)
		if err != nil {
			items.Known = false
			continue
		}
		for _, v := range page.Get(field).Items {
			if len(l.Pages) > 1 {
				text := v.String()
				if first, seen := firstPage[text]; seen && first < n {
					continue
				}
				firstPage[text] = n
			}
			name := v.Get(nameField).Str()
			at := path.Key(name)
			// "~#" cannot come out of Path.Key, so no name can collide with it.
			taken[at]++
			if taken[at] > 1 || name == "" {
				at += Path("~#" + strconv.Itoa(taken[at]))
			}
			items.All = append(items.All, Item{Name: name, Path: at, Value: v})
		}
	}
	return items
}
