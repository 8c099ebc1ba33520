package observation

import (
	"errors"
	"fmt"
	"slices"
)

// FromList makes an Observation of a tool list that someone saved. It takes a
// plain array of tools, a tools/list result, its JSON-RPC envelope, a report
// of ours, or an object with "tools" beside any of "initialize", "prompts",
// "resources", "resourceTemplates", "skills", "package" and "version". The server is
// called name unless the document says otherwise.
func FromList(name string, doc Value) (*Observation, error) {
	if err := doc.CheckRepeats(); err != nil {
		return nil, err
	}
	o := &Observation{Format: Format, Kind: KindList, Server: name}
	for _, key := range []string{"package", "server"} {
		if s := doc.Get(key).Str(); s != "" {
			o.Server, o.Version = s, doc.Get("version").Str()
		}
	}
	body, err := listBody(doc)
	if err != nil {
		return nil, err
	}
	if err := checkOneList(doc, body); err != nil {
		return nil, err
	}
	opening := body.Get("initialize")
	if result := opening.Get("result"); result.Type == Object {
		opening = result
	}
	if opening.Type != Object {
		opening = looseOpening(body)
	}
	// Instructions reach the model, so those beside the handshake must not go unread.
	if loose := body.Get("instructions"); loose.Str() != "" && loose.Str() != opening.Get("instructions").Str() {
		if opening.Get("instructions").Str() != "" {
			return nil, errors.New(`the file has two different "instructions": keep one`)
		}
		opening = opening.Without("instructions")
		opening.Members = append(opening.Members, Member{"instructions", loose})
	}
	offered := opening.Get("capabilities")
	m := Manifest{
		ProtocolVersion:   opening.Get("protocolVersion").Str(),
		Tools:             savedList(body, true, "tools"),
		Prompts:           savedList(body, offered.Get("prompts").Exists(), "prompts"),
		Resources:         savedList(body, offered.Get("resources").Exists(), "resources"),
		ResourceTemplates: savedList(body, offered.Get("resources").Exists(), "resourceTemplates", "resource_templates"),
	}
	if body.Get("skills").Type == Array {
		m.Skills = savedList(body, true, "skills")
	}
	if opening.Exists() {
		m.Opening = opening.appendJSON(nil)
	}
	switch {
	case !m.Tools.Known():
		o.Failure = &Failure{
			Code:    ProtocolError,
			Message: "the file records no tool list",
			Hint:    "Save the list again while the server is answering.",
		}
	case body.Get("nextCursor").Str() != "":
		m.Tools.Status = ListPartial
		o.Failure = &Failure{
			Code:    ProtocolError,
			Message: "the file holds one page of a longer list (it has a nextCursor)",
			Hint:    "Save every page in one array, or probe the server itself.",
		}
	}
	o.Listings = []Listing{{Manifest: m}}
	return o, nil
}

// listBody finds the object that holds "tools".
func listBody(doc Value) (Value, error) {
	if doc.Type == Array {
		named := func(v Value) bool { return v.Get("name").Exists() }
		if len(doc.Items) > 0 && !slices.ContainsFunc(doc.Items, named) {
			return Value{}, errors.New(`not a tool list: nothing in the array has a "name"`)
		}
		return Value{Type: Object, Members: []Member{{"tools", doc}}}, nil
	}
	for _, body := range []Value{doc, doc.Get("result"), doc.Get("manifest")} {
		switch body.Get("tools").Type {
		case Array, Null:
			return body, nil
		case Absent:
		default:
			return Value{}, errors.New(`not a tool list: "tools" is not an array`)
		}
	}
	if reply := doc.Get("error"); reply.Exists() {
		return Value{}, fmt.Errorf("not a tool list: it is an error reply, %.200s", reply)
	}
	return Value{}, errors.New(`not a tool list: expected an array of tools, or an object with "tools"`)
}

// checkOneList refuses a file that has a list in two of the places where one may stand, since only one is read.
func checkOneList(doc, body Value) error {
	differ := func(a, b Value) bool { return len(b.Items) > 0 && a.String() != b.String() }
	for _, key := range []string{"result", "manifest"} {
		if differ(body.Get("tools"), doc.Get(key).Get("tools")) {
			return fmt.Errorf(`the file has a second, different list of "tools" under %q: keep one`, key)
		}
	}
	if first := body.Get("resourceTemplates"); first.Type == Array && differ(first, body.Get("resource_templates")) {
		return errors.New(`the file has both "resourceTemplates" and "resource_templates": keep one`)
	}
	return nil
}

// looseOpening gathers the opening's fields where they stand beside the lists.
func looseOpening(body Value) Value {
	var opening Value
	for _, key := range []string{"instructions", "serverInfo", "capabilities"} {
		if v := body.Get(key); v.Type == Object || v.Str() != "" {
			opening.Type = Object
			opening.Members = append(opening.Members, Member{key, v})
		}
	}
	return opening
}

// savedList wraps a list as one page. The first key is the protocol's own.
func savedList(body Value, advertised bool, keys ...string) List {
	for _, key := range keys {
		if items := body.Get(key); items.Type == Array {
			page := Value{Type: Object, Members: []Member{{keys[0], items}}}
			return List{Status: ListComplete, Pages: []Raw{page.appendJSON(nil)}}
		}
	}
	if advertised {
		return List{Error: "not in the file"}
	}
	return List{Status: ListNotOffered}
}
