package capability

import (
	"cmp"
	"slices"
	"strings"
)

// locatesRemotely reports whether a parameter picks a repository, drive or the like.
func (t *definition) locatesRemotely(words []string) bool {
	if len(words) == 0 || len(words) > 2 {
		return false
	}
	if len(words) == 2 && (words[1] == "id" || words[1] == "key") {
		return (t.name.all|t.summary.all)&(file|remote) != 0 &&
			slices.Contains([]string{"project", "file", "folder", "drive", "site", "repo", "repository"}, words[0])
	}
	return slices.Contains([]string{"repo", "repository", "bucket", "branch"}, words[0]) &&
		(len(words) == 1 || words[1] == "name" || words[1] == "url" || words[1] == "slug")
}

// describesFile reports whether a parameter with an ordinary name is a path.
func (t *definition) describesFile(p *parameter) bool {
	said, acts := p.said, p.said.leadDoes&(readFiles|writeFiles) != 0
	return (acts || said.head&(pathWord|file) != 0) && said.leads(local) ||
		acts && said.head&file != 0 && t.summary.has(local) ||
		t.verb()&consuming != 0 && said.leads(file) && said.leads(pathWord) && !said.leads(remote|inert) ||
		said.head&pathWord != 0 && (said.leads(file) || t.about(local)) && !t.about(engine) ||
		said.words == 0 && len(p.words) > 1 && !p.named.has(inert) &&
			(p.words[0] == "path" || p.named.has(file) && p.named.has(pathWord) ||
				p.is("folder") && !t.about(message|remote)) ||
		p.is("source", "destination", "src", "dest", "folder", "subfolder", "location") &&
			t.name.does&(readFiles|writeFiles) != 0 && !t.about(message)
}

// leadsToFile reports whether a description begins as those of files do: "Path to the …".
func leadsToFile(p *parameter) bool {
	return p.said.head&(pathWord|target) == pathWord|target && !p.said.leads(browser|table|inert|route)
}

// fileAccess decides whether a path is on the host, and is read or written.
func (t *definition) fileAccess(p *parameter, r role, otherwise bool) set {
	if !t.onHost(p, r, otherwise) {
		return 0
	}
	said := p.said
	// A name such as "image_path" is of an ingredient, and "path" of the tool's own subject.
	ingredient := len(p.words) > 1 && !slices.Contains(strings.Fields(subjects), p.words[0]) &&
		!p.named.has(file) || len(p.words) == 2 && p.is("file") && (t.hasOutput || !t.about(file))
	switch {
	case p.namesOutput() || p.named.verb&writing != 0 && p.named.has(linking|target):
		return writeFiles
	case len(p.words) > 0 && slices.Contains([]string{"input", "source", "src", "from", "read", "load"}, p.words[0]):
		return readFiles
	case said.leads(output) && !said.leads(consuming):
		return writeFiles
	case ingredient && said.leads(file) && !said.leads(creating),
		strings.Contains(p.text+" ", " from ") && said.leads(file):
		return readFiles
	case said.leadDoes&(readFiles|writeFiles) == writeFiles, said.lead&(reading|writing|source) == writing:
		return writeFiles
	case said.lead&(reading|writing) == reading && said.leads(linking), t.name.verb&consuming != 0, ingredient:
		return readFiles
	case p.is("filename") && t.named("screenshot", "snapshot", "capture", "generate", "render", "record"):
		return writeFiles
	case t.hasOutput && t.name.verb&writing == 0, t.buildsFromFile(), t.drawsOn(p):
		return readFiles
	case t.verb()&(writing|changing|clearing) != 0, t.does()&(readFiles|writeFiles) == writeFiles:
		return writeFiles
	}
	return readFiles
}

// buildsFromFile reports whether the tool makes something else out of a file.
func (t *definition) buildsFromFile() bool {
	return t.summary.drawsOn&file != 0 && t.verb()&(destroying|clearing) == 0 && t.summary.into&file == 0 &&
		t.name.does&writeFiles == 0 || t.name.has(origin) && t.name.has(file)
}

// drawsOn reports whether the tool makes something from the kind of file that
// a parameter holds: "Export objects from PCAP", and "Path to the PCAP file".
func (t *definition) drawsOn(p *parameter) bool {
	_, from, _ := strings.Cut(t.opening(), " from ")
	kind, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(from, "an "), "a "), " ")
	return kind != "the" && hasWord(p.text, strings.TrimRight(kind, ".,")) && t.verb()&(destroying|clearing) == 0 &&
		t.summary.into&file == 0
}

// subjects begin the names of paths that a tool works on, rather than draws on.
const subjects = "relative absolute local full target repo project workspace work working root base document workbook"

