package capability

import (
	"strings"
	"sync"
)

// concept is a set of meanings. One word can have several.
type concept uint64

const (
	running concept = 1 << iota
	starting
	reading
	writing
	changing   // alters the thing that it is given, in place
	consuming  // takes a file in, whatever it then does elsewhere
	converting // works on the text that it is given, and goes nowhere
	fetching
	sending
	creating
	destroying
	dropping    // destruction, when it is done to what a computer holds
	clearing    // destruction, when it is the tool's own verb
	overwriting // replaces the whole of something, wherever it is said
	querying
	launching
	telling // gives an answer, and touches nothing

	shell
	command
	code
	language // of programming
	program
	arguments
	file
	pathWord
	address
	database
	engine // a database product, or its language
	table
	part // of a document or scene, which has a path that is no file's
	message
	remark // a message when it is posted
	recipient
	secret
	held // by a computer, as a rose bush is not

	local     // on the machine that runs the server
	remote    // kept by some other service
	browser   // within a web page
	elsewhere // commands that are not the host's
	builds    // a CI service
	container
	confined
	unlimited
	inert    // a value that is kept or matched, not acted on
	vague    // says nothing of what a value is for
	manual   // text about a thing, rather than the thing
	route    // a part of an API
	money    // what a wallet holds and pays
	output   // where a result goes
	granting // of access

	negation
	contrast   // ends a negation
	joining    // lets another verb follow
	linking    // lets a verb follow its object: "command to run"
	source     // "from"
	origin     // a source that is drawn on rather than worked in
	target     // "into"
	listing    // "such as"
	determiner // shows that the word before it was a verb: "email the customer"
	suggestion // starts advice about another tool
	advising   // says that what follows is a subject, and is not done
	keeping    // says where the tool keeps things for itself: "cached in"
	internally // makes its clause one about how the tool works
	pairHead   // begins a pair of words that has a meaning of its own

	verbs = running | reading | writing | changing | consuming | converting | sending | creating | destroying |
		clearing | querying | telling
	// machinery is what a tool may be built on without offering it to the caller.
	machinery = database | engine | table | file | pathWord | local | shell | command | code | language
)

// entry gives some words a meaning.
type entry struct {
	concept concept
	words   string
}

