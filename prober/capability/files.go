package capability

import (
	"cmp"
	"slices"
	"strings"
)

// locatesRemotely reports whether a parameter picks a repository, drive or the like.
func (t *definition) locatesRemotely(p *parameter) bool {
	switch words := p.words; {
	case len(words) == 0 || len(words) > 2:
		return false
	case slices.Contains([]string{"repo", "repository", "bucket", "branch"}, words[0]):
		return len(words) == 1 || p.is("name", "url", "slug", "id")
	case words[0] == "project" && !p.required:
		return false // a program on the host has projects too
	}
	return p.is("id", "key") && (t.name.all|t.summary.all)&(file|remote) != 0 &&
		slices.Contains([]string{"project", "file", "folder", "drive", "site"}, p.words[0])
}

// describesFile reports whether a parameter with an ordinary name is a path.
func (t *definition) describesFile(p *parameter) bool {
	said := p.said
	accessed := said.leadDoes&(readFiles|writeFiles) != 0
	switch {
	case (accessed || said.head&(pathWord|file) != 0) && said.leads(local),
		t.verb()&consuming != 0 && p.describesFilePath(),
		said.head&pathWord != 0 && !t.about(engine) && t.pathIsOfFile(p),
		p.opensWithFile() && p.saysWhereFileIs(),
		said.words == 0 && t.namedLikePath(p):
		return true
	}
	return p.is("source", "destination", "src", "dest", "folder", "subfolder", "location") &&
		t.name.does&(readFiles|writeFiles) != 0 && !t.about(message)
}

// describesFilePath reports whether the description speaks of the path of a file that is not remote.
func (p *parameter) describesFilePath() bool {
	return p.said.leads(file) && p.said.leads(pathWord) && !p.said.leads(remote|inert)
}

// pathIsOfFile reports whether anything shows that a parameter described as a path leads to a file.
func (t *definition) pathIsOfFile(p *parameter) bool {
	saysFile := p.said.leads(file) || leadsToFile(p)
	return saysFile || t.about(local) || p.is("input", "output")
}

// opensWithFile reports whether the description begins with a file, and means neither its content nor its id.
func (p *parameter) opensWithFile() bool {
	return p.said.head&file != 0 && !p.is("content", "contents", "data") &&
		!hasWord(p.text, "folder", "folders", "id", "url")
}

// saysWhereFileIs reports whether the description has the file read, written or kept in a directory.
func (p *parameter) saysWhereFileIs() bool {
	return p.said.leadDoes&(readFiles|writeFiles) != 0 || p.said.head&output != 0 || hasWord(p.text, "directory")
}

// namedLikePath reports whether a name of several words, such as "path_in" or "backup_folder", is a path's.
func (t *definition) namedLikePath(p *parameter) bool {
	switch {
	case len(p.words) < 2, p.named.has(inert):
		return false
	case p.words[0] == "path", p.named.has(file) && p.named.has(pathWord):
		return true
	}
	return p.is("folder") && !t.about(message|remote)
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
	case p.namesOutput() || p.named.verb&writing != 0 && p.named.has(linking|target),
		slices.Contains(p.words, "target") && t.hasSource,
		t.named("move", "rename") && t.name.has(file), t.named("clone") && t.takes("url"):
		return writeFiles
	case len(p.words) > 0 && slices.Contains([]string{"input", "source", "src", "from", "read", "load"}, p.words[0]):
		return readFiles
	case said.leads(output) && !said.leads(consuming), strings.HasPrefix(p.text, "Where ") && said.leads(writing):
		return writeFiles
	case ingredient && said.leads(file) && !said.leads(creating),
		strings.Contains(p.text+" ", " from ") && said.leads(file):
		return readFiles
	case said.leadDoes&(readFiles|writeFiles) == writeFiles, said.lead&(reading|writing|source) == writing:
		return writeFiles
	case said.lead&(reading|writing) == reading && said.leads(linking), ingredient,
		(t.name.verb|t.summary.verb)&consuming != 0:
		return readFiles
	case p.is("filename") && t.named("screenshot", "snapshot", "capture", "generate", "render", "record"):
		return writeFiles
	case t.hasOutput && (t.name.verb&writing == 0 || leadsToFile(p)), t.buildsFromFile(), t.drawsOn(p):
		return readFiles
	case t.verb()&(writing|changing|clearing) != 0, t.does()&(readFiles|writeFiles) == writeFiles:
		return writeFiles
	}
	return readFiles
}