// onHost tells a path on the host from one in a repository, an API or a
// database, and from a name that merely labels what is being sent.
func (t *definition) onHost(p *parameter, r role, otherwise bool) bool {
	context := p.named.all | p.said.lead
	checkout := r.certainty == sure && len(p.words) > 1 && p.named.has(remote)
	switch {
	case (p.is("cwd", "workdir") || hasWord(p.name, "work", "working", "workspace", "project")) && t.statesExec():
		return false // where a command starts adds nothing to running it
	case context&(file|local) == 0 && t.about(address) && t.takes("url") && p.is("paths"):
		return false // parts of the site
	case context&file == 0 && !p.namesOutput() && t.withinDatabase(p):
		return false
	case context&(file|local) == 0 && t.about(money) && p.said.words > 0 && !t.about(file):
		return false // a key's derivation path, or a swap's route
	case context&local == 0 && p.onlyMatched():
		return false
	case context&local != 0, checkout, p.named.has(file) && p.said.has(local) && !p.said.has(remote),
		t.summary.leads(local) && context&remote == 0:
		return true
	case context&file == 0 && (t.about(route) && !t.about(file) && len(p.words) == 1 || t.hasMethod ||
		p.said.leads(route|address)):
		return false
	case p.nested && p.said.words == 0 && len(p.words) == 1 && !p.named.has(pathWord) && t.verb()&sending != 0 &&
		t.takes("filename"):
		return false // an attachment's content, and what to call it
	case p.is("name", "filename") && !p.said.has(pathWord|output) && t.hasContent &&
		(t.about(consuming) || t.named("attachment")):
		return false
	case p.namesOutput() && p.named.has(file|pathWord) && context&remote == 0:
		return true
	case otherwise, context&(remote|container) != 0, t.takes("sandbox_id", "sandboxId", "container_id", "containerId"),
		t.name.has(manual) && t.onlyLooks() && p.said.words > 0,
		context&inert != 0 && (p.said.head&(pathWord|file) == 0 || p.said.head&inert != 0):
		return false
	}
	return t.named("upload") || !t.remoteFiles && (!t.about(remote) || !p.said.has(file|pathWord))
}

// withinDatabase reports whether a path is that of a document or field.
func (t *definition) withinDatabase(p *parameter) bool {
	if p.said.has(table) {
		return t.about(engine | table)
	}
	return (t.about(engine) || t.takes("collection")) &&
		(len(p.words) == 1 && t.takes("collection") || slices.Contains(p.words, "document") || p.named.has(table))
}

// statedFiles returns what the name and description say is done to files.
func (t *definition) statedFiles(carried set) set {
	s := t.does() & (readFiles | writeFiles)
	if t.name.verb&(reading|writing) == reading && t.name.does&readFiles != 0 && !t.summary.leads(writing) {
		s &^= writeFiles
	}
	if carried&(readFiles|writeFiles) != 0 {
		if t.remoteFiles && !t.about(local) {
			return 0
		}
		return s & carried // its parameters say which is done
	}
	switch {
	case t.statesExec():
		return 0
	case t.about(local) && t.about(file) && t.summary.into&file == 0 && t.verb()&fetching != 0 && t.verb()&writing != 0:
		return writeFiles // a download
	case t.about(local) && (t.about(file) || t.named("upload")):
	case (t.name.has(file) || t.opensWith(" files ") && !t.about(manual)) && t.onlyLooks() && !t.remoteFiles && t.opensWith(" directory", "in the project", "in the workspace"):
	case t.summary.drawsOn&file != 0 && t.takesUnexplainedText() && !t.about(remote|address|manual|container|browser):
	case t.schemaless && t.asksForPath() && !t.about(remote|manual|container):
		s |= cmp.Or(writeFiles.when(t.verb()&(writing|changing) != 0), readFiles)
		return cmp.Or(t.filesInWords(s), s)
	case !t.schemaless, t.about(remote | address | message | manual | container),
		t.summary.from&file == 0 && t.name.has(inert),
		(t.name.all|t.summary.main)&file == 0 && !strings.HasSuffix(strings.TrimSuffix(t.opening(), "."), " file"),
		!t.name.has(file) && t.opensWith("files, "),
		t.named("attachment", "attachments", "asset", "assets", "id", "folder", "folders"):
		return 0
	}
	return t.filesInWords(s)
}

// asksForPath reports whether the description speaks of a path on the host, before it says what is returned.
func (t *definition) asksForPath() bool {
	text, _, _ := strings.Cut(strings.ToLower(t.description), "return")
	return slices.ContainsFunc([]string{"absolute path", "local file", "file_path", "filepath", "path to the"},
		func(phrase string) bool { return strings.Contains(text, phrase) })
}

// takesUnexplainedText reports whether some parameter could be a path, for all that the definition says.
func (t *definition) takesUnexplainedText() bool {
	return slices.ContainsFunc(t.parameters, func(p parameter) bool {
		return (p.required || p.is("input", "inputs")) && !p.closed && p.text == "" &&
			!p.is("id", "content", "data", "base64", "text")
	})
}

// filesInWords reads the part that files play in a tool's first sentence.
func (t *definition) filesInWords(acts set) set {
	changes := t.verb()&(writing|changing) != 0 && t.verb()&consuming == 0
	switch {
	case t.buildsFromFile(), t.named("upload"), t.verb()&consuming != 0 && t.summary.into&file == 0:
		return readFiles
	case t.summary.into&file != 0 && !t.onlyLooks(), changes && (acts&writeFiles != 0 || t.summary.from&file != 0):
		return writeFiles
	case acts&readFiles != 0, t.summary.from&file != 0:
		return readFiles
	}
	before, _, single := strings.Cut(t.opening(), " file")
	if acts == 0 && single && t.verb()&(sending|destroying) == 0 && (hasWord(t.opening(), "file") || t.says("project")) {
		if changes || readText(before).has(creating) {
			return writeFiles
		}
		return readFiles // whatever it does with the file, it reads it
	}
	return acts.when(!t.onlyLooks())
}