// inflected holds words, and pairs of words, that also count with their regular endings.
var inflected = []entry{
	{running, "run ran execute exec execution eval evaluate spawn interpret"},
	{starting, "start launch invoke issue interact send pass hand pipe"},
	{reading, `read get list load open view search cat show return upload attach import find grep glob retrieve inspect
		scan parse tail watch include dump print reveal browse access fetch analyze analyse analysis describe check
		count obtain display preview compare detect summarize summarise validate verify info stat`},
	{writing, `write written wrote writer save create edit append move copy rename delete remove overwrite export store
		download modify replace patch update erase put make rewrite mkdir touch chmod chown`},
	{changing, `add insert set apply format merge unmerge commit reset init initialize checkout stage unstage sort fill
		protect change fix repair annotate extend ensure refactor highlight`},
	{consuming, "upload attach import send deploy install ingest load transcribe play submit publish"},
	{converting, `encode decode escape unescape slugify defang beautify prettify minify normalize convert explain
		validate verify sign hash translate lint`},
	{fetching, `fetch download request navigate visit crawl scrape browse call post send sent forward upload load open
		retrieve extract connect ping read deliver push clone contact notify import pull make`},
	{sending, `send sent post reply forward notify publish deliver dispatch broadcast transmit mirror relay upload sync
		share copy submit route receive retweet`},
	{creating, "create add generate regenerate register issue rotate new"},
	{destroying, `delete deletion remove destroy erase purge wipe overwrite discard revoke uninstall irreversibly unlink
		deregister unregister del expunge`},
	{dropping, "drop prune kill terminate truncate cleanup"},
	{held, `data record row column index schema key entry log cache memory history message file directory
		table collection database db partition constraint trigger user role backup snapshot version git stash
		worktree image container volume network process pid session job task thread query connection instance vm pod
		node cluster server sandbox workflow execution app terminal shell window pane resource unused stale`},
	{telling, "advise suggest recommend calculate compute estimate predict identify say tell look lookup"},
	{clearing, "clear remove trash empty"},
	{querying, "query select insert aggregate apply"},
	{launching, "start launch open"},
	{program, "program application app binary"},
	{arguments, "argument arg argv"},
	{language | code, `python javascript js typescript ruby perl lua php lisp elisp gdscript extendscript maxscript
		vbscript`},
	{shell, "shell bash zsh sh powershell pwsh terminal subprocess repl applescript osascript executable cmdline"},
	{command, "command cmd program process binary"},
	{code, "code script snippet"},
	{file, "file directory folder subfolder subdirectory dir filesystem filename filepath dockerfile"},
	{pathWord, "path"},
	{address, "url uri http https webhook endpoint website webpage internet hostname callback"},
	{database, "database db"},
	{database | engine, `sql sqlite postgres postgresql pg mysql mariadb mssql mongodb mongo redis cypher clickhouse
		bigquery duckdb dynamodb firestore neo4j cassandra couchbase couchdb snowflake redshift influxdb firebird trino
		cosmosdb spanner memgraph cockroachdb tidb starrocks teradata valkey surrealdb arangodb ddl dml sparql
		timescaledb questdb scylladb greptimedb singlestore oceanbase falkordb pgvector gremlin plsql nosql
		mysqlsh mongosh mongod psql tsql sqlserver db2 libsql cosmos turso motherduck hive presto vertica sybase
		memcached tdengine iotdb kusto promql esql dax soql sosl kql aql cql n1ql athena hbase druid pinot hologres polardb
		planetscale hogql hset hget hgetall hdel lpush rpush lpop rpop lrange sadd srem smembers zadd
		zrange zrem xadd xrange xread xdel xack`},
	{table, "table collection"},
	{part, "node element object gameobject actor layer symbol field property"},
	{message, `message msg email mail sms notification tweet dm announcement reminder invitation slack discord telegram
		whatsapp`},
	{remark, "comment reply"},
	{recipient, "recipient bcc cc addressee mailbox"},
	{secret, `password passwd passphrase secret credential apikey apitoken clientsecret keychain mnemonic bearer
		api+key private+key priv+key access+key ssh+key signing+key license+key setup+key auth+key deploy+key secret+key
		encryption+key decryption+key encrypt+key decrypt+key sdk+key client+key master+key account+key
		access+token api+token auth+token session+token refresh+token oauth+token personal+token admin+token bot+token
		authentication+token deployment+token deploy+token dev+token share+token jwt+token authentication+ticket
		session+cookie basic+auth basic+authentication authorization+code seed+phrase recovery+phrase
		environment+variable env+var connection+string`},
	{local, "local locally host machine filesystem absolute computer workstation cwd rce"},
	{remote, `repository repo github gitlab gitee bitbucket drive bucket s3 dropbox figma cloud remote wiki sharepoint
		onedrive gist notion confluence artifact`},
	{browser, "page browser tab dom element devtools webpage"},
	{elsewhere, `pipeline workflow cluster lambda edge remote cloud voice slash palette editor game player bot minecraft
		salesforce`},
	{builds | elsewhere, "ci cicd jenkins circleci buildkite travis teamcity runner"},
	{container, "container pod sandbox ssh vm"},
	{confined, `allowed allowlist allowlisted whitelist whitelisted restricted confined sandbox permitted approved
		predefined preconfigured`},
	{unlimited, "any arbitrary anywhere unrestricted"},
	{inert, `category breadcrumb jsonpath xpath dotted dot menu label filter match display shown cite citation avatar
		icon logo homepage thumbnail cover profile taxonomy hierarchy pagination paging cursor slug screenplay alphabet
		cyrillic narration dialogue referer referrer`},
	{vague, `optional option hint internal reserved advanced compatibility diagnostic debug extra additional tune legacy
		misc miscellaneous unused setting override auxiliary step`},
	{manual, "docs documentation guide tutorial example instruction skill"},
	{route, "endpoint api rest openapi swagger route"},
	{money, "wallet transfer payment eth erc20 nft coin ens swap blockchain transaction deposit withdraw crypto " +
		"cryptocurrency price"},
	{output, "output out dest destination save"},
	{granting, "auth authenticate authentication authorization authorize login oauth jwt bearer"},
}

