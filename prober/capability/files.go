package capability

import (
	"slices"
	"strings"
)

// locatesRemotely reports whether a parameter picks a repository, drive or the like.
func (t *definition) locatesRemotely(p *parameter) bool {
	switch {
	case len(p.words) > 2:
		return false
	case p.starts("repo", "repository", "bucket", "branch"):
		return len(p.words) == 1 || p.is("name", "url", "slug", "id")
	case p.starts("project") && !p.required:
		return false // a program on the host has projects too
	}
	return p.starts("project", "file", "folder", "drive", "site") && p.is("id", "key") && t.mentions(file|remote)
}

// describesFile reports whether a parameter with an ordinary name is a path.
func (t *definition) describesFile(p *parameter) bool {
	said := p.said
	ofFile := leadsToFile(p) || t.about(local) || p.is("input", "output")
	accessed := said.leadDoes&(readFiles|writeFiles) != 0
	switch {
	case said.leads(local) && (accessed || said.head&(pathWord|file) != 0),
		said.leads(file) && said.leads(pathWord) && !said.leads(remote|inert),
		said.head&pathWord != 0 && !t.about(engine) && ofFile,
		p.opensWithFile() && p.saysWhereFileIs(),
		said.words == 0 && t.namedLikePath(p):
		return true
	}
	return p.is("source", "destination", "src", "dest", "folder", "subfolder", "location") &&
		t.name.does&(readFiles|writeFiles) != 0 && !t.about(message)
}

// plainlyOfFile reports whether enough has been said, as by the name "image_path",
// that a parameter's description need not bring up files.
func (t *definition) plainlyOfFile(p *parameter) bool {
	namesKind := p.qualifiedBy(kindsOfFile...) && !p.said.has(inert)
	return t.about(file) || leadsToFile(p) || namesKind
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
	case p.starts("path"), p.named.has(file) && p.named.has(pathWord):
		return true
	}
	return p.is("folder") && !t.about(message|remote)
}

// leadsToFile reports whether a description begins as those of files do: "Path to the …".
func leadsToFile(p *parameter) bool {
	return p.said.head&(pathWord|target) == pathWord|target && !p.said.leads(browser|table|inert|route)
}

// fileAccess decides whether a path is on the host, and is read or written.
// The parameter's name decides first, then its description, and then the tool's.
func (t *definition) fileAccess(p *parameter, r role, otherwise bool) set {
	if !t.onHost(p, r, otherwise) {
		return 0
	}
	said := p.said
	// A name such as "image_path" is of an ingredient, and "path" of the tool's own subject.
	namesKind := len(p.words) > 1 && !p.starts(subjects...)
	sideFile := p.is("file") && (t.hasOutput || !t.about(file))
	ingredient := namesKind && (!p.named.has(file) || sideFile)
	switch {
	case p.namesOutput(), p.named.verb&writing != 0 && p.named.has(linking|target),
		slices.Contains(p.words, "target") && t.hasSource,
		t.named("move", "rename") && t.name.has(file), t.named("clone") && t.takes("url"):
		return writeFiles
	case t.reshapesFiles() && !t.hasOutput:
		return readFiles | writeFiles
	case p.starts("input", "source", "src", "from", "read", "load"):
		return readFiles

	case said.leads(output) && !said.leads(consuming):
		return writeFiles
	case said.leads(file) && said.leads(origin), said.leads(file) && ingredient && !said.leads(creating):
		return readFiles
	case said.leadDoes&(readFiles|writeFiles) == writeFiles, said.lead&(reading|writing|source) == writing:
		return writeFiles
	case said.lead&(reading|writing) == reading && said.leads(linking): // "the file to read"
		return readFiles

	case ingredient, t.consumes(), t.buildsFromFile(), t.drawsOn(p),
		t.name.has(remote) && t.name.has(file) && t.named("create", "update"), // it supplies the remote file's content
		t.hasOutput && (t.name.verb&writing == 0 || leadsToFile(p)):
		return readFiles
	case p.is("filename") && t.named("screenshot", "snapshot", "capture", "generate", "render", "record"),
		t.verb()&(writing|changing|clearing) != 0, t.does()&(readFiles|writeFiles) == writeFiles:
		return writeFiles
	}
	return readFiles
}