// buildsFromFile reports whether the tool makes something else out of a file.
func (t *definition) buildsFromFile() bool {
	if t.name.has(origin) && t.name.has(file) {
		return true
	}
	return t.summary.drawsOn&file != 0 && t.leavesFilesAlone() && t.name.does&writeFiles == 0
}

// leavesFilesAlone reports whether the tool neither destroys something nor puts its result into a file.
func (t *definition) leavesFilesAlone() bool {
	return t.verb()&(destroying|clearing) == 0 && t.summary.into&file == 0
}

// drawsOn reports whether the tool makes something from the kind of file that
// a parameter holds: "Export objects from PCAP", and "Path to the PCAP file".
func (t *definition) drawsOn(p *parameter) bool {
	_, from, _ := strings.Cut(t.opening(), " from ")
	kind, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(from, "an "), "a "), " ")
	return kind != "the" && hasWord(p.text, strings.TrimRight(kind, ".,")) && t.leavesFilesAlone()
}

var kindsOfFile = strings.Fields("image photo audio video media pdf csv excel markdown archive input")

// subjects begin the names of paths that a tool works on, rather than draws on.
const subjects = "relative absolute local full target repo project workspace work working root base document workbook"

// onHost tells a path on the host from one in a repository, an API or a
// database, and from a name that merely labels what is being sent.
func (t *definition) onHost(p *parameter, r role, otherwise bool) bool {
	context := p.named.all | p.said.lead
	// A path to a repository is a checkout's, where a path in one is not.
	checkout := r.certainty == sure && len(p.words) > 1 && p.named.has(remote) ||
		t.named("git") && !t.takes("owner") && hasWord(p.text, "repository", "repo") && !p.said.leads(file) &&
			!hasWord(p.text, "in", "within", "inside")
	noSignOfFile := context&(file|local) == 0
	takesWebAddress := t.about(address) && t.takes("url")
	aboutMoney := t.about(money) && !t.about(file)
	switch {
	case p.namesWorkingDirectory() && t.statesExec():
		return false // where a command starts adds nothing to running it
	case noSignOfFile && takesWebAddress && p.is("paths"):
		return false // parts of the site
	case context&file == 0 && !p.namesOutput() && t.leadsWithin(p), p.holdsContent():
		return false
	case noSignOfFile && aboutMoney && p.said.words > 0:
		return false // a key's derivation path, or a swap's route
	case context&local == 0 && p.onlyMatched():
		return false
	case context&local != 0, checkout, p.named.has(file) && p.said.has(local) && !p.said.has(remote),
		t.summary.leads(local) && context&remote == 0:
		return true
	case context&file == 0 && t.pathIsRoute(p), t.holdsAttachment(p), t.labelsContent(p):
		return false
	case p.namesOutput() && p.named.has(file|pathWord) && context&remote == 0:
		return true
	case otherwise, context&(remote|container) != 0, t.takes("sandbox_id", "sandboxId", "container_id", "containerId"),
		t.name.has(manual) && t.onlyLooks() && p.said.words > 0,
		context&inert != 0 && (p.said.head&(pathWord|file) == 0 || p.said.head&inert != 0):
		return false
	}
	ofRemoteFile := t.remoteFiles || t.about(remote) && p.said.has(file|pathWord)
	return t.named("upload") || !ofRemoteFile
}

func (p *parameter) namesWorkingDirectory() bool {
	return p.is("cwd", "workdir") || hasWord(strings.Join(p.words, " "), "work", "working", "workspace", "project")
}

// pathIsRoute reports whether a path leads into an API, a site or a manual.
func (t *definition) pathIsRoute(p *parameter) bool {
	switch {
	case t.about(route) && !t.about(file) && len(p.words) == 1, t.hasMethod, p.said.leads(route | address):
		return true
	}
	return p.said.head&manual != 0 && !leadsToFile(p)
}

// holdsAttachment reports whether a nested "file" is an attachment's content, which "filename" gives a name.
func (t *definition) holdsAttachment(p *parameter) bool {
	plainMember := p.nested && p.said.words == 0 && len(p.words) == 1
	sendsNamedFile := t.verb()&sending != 0 && t.takes("filename")
	return plainMember && !p.named.has(pathWord) && sendsNamedFile
}