// exact holds words and pairs of words that count only as they are written.
var exact = []entry{
	{negation, "not never no without cannot nor neither instead rather unlike nothing don't doesn't won't can't " +
		"isn't avoid"},
	{advising | manual, "how+to advice tips guidance"},
	{manual, "knowledge+base"},
	{part, "scene+root scene+tree"},
	{writing | overwriting, `full+replacement full+replace complete+replacement complete+replace fully+replace
		fully+replaces completely+replace completely+replaces document+replacement be+overwritten rewrites+entire
		replaces+existing replacing+existing replaces+all`},
	{keeping, "cached indexed backed powered built implemented persisted kept live lives is+stored are+stored"},
	{internally, "internally the+hood the+scenes"},
	{contrast, "but however then to+use"},
	{joining, "and or also will can tool"},
	{linking, "to be is are gets that which"},
	{source, "from via at in of for on using given specified provided within across with by"},
	{origin, "from using"},
	{target, "to into"},
	{listing, "such+as including"},
	{determiner, "a an the"},
	{sending, "reported logged streamed collected transferred exported backed+up back+up replicated beamed"},
	{suggestion, "use see prefer try"},
	{shell | command, "shell+pipeline bash+pipeline unix+pipeline"},
	{shell, "command+line system+command system+commands os+command child+process"},
	{address | browser, "web+page web+pages"},
	{route, "http+api this+endpoint"},
	{builds | elsewhere, `github+actions build+pipeline release+pipeline deployment+pipeline gitlab+pipeline
		azure+pipelines pipeline+job pipeline+run`},
	{database | engine, `partition+key foreign+key foreign+keys stored+procedure stored+procedures materialized+view
		slow+queries slow+query row+level sorted+set consumer+group oracle+database d1+database
		supabase+database vector+database select+statement`},
	{address, `web+address web+site web+request external+server remote+server external+service any+link given+link
		link+given any+site target+host remote+host host+and host+or`},
	{recipient, "email+address email+addresses mail+address phone+number blind+copy carbon+copy hidden+copy"},
	{local | file, "to+disk on+disk from+disk local+disk file+system working+directory home+directory"},
	{local | pathWord, "full+path"},
	{remote, "document+root website+root site+root"},
	{file | pathWord, "specified+path specified+paths given+path given+paths folder+path"},
	{local, "server+process operating+system"},
	{confined, `only+within only+inside only+under limited+to folder+only directory+only workspace+only project+only
		hosts+only domains+only site+only`},
	{inert, `status+code source+code error+code exit+code qr+code code+review code+search country+code postal+code
		zip+code area+code currency+code language+code product+code discount+code promo+code coupon+code voucher+code
		verification+code json+path key+path name+path import+path secret+scanning file+type file+types file+format
		file+formats file+id file+key file+size folder+id error+message commit+message url+pattern
		cookie+path mount+path file+extension file+extensions sql+injection npm+ci sql+cache sqlite+cache sqlite+index
		area+path iteration+path temporary+file temporary+files sort+dir order+dir key+id token+id secret+id`},
}

// lexicon maps a lower-case word, or two joined by "+", to its meanings.
var lexicon = sync.OnceValue(func() map[string]concept {
	words := map[string]concept{}
	add := func(w string, meaning concept) {
		words[w] |= meaning
		if first, _, paired := strings.Cut(w, "+"); paired {
			words[first] |= pairHead
		}
	}
	for _, entry := range inflected {
		for w := range strings.FieldsSeq(entry.words) {
			for _, form := range forms(w) {
				add(form, entry.concept)
			}
		}
	}
	for _, entry := range exact {
		for w := range strings.FieldsSeq(entry.words) {
			add(w, entry.concept)
		}
	}
	// These endings make other words: a listing is not an act of reading.
	for _, w := range strings.Fields(`processed processing coded coding filed filing shed deleted removed dropped
		terminated truncated discarded revoked cleared issues hosted programming outed news staged
		unstaged commits formats killed pruned killing pruning`) {
		delete(words, w)
	}
	words["running"], words["setting"], words["settings"] = starting, vague, vague
	words["hosting"] = remote | elsewhere
	return words
})