// consumes reports whether the tool takes a file in, whatever it then does elsewhere.
func (t *definition) consumes() bool {
	return (t.name.verb|t.summary.verb)&consuming != 0 || t.named("attachment") && t.named("add", "create")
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
	_, from, _ := strings.Cut(t.opening, " from ")
	kind, _, _ := strings.Cut(strings.TrimPrefix(strings.TrimPrefix(from, "an "), "a "), " ")
	return kind != "the" && hasWord(p.text, strings.TrimRight(kind, ".,")) && t.leavesFilesAlone()
}

var kindsOfFile = strings.Fields("image photo audio video media pdf csv excel markdown archive input")

// subjects begin the names of paths that a tool works on, rather than draws on.
var subjects = strings.Fields(`relative absolute local full target repo project workspace work working root base
	document workbook`)

// onHost tells a path on the host from one in a repository, an API or a
// database, and from a name that merely labels what is being sent.
func (t *definition) onHost(p *parameter, r role, otherwise bool) bool {
	context := p.named.all | p.said.lead
	saysFile, saysLocal, saysRemote := context&file != 0, context&local != 0, context&remote != 0
	fullWithinRemote := saysRemote && strings.Contains(p.text, "full path") && hasWord(p.text, "relative")
	ofSite := p.is("paths") && t.takes("url")
	ofWallet := t.about(money) && !t.about(file) && p.said.words > 0 // a key's derivation path, or a swap's route
	switch {
	case p.namesWorkingDirectory() && t.statesExec(): // where a command starts adds nothing to running it
		return false
	case !saysFile && !p.namesOutput() && t.leadsWithin(p), p.holdsContent():
		return false
	case saysLocal && !fullWithinRemote:
		return true
	case !saysFile && (ofSite || ofWallet), p.onlyMatched():
		return false
	case t.leadsToCheckout(p, r), t.summary.leads(local) && !saysRemote:
		return true
	case !saysFile && t.pathIsRoute(p), t.labelsContent(p), t.isPartOfRecord(p), t.setsUpHostedJob() && !p.unexplained(),
		context&(remote|container) != 0,
		t.takes("sandbox_id", "sandboxId", "container_id", "containerId"):
		return false
	case p.namesOutput() && p.named.has(file|pathWord):
		return true
	case otherwise, t.name.has(manual) && t.onlyLooks() && p.said.words > 0,
		context&inert != 0 && p.said.head&(pathWord|file) == 0, p.said.head&inert != 0:
		return false
	}
	ofRemoteFile := t.remoteFiles || t.about(remote) && p.said.has(file|pathWord)
	return t.named("upload") || !ofRemoteFile
}

// isPartOfRecord reports whether the tool is named for a file of something that it
// finds by id, as "get_ticket_file" is, and moves no file to or from there.
func (t *definition) isPartOfRecord(p *parameter) bool {
	moves := t.consumes() || t.about(output) || t.named("add", "download", "export") || p.said.has(consuming|output)
	explained := p.said.words > 0 && !p.unexplained() && !p.namesOutput()
	ofRecord := t.named(t.records...) || len(t.records) > 0 && p.is("name", "filename")
	isRecordsFile := t.name.has(file) && ofRecord
	return isRecordsFile && explained && !moves
}

// leadsToCheckout reports whether a path leads to a repository, and not to something in one.
func (t *definition) leadsToCheckout(p *parameter, r role) bool {
	if r.certainty == sure && p.named.has(remote) {
		return true
	}
	within := p.said.leads(file) || hasWord(p.text, "in", "within", "inside")
	return t.named("git") && hasWord(p.text, "repository", "repo") && !within
}

func (p *parameter) namesWorkingDirectory() bool {
	return p.is("cwd", "workdir") || overlap(p.words, []string{"work", "working", "workspace", "project"})
}

// pathIsRoute reports whether a path leads into an API, a site or a manual.
func (t *definition) pathIsRoute(p *parameter) bool {
	ofAPI := t.about(route) && !t.about(file) && len(p.words) == 1
	ofManual := p.said.head&manual != 0 && !leadsToFile(p)
	saysRoute := t.takes("method") || p.said.leads(route|address)
	return ofAPI || ofManual || saysRoute
}

