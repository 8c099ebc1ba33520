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
		{"exec", "", "execa.* cross-spawn.* shelljs.* node-pty.* zx.* Bun.spawn Bun.spawnSync Deno.Command Deno.run process.execve process.dlopen"},
		{"eval", "", "eval Function vm.runInThisContext vm.runInNewContext vm.runInContext vm.compileFunction vm.Script"},
		{"read_files", "fs.", "readFile readFileSync createReadStream readdir readdirSync opendir opendirSync open openSync glob globSync readJson readJsonSync"},
		{"write_files", "fs.", "writeFile writeFileSync appendFile appendFileSync createWriteStream unlink unlinkSync rm rmSync rmdir rmdirSync rename renameSync " +
			"copyFile copyFileSync cp cpSync chmod chmodSync symlink symlinkSync truncate truncateSync outputFile writeJson remove"},
		{"network", "", "fetch WebSocket XMLHttpRequest EventSource http.request http.get https.request https.get http2.connect net.connect net.createConnection " +
			"net.Socket tls.connect dgram.createSocket dns.lookup dns.resolve dns.resolve4 dns.resolveTxt axios.* node-fetch.* cross-fetch.* got.* ky.* undici.* superagent.* ws.* nodemailer.*"},
		{"database", "", "pg.* postgres.* mysql.* mysql2.* mariadb.* mssql.* sqlite.* sqlite3.* better-sqlite3.* mongodb.* mongoose.* redis.* ioredis.* knex.*"},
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
