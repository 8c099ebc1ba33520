package code

import (
	"strings"
	"sync"
)

// sensitive maps a qualified name, or "module.*" for all of a module, to its reach.
var sensitive = sync.OnceValue(func() map[string]string {
	reach := map[string]string{}
	for _, group := range []struct{ reach, prefix, names string }{
		{"exec", "child_process.", "exec execSync execFile execFileSync spawn spawnSync fork"},
		{"exec", "", "execa.* cross-spawn.* shelljs.* node-pty.* zx.* Bun.spawn Bun.spawnSync Deno.Command Deno.run " +
			"process.execve process.dlopen"},
		{"eval", "", "eval Function vm.runInThisContext vm.runInNewContext vm.runInContext vm.compileFunction " +
			"vm.Script"},
		{"read_files", "fs.", "readFile readFileSync createReadStream readdir readdirSync opendir opendirSync open " +
			"openSync glob globSync readJson readJsonSync"},
		{"write_files", "fs.", "writeFile writeFileSync appendFile appendFileSync createWriteStream unlink " +
			"unlinkSync rm rmSync rmdir rmdirSync rename renameSync " +
			"copyFile copyFileSync cp cpSync chmod chmodSync symlink symlinkSync truncate truncateSync outputFile " +
			"writeJson remove"},
		{"network", "", "fetch WebSocket XMLHttpRequest EventSource http.request http.get https.request https.get " +
			"http2.connect net.connect net.createConnection " +
			"net.Socket tls.connect dgram.createSocket dns.lookup dns.resolve dns.resolve4 dns.resolveTxt axios.* " +
			"node-fetch.* cross-fetch.* got.* ky.* undici.* superagent.* ws.* nodemailer.*"},
		{"database", "", "pg.* postgres.* mysql.* mysql2.* mariadb.* mssql.* sqlite.* sqlite3.* better-sqlite3.* " +
			"mongodb.* mongoose.* redis.* ioredis.* knex.*"},

		{"exec", "subprocess.", "run call check_call check_output Popen getoutput getstatusoutput"},
		{"exec", "os.", "system popen execl execle execlp execv execve execvp execvpe spawnl spawnlp spawnv spawnvp " +
			"posix_spawn posix_spawnp startfile"},
		{"exec", "", "asyncio.create_subprocess_exec asyncio.create_subprocess_shell anyio.run_process " +
			"anyio.open_process pty.spawn pexpect.* ctypes.CDLL"},
		{"eval", "", "exec pickle.load pickle.loads marshal.loads runpy.run_path"},
		{"read_files", "", "open io.open aiofiles.open os.listdir os.scandir os.walk glob.glob glob.iglob"},
		{"read_files", "pathlib.Path.", "read_text read_bytes iterdir rglob"},
		{"write_files", "", "open(w) os.remove os.unlink os.rename os.replace os.rmdir os.chmod os.symlink " +
			"shutil.rmtree shutil.move shutil.copy shutil.copy2 shutil.copyfile shutil.copytree"},
		{"write_files", "pathlib.Path.", "write_text write_bytes unlink symlink_to"},
		{"network", "", "requests.* httpx.* aiohttp.* urllib3.* websockets.* paramiko.* smtplib.* ftplib.* " +
			"urllib.request.urlopen urllib.request.urlretrieve " +
			"http.client.HTTPConnection http.client.HTTPSConnection socket.socket socket.create_connection " +
			"socket.gethostbyname asyncio.open_connection"},
		{"database", "", "psycopg.* psycopg2.* asyncpg.* pymysql.* aiomysql.* aiosqlite.* pyodbc.* duckdb.* " +
			"sqlalchemy.* pymongo.*"},
	} {
		for name := range strings.FieldsSeq(group.names) {
			reach[group.prefix+name] = group.reach
		}
	}
	return reach
})

// reachOf returns what calling a qualified name can reach, or "".
func reachOf(api string) string {
	module, _, _ := strings.Cut(api, ".")
	if reach, ok := sensitive()[module+".*"]; ok {
		return reach
	}
	return sensitive()[api]
}

// canonicalAPI names a library by its module alone: which of its functions is
// called makes no difference to what it reaches.
func canonicalAPI(api string) string {
	if module, _, _ := strings.Cut(api, "."); sensitive()[module+".*"] != "" {
		return module
	}
	return api
}

// moduleName gives one name to the spellings and drop-in replacements of a module.
func moduleName(specifier string) string {
	switch name := packageOf(strings.TrimPrefix(specifier, "node:")); name {
	case "fs-extra", "graceful-fs":
		return "fs"
	default:
		return name
	}
}

// builtIn reports whether a name is that of a sensitive module of Node.js.
func builtIn(name string) bool {
	switch name {
	case "child_process", "fs", "vm", "http", "https", "http2", "net", "tls", "dgram", "dns":
		return true
	}
	return false
}