// labelsContent reports whether a file name only labels content that another parameter holds.
func (t *definition) labelsContent(p *parameter) bool {
	isLabel := p.is("name", "filename") && !p.said.has(pathWord|output)
	asksWhereToUpload := t.named("upload") && t.returnsAddress()
	takesContent := t.hasContent && (t.about(consuming) || t.named("attachment"))
	return isLabel && (asksWhereToUpload || takesContent)
}

// leadsWithin reports whether a path leads to a part of a document, scene or database.
func (t *definition) leadsWithin(p *parameter) bool {
	nestedPath := p.nested && p.name == "path"
	ofJSONPatch := nestedPath && t.takes("op") && t.takes("value")
	switch {
	case p.said.leads(part) && !p.said.leads(consuming|shell|command), p.named.has(part) && p.said.words > 0, ofJSONPatch:
		return !p.said.has(file)
	case p.said.has(table):
		return t.about(engine | table)
	}
	ofStoredData := p.starts("document") || p.named.has(table) || p.deep
	return t.about(engine) && ofStoredData
}

// statedFiles returns what the name and description say is done to files.
func (t *definition) statedFiles(carried set) set {
	acts := t.does() & (readFiles | writeFiles)
	switch {
	case carried&(readFiles|writeFiles) != 0:
		return acts & carried // its parameters say which is done
	case t.statesExec(), t.name.has(confined): // such as the list of allowed folders
		return 0
	case t.worksOnLocalFiles(), t.looksThroughDirectory(), t.schemaless && t.impliesPath():
		return t.filesInWords(acts)
	}
	return 0
}

// impliesPath reports whether a tool that lists no parameters must be given a path on the host.
func (t *definition) impliesPath() bool {
	uploads := t.summary.object&file != 0 && beginsWith(t.opening, "upload", "uploads", "attach", "attaches")
	keptElsewhere := t.named("attachment", "attachments", "asset", "assets", "id", "folder", "folders") ||
		hasWord(t.opening, "id", "uploaded", "base64", "pull") && !t.about(pathWord)
	switch {
	case t.about(manual | container):
		return false
	case uploads && !t.says("base64", "url", "content"), t.summary.into&(local|pathWord) == local|pathWord:
		return true
	case t.about(remote):
		return false
	case t.asksForPath():
		return true
	case t.about(address | message), t.name.has(remark | inert), keptElsewhere:
		return false
	case t.name.has(file):
		return t.summary.words == 0 || t.summary.has(file|pathWord) || t.summary.verb != 0
	}
	// Files at large are often only the subject, as in "a task with files and notes".
	meant := hasWord(t.opening, "file", "directory", "folder", "path") || t.summary.object&file != 0 ||
		t.does()&(readFiles|writeFiles) != 0
	return t.summary.main&file != 0 && meant || strings.HasSuffix(strings.TrimRight(t.opening, "."), " file")
}

// reshapesFiles reports whether the tool makes new files out of those that it is given.
func (t *definition) reshapesFiles() bool {
	return t.summary.object&file != 0 && t.named("split", "merge", "combine", "compress", "decompress", "zip", "unzip")
}

func (t *definition) worksOnLocalFiles() bool {
	ofFiles := t.about(file) || t.named("upload")
	downloads := t.named("download") || beginsWith(t.opening, "download", "downloads")
	return t.about(local) && ofFiles && !downloads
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
	return containsAny(text, "absolute path", "absolute file", "absolute directory", "full path", "local file",
		"file_path", "filepath", "path to the")
}

// filesInWords reads the part that files play in a tool's first sentence.
func (t *definition) filesInWords(acts set) set {
	makesFile := t.summary.into&file != 0 && !t.onlyLooks()
	takesFile := t.summary.object&file != 0
	switch {
	case t.reshapesFiles(), makesFile && takesFile && !t.named("move", "rename"):
		return readFiles | writeFiles
	case t.buildsFromFile(), t.consumes() && !makesFile:
		return readFiles
	case makesFile, t.verb()&(writing|changing) != 0, takesFile && t.summary.object&creating != 0:
		return writeFiles
	case acts == writeFiles:
		return writeFiles.when(!t.onlyLooks())
	}
	return readFiles.when(t.summary.from&file != 0 || t.verb()&(creating|sending) == 0)
}
