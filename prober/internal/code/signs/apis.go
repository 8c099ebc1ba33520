package signs

import "strings"

// What an API reaches.
const (
	execs    = "exec"
	connects = "network"
	evals    = "eval"
)

var reaches = func() map[string]string {
	reach := map[string]string{}
	for _, group := range []struct{ reach, prefixes, names string }{
		{execs, "child_process.", "exec execSync execFile execFileSync spawn spawnSync fork"},
		{execs, "", "execa execa.execa execa.execaSync execa.execaCommand cross-spawn cross-spawn.sync shelljs.exec " +
			"node-pty.spawn Bun.spawn Bun.spawnSync pty.spawn pexpect.spawn asyncio.create_subprocess_exec " +
			"asyncio.create_subprocess_shell anyio.run_process anyio.open_process"},
		{execs, "subprocess.", "run call check_call check_output Popen getoutput getstatusoutput"},
		{execs, "os.", "system popen execl execlp execv execve execvp spawnl spawnlp spawnv spawnvp posix_spawn"},

		{evals, "", "eval exec Function vm.runInThisContext vm.runInNewContext vm.runInContext vm.compileFunction " +
			"vm.Script worker_threads.Worker"},

		{connects, "", "fetch node-fetch cross-fetch undici.fetch undici.request axios got ky WebSocket ws ws.WebSocket " +
			"XMLHttpRequest navigator.sendBeacon http.request http.get https.request https.get http2.connect " +
			"urllib.request.urlopen urllib.request.urlretrieve urllib.request.build_opener().open " +
			"http.client.HTTPConnection http.client.HTTPSConnection websockets.connect smtplib.SMTP smtplib.SMTP_SSL " +
			"ftplib.FTP socket.gethostbyname socket.getaddrinfo dns.resolver.resolve"},
		{connects, "", socketAPIs},
		{connects, "dns. dns.Resolver().", "lookup resolve resolve4 resolve6 resolveTxt resolveAny"},
		{connects, "axios. axios.create(). got. ky. superagent. requests. requests.Session(). requests.session(). httpx. " +
			"httpx2. httpx2.Client(). httpx2.AsyncClient(). " +
			"httpx.Client(). httpx.AsyncClient(). aiohttp.ClientSession(). urllib3. urllib3.PoolManager().",
			"get post put patch delete request stream"},
	} {
		for prefix := range strings.SplitSeq(group.prefixes, " ") {
			for name := range strings.FieldsSeq(group.names) {
				reach[prefix+name] = group.reach
			}
		}
	}
	return reach
}()

const socketAPIs = "net.connect net.createConnection net.Socket tls.connect dgram.createSocket socket.socket " +
	"socket.create_connection asyncio.open_connection"

func reachOf(api string) string {
	if api == "" {
		return ""
	}
	return reaches[api]
}

// The rest are known by their last name alone, since a bundler renames their modules.
var (
	sockets        = wordSet(socketAPIs)
	sensitiveNames = wordSet("child_process http https net tls dns dgram vm fs os subprocess socket urllib.request " +
		"requests pty eval exec execSync spawn system popen Popen Function fetch request urlopen env environ")

	httpClients = wordSet("requests httpx httpx2 aiohttp urllib3 axios node-fetch cross-fetch got undici ky superagent")

	// These take the path first.
	readers = wordSet("readFile readFileSync createReadStream readJson readJsonSync readJSON readJSONSync readTextFile")
	listers = wordSet("readdir readdirSync listdir scandir walk glob globSync iglob iterdir rglob")
	writers = wordSet("writeFile writeFileSync appendFile appendFileSync createWriteStream outputFile outputFileSync " +
		"writeJson writeJsonSync writeJSON outputJson writeTextFile")
	copiers = wordSet("copyFile copyFileSync cp cpSync copySync copy copy2 copyfile copytree rename renameSync move " +
		"symlink symlinkSync")
	removers = wordSet(
		"rm rmSync rmdir rmdirSync rmtree rimraf rimrafSync removeSync emptyDir emptyDirSync unlink unlinkSync",
	)

	// senders are the methods of a connection that send their arguments.
	senders = wordSet("write end send sendall sendto request sendmail send_message storbinary connect open")
	// collectors are the methods that add their arguments to their object.
	collectors  = wordSet("push unshift append extend add set update setdefault insert write writestr")
	serialisers = wordSet("stringify dumps dump str repr urlencode URLSearchParams pformat")

	// samePath holds the functions whose result is the same string, path or list as they were given.
	samePath = wordSet("toString decode encode trim strip rstrip expanduser expandvars abspath realpath realpathSync " +
		"normpath normalize resolve absolute fspath as_posix str String bytes bytearray from URL Request untildify " +
		"list tuple sorted set Set freeze values entries items filter find slice flat concat split map next iter " +
		"enumerate reversed compile all catch finally")
	// sameContent holds the further ones whose result holds all that they were given.
	sameContent = wordSet("stringify dumps repr urlencode URLSearchParams b64encode urlsafe_b64encode b32encode hexlify " +
		"hex btoa encodeURIComponent encodeURI quote quote_plus gzipSync deflateSync compress read readlines getvalue " +
		"text json arrayBuffer buffer recv readline dict copy deepcopy assign fromEntries keys Blob BytesIO update " +
		"final encrypt publicEncrypt replace replaceAll substring substr toLowerCase lower format fileno makefile")
	// wrappers return the module or function that they are given.
	wrappers = wordSet("promisify __toESM __importDefault __importStar _interopRequireDefault _interopRequireWildcard " +
		"_interopDefault _interopDefaultLegacy _interopNamespace _interopNamespaceDefault")
)