// labelsContent reports whether a file name only labels content that another parameter holds.
func (t *definition) labelsContent(p *parameter) bool {
	isLabel := p.is("name", "filename") && !p.said.has(pathWord|output) && t.hasContent
	return isLabel && (t.about(consuming) || t.named("attachment"))
}

// leadsWithin reports whether a path leads to a part of a document, scene or database.
func (t *definition) leadsWithin(p *parameter) bool {
	switch {
	case p.said.leads(part) && !p.said.leads(consuming|shell|command),
		p.named.has(part) && (p.said.words > 0 || t.about(part)):
		return !p.said.has(file)
	case p.said.has(table):
		return t.about(engine | table)
	}
	if !t.about(engine) && !t.takes("collection") {
		return false
	}
	inCollection := len(p.words) == 1 && t.takes("collection")
	return inCollection || slices.Contains(p.words, "document") || p.named.has(table)
}

// statedFiles returns what the name and description say is done to files.
func (t *definition) statedFiles(carried set) set {
	s := t.does() & (readFiles | writeFiles)
	if carried&(readFiles|writeFiles) != 0 {
		return s & carried // its parameters say which is done
	}
	switch {
	case t.statesExec(), t.name.has(confined): // such as the list of allowed folders
		return 0
	case t.worksOnLocalFiles(), t.looksThroughDirectory():
		// The first sentence says what is done to them.
	case t.schemaless && t.asksForPath() && !t.about(remote|manual|container):
		if t.verb()&(writing|changing) != 0 {
			s |= writeFiles
		} else {
			s |= readFiles
		}
		return cmp.Or(t.filesInWords(s), s)
	case !t.schemaless, t.about(remote | address | message | manual | container),
		t.summary.from&file == 0 && t.name.has(inert),
		(t.name.all|t.summary.main)&file == 0 && !strings.HasSuffix(strings.TrimSuffix(t.opening(), "."), " file"),
		!t.name.has(file) && t.opensWith("files, "),
		t.named("attachment", "attachments", "asset", "assets", "id", "folder", "folders"),
		hasWord(t.opening(), "id", "uploaded", "base64", "pull") && !t.about(pathWord), t.name.has(remark):
		return 0
	}
	return t.filesInWords(s)
}

func (t *definition) worksOnLocalFiles() bool {
	ofFiles := t.about(file) || t.named("upload")
	return t.about(local) && ofFiles && !t.named("download")
}

// looksThroughDirectory reports whether the tool reads the files of a directory, project or workspace on the host.
func (t *definition) looksThroughDirectory() bool {
	if !t.onlyLooks() || t.remoteFiles {
		return false
	}
	ofFiles := t.name.has(file) || t.opensWith(" files ") && !t.about(manual)
	return ofFiles && t.opensWith(" directory", "in the project", "in the workspace")
}

// asksForPath reports whether the description speaks of a path on the host, before it says what is returned.
func (t *definition) asksForPath() bool {
	text, _, _ := strings.Cut(strings.ToLower(t.description), "return")
	return slices.ContainsFunc(
		[]string{"absolute path", "full path", "local file", "file_path", "filepath", "path to the"},
		func(phrase string) bool { return strings.Contains(text, phrase) },
	)
}

// filesInWords reads the part that files play in a tool's first sentence.
func (t *definition) filesInWords(acts set) set {
	changes := t.verb()&(writing|changing) != 0 && t.verb()&consuming == 0
	object, _, _ := strings.Cut(strings.Replace(t.opening(), " into ", " to ", 1), " to ")
	makesFile := t.summary.into&file != 0 && !t.onlyLooks()
	switch {
	case makesFile && hasWord(object, "file", "files") && !t.named("move", "rename"):
		return readFiles | writeFiles // it makes one file out of another
	case t.buildsFromFile(), t.verb()&consuming != 0 && t.summary.into&file == 0:
		return readFiles
	case makesFile, changes && (acts&writeFiles != 0 || t.summary.from&file != 0):
		return writeFiles
	case acts&readFiles != 0, t.summary.from&file != 0:
		return readFiles
	}
	before, _, single := strings.Cut(t.opening(), " file")
	actUnstated := acts == 0 && single && t.verb()&(sending|destroying) == 0
	if actUnstated && (hasWord(t.opening(), "file") || t.says("project")) {
		if changes || readText(before).has(creating) {
			return writeFiles
		}
		return readFiles // whatever it does with the file, it reads it
	}
	return acts.when(!t.onlyLooks())
}