// forms over-generates: a form that is not English never occurs.
func forms(w string) []string {
	last, stem := w[len(w)-1:], w[:len(w)-1]
	switch {
	case len(w) < 3:
		return []string{w}
	case last == "e":
		return []string{w, w + "s", w + "d", stem + "ing"}
	case last == "y":
		return []string{w, w + "s", stem + "ies", stem + "ied", w + "ing"}
	}
	return []string{w, w + "s", w + "es", w + "ed", w + "ing", w + last + "ed", w + last + "ing"}
}

// acts says which verb, done to which object, amounts to which capability.
var acts = []struct {
	verb, object concept
	capability   set
}{
	{running, shell | command | code, exec},
	{starting, shell, exec},
	{reading, file, readFiles},
	{writing, file, writeFiles},
	{fetching, address, network},
	{running | querying, database, databases},
	{sending, message | recipient, sendMessages},
	{reading | creating, secret, credentials},
}

// topics are the words that bring a capability up, whatever is said of it.
var topics = []struct {
	capability set
	words      concept
}{
	{exec, shell},
	{readFiles | writeFiles, file},
	{network, address},
	{databases, database},
	{sendMessages, recipient},
	{credentials, secret},
}

// role is what a parameter's name suggests that it carries.
type role struct {
	capability set
	certainty  certainty
}

// certainty says how surely a name means its role.
type certainty uint8

const (
	sure     certainty = iota
	usual              // it does, unless its description gives another meaning
	doubtful           // it does only if its description gives no meaning at all
)

// roles maps the last word of a parameter's name, or the last two, to its role.
var roles = sync.OnceValue(func() map[string]role {
	byName := map[string]role{}
	for r, names := range map[role]string{
		{exec, sure}: `command cmd cmdline commandline command+line shell exec execute executable argv bash powershell
			eval subprocess spawn shell+code bash+script pre+exec post+exec exec+before exec+after
			shell+args shell+script python+code js+code run+before run+after pre+run post+run`,
		{exec, usual}:    "script interpreter",
		{exec, doubtful}: "program binary hook run",
		{readFiles, sure}: `filepath file+path local+path local+file absolute+path cwd workdir output+path output+file
			output+dir save+path save+to write+to repo+path project+root repo+root workspace+root`,
		{readFiles, usual}: "path file filename file+name dir directory save+as read+from load+from",
		{network, sure}: `webhook callback callback+url webhook+url notify+url forward+url post+to upload+to proxy
			remote+host target+host remote+server remote+ip`,
		{network, usual}: `url uri endpoint hostname mirror+to export+to sync+to report+to relay+to push+to backup+to
			stream+to fetch+from`,
		{network, doubtful}: "host relays",
		{databases, sure}:   "sql sql+query sql+statement dsn connection+string",
		{sendMessages, sure}: `bcc cc forward+to copy+to send+to mail+to email+to notify+email forward+email bcc+address
			cc+address bcc+email forward+address`,
		{sendMessages, usual}: "recipient recipient+email share+with deliver+to notify+address notify+phone sms+to",
	} {
		for name := range strings.FieldsSeq(names) {
			byName[name], byName[name+"s"] = r, r
		}
	}
	byName["directories"] = byName["directory"]
	return byName
})

// guarded holds the names of parameters that give no capability by themselves
// but decide how far one goes, so that their constraints matter.
var guarded = sync.OnceValue(func() map[string]bool {
	names := map[string]bool{}
	for name := range strings.FieldsSeq(`amount role scope permission privilege table database schema domain origin port
		channel bucket folder root arg argument flag env environment header to destination target email address phone
		statement code link site server`) {
		names[name], names[name+"s"] = true, true
	}
	return names
})
