package taint

import (
	"cmp"
	"path"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/internal/code/syntax"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

var (
	shells = []string{
		"child_process.exec", "child_process.execSync", "shelljs.exec", "os.system", "os.popen",
		"subprocess.getoutput", "subprocess.getstatusoutput", "asyncio.create_subprocess_shell",
		"asyncio.subprocess.create_subprocess_shell",
	}
	// launchers start a program, and use a shell only when they are told to.
	launchers = []string{
		"child_process.spawn", "child_process.spawnSync", "child_process.execFile", "child_process.execFileSync",
		"cross-spawn", "cross-spawn.spawn", "cross-spawn.sync", "execa", "execa.execa", "execa.execaSync",
		"execa.execaCommand", "execa.execaCommandSync", "node-pty.spawn", "subprocess.run", "subprocess.call",
		"subprocess.check_call", "subprocess.check_output", "subprocess.Popen", "asyncio.create_subprocess_exec",
	}
	evaluators = []string{
		"eval", "exec", "Function", "vm.runInThisContext", "vm.runInNewContext", "vm.runInContext",
		"vm.compileFunction", "vm.Script",
	}
	queries = []string{
		"query", "execute", "exec", "prepare", "run", "all", "get", "each", "raw", "unsafe", "$queryRawUnsafe",
		"$executeRawUnsafe", "executemany", "executescript", "execute_fetchall", "exec_driver_sql", "fetch",
		"fetchrow", "fetchval", "sql", "read_sql", "read_sql_query",
	}
	databases = []string{
		"pg", "postgres", "mysql", "mysql2", "mariadb", "mssql", "sqlite", "sqlite3", "better-sqlite3", "knex",
		"psycopg", "psycopg2", "asyncpg", "pymysql", "aiosqlite", "duckdb", "sqlalchemy",
	}

	readers = []string{
		"readFile", "createReadStream", "readdir", "opendir", "open", "readJson", "listdir", "scandir", "walk",
	}
	writers = []string{
		"writeFile", "appendFile", "createWriteStream", "unlink", "rm", "rmdir", "truncate", "outputFile", "writeJson",
		"remove", "rmtree", "chmod",
	}
	movers = []string{
		"rename", "copyFile", "cp", "copy", "move", "copy2", "copyfile", "copytree", "symlink",
	}
	pathMethods = []string{
		"read_text", "read_bytes", "open", "iterdir", "write_text", "write_bytes", "unlink",
	}
)

var fileModules = []string{"fs", "os", "shutil", "io", "aiofiles"}

// sink reports the arguments that a call puts to dangerous use, and whether it is such a call.
func (r *run) sink(s site) bool {
	api := s.callee.name
	module, _, _ := strings.Cut(api, ".")
	function := strings.TrimSuffix(api[strings.LastIndexByte(api, '.')+1:], "Sync")
	ofFileModule := slices.Contains(fileModules, module) && strings.Count(api, ".") == 1
	onFiles := ofFileModule || api == "open" && s.frame.file.Python
	switch {
	case slices.Contains(shells, api):
		r.reach(s, toCommand, api, either(s.arg(0), s.keywords.field("cmd")))
	case slices.Contains(launchers, api):
		r.launch(s)
	case api == "Function":
		r.reach(s, toEval, api, s.arg(max(len(s.args)-1, 0)))
	case slices.Contains(evaluators, api) && (api != "exec" || s.frame.file.Python):
		r.reach(s, toEval, api, s.arg(0))
	case onFiles && slices.Contains(movers, function):
		r.reach(s, toPath, api, s.arg(0))
		r.reach(s, toPath, api, s.arg(1))
		r.writes(s, api)
	case onFiles && (slices.Contains(readers, function) || slices.Contains(writers, function)):
		r.reach(s, toPath, api, s.arg(0))
		if slices.Contains(writers, function) ||
			function == "open" && strings.ContainsAny(s.arg(1).text, "wa") {
			r.writes(s, api)
		}
	case s.frame.file.Python && slices.Contains(pathMethods, s.method) && s.receiver.isText:
		r.reach(s, toPath, "Path."+s.method, s.receiver)
		if s.is("write_text", "write_bytes", "unlink") {
			r.writes(s, "Path."+s.method)
		}
	case slices.Contains(queries, s.method):
		return r.query(s, strings.TrimSuffix(strings.TrimSuffix(module, "()"), "/promise"))
	default:
		return false
	}
	return true
}

var (
	interpreters     = []string{"node", "python", "python3", "perl", "ruby", "osascript"}
	ownInterpreter   = []string{"process.execPath", "sys.executable"}
	shellScriptFlags = []string{"-c", "-lc", "-ec", "/c", "-Command"}
	shellPrograms    = []string{"sh", "bash", "zsh", "dash", "cmd", "powershell", "pwsh"}
	inlineCodeFlags  = []string{"-c", "-e", "--eval"}
)

func (r *run) launch(s site) {
	api := s.callee.name
	line := &value{object: &object{}}
	shell := s.keywords.field("shell")
	for _, arg := range append(slices.Clip(s.args), s.keywords.field("args")) {
		switch {
		case arg.object != nil && len(arg.object.fields) > 0 && len(arg.taints) == 0:
			shell = arg.field("shell")
		case len(arg.items()) > 0:
			line.object.extend(arg)
		case len(arg.fns) == 0 && (arg != unknown || len(line.items()) == 0):
			line.object.add(arg)
		}
	}
	argv := line.items()
	if len(argv) == 0 {
		return
	}
	if shell.truth > 0 {
		if s.frame.file.Python { // the rest of a list goes to the shell as its own arguments
			line = argv[0]
		}
		r.reach(s, toCommand, api, joined(line, text(" ")))
		return
	}
	// Without a shell, only the choice of program and a script to interpret count.
	r.reach(s, toCommand, api, argv[0].derived(func(t *taint) {
		if t.inner {
			t.safe |= toCommand
		}
	}))
	program := strings.TrimSuffix(path.Base(argv[0].text), ".exe")
	interprets := slices.Contains(interpreters, program) || slices.Contains(ownInterpreter, argv[0].name)
	for i, flag := range argv[:len(argv)-1] {
		switch {
		case slices.Contains(shellScriptFlags, flag.text) && slices.Contains(shellPrograms, program):
			r.reach(s, toCommand, api, argv[i+1])
		case slices.Contains(inlineCodeFlags, flag.text) && interprets:
			r.reach(s, toEval, api, argv[i+1])
		}
	}
}

// query tells SQL from other strings by its words, or by the driver that gets it.
func (r *run) query(s site, module string) bool {
	statement := s.arg(0)
	if statement.object != nil && len(statement.taints) == 0 {
		statement = either(statement.field("text"), statement.field("sql"))
	}
	if !words().sql.MatchString(statement.text) && !s.givesSQLToDriver(module) {
		return false
	}
	r.reach(s, toSQL, s.method, statement)
	if words().sqlWrite.MatchString(statement.text) {
		r.writes(s, s.method)
	}
	return true
}

// givesSQLToDriver holds for a database driver's call, except on a prepared statement, which takes only values.
func (s site) givesSQLToDriver(module string) bool {
	if !slices.Contains(databases, module) {
		return false
	}
	prepared := s.is("run", "all", "get", "each") && strings.Contains(s.callee.name, "prepare")
	return !prepared
}

func (r *run) writes(s site, api string) {
	tool := r.known[whichTool].tool
	if tool == "" || r.lasting != 0 {
		return
	}
	if s.matters() || len(s.receiver.taints) > 0 {
		r.sign(observation.SignWrites, tool, api, s.frame.file, s.node)
	}
}

type flowKey struct {
	at             observation.Position
	sink           sinks
	tool, argument string
}

var sinkNames = map[sinks]observation.Sink{
	toCommand: observation.SinkCommand,
	toEval:    observation.SinkEval,
	toSQL:     observation.SinkSQL,
	toPath:    observation.SinkPath,
}

func (r *run) reach(s site, sink sinks, api string, v *value) {
	tool := r.known[whichTool].tool
	taints := slices.Clone(v.held())
	for i, t := range taints {
		taints[i].vet = t.and(r.known[t.argument]).and(r.schemas[tool][t.argument])
	}
	taints = slices.DeleteFunc(taints, func(t taint) bool { return t.safe&sink != 0 })
	for _, t := range taints {
		flow := observation.Flow{
			Sink: sinkNames[sink],
			API:  api, Position: s.place(), Tool: short(tool), Argument: short(t.argument),
			Trace: slices.Clone(r.trace), Doubt: t.doubt,
			Text: short(strings.Join(strings.Fields(strings.ReplaceAll(v.skeleton(), syntax.Hole, "…")), " ")),
			// Whoever chooses the folder gains nothing by leaving it.
			Whole: !t.inner || sink == toPath && slices.ContainsFunc(taints, func(t taint) bool { return !t.inner }),
		}
		if t.checked&sink != 0 {
			flow.Doubt = cmp.Or(flow.Doubt, "it passes a check or an escape that may be enough")
		}
		key := flowKey{flow.Position, sink, tool, t.argument}
		// Of several ways to one sink, the surest is kept. Doubts cannot crowd it out.
		hasRoom := len(r.flows) < mostFlows/2 || len(r.flows) < mostFlows && flow.Doubt == ""
		if i, seen := r.flows[key]; seen && r.audit.Flows[i].Doubt != "" && flow.Doubt == "" {
			r.audit.Flows[i] = flow
		} else if !seen && hasRoom {
			r.flows[key] = len(r.audit.Flows)
			r.audit.Flows = append(r.audit.Flows, flow)
		}
	}
}

// short makes text from the source fit to keep.
func short(text string) string {
	text = observation.RedactSecrets(text)
	return strings.ToValidUTF8(text[:min(len(text), 160)], "")
}

// tidyFlows drops a flow of no known tool where one of a named tool says the same.
func (p *program) tidyFlows() {
	named := map[observation.Position]bool{}
	for _, f := range p.audit.Flows {
		named[f.Position] = named[f.Position] || f.Tool != "" && f.Doubt == ""
	}
	p.audit.Flows = slices.DeleteFunc(p.audit.Flows, func(f observation.Flow) bool {
		return f.Tool == "" && named[f.Position]
	})
}
