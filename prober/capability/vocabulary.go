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
	fetching
	sending
	destroying
	dropping // destruction, except in a browser
	querying
	launching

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
	message
	recipient
	secret

	local     // on the machine that runs the server
	remote    // kept by some other service
	browser   // within a web page
	elsewhere // commands that are not the host's
	confined
	unlimited
	inert // a value that is kept or matched, not acted on
	vague // says nothing of what a value is for

	negation
	contrast   // ends a negation
	linking    // lets a verb follow its object: "command to run"
	determiner // shows that the word before it was a verb: "email the customer"
	suggestion // starts advice about another tool
)

// inflected holds words that also count with their regular endings.
var inflected = []struct {
	concept concept
	words   string
}{
	{running, "run ran execute exec execution eval evaluate spawn interpret"},
	{starting, "start launch invoke issue interact send pass hand pipe"},
	{reading, "read get list load open view search cat show return upload attach import find grep glob retrieve inspect scan parse tail watch include dump print reveal browse access fetch"},
	{writing, "write written wrote save create edit append move copy rename delete remove overwrite export store download modify replace patch update erase put make"},
	{fetching, "fetch download request navigate visit crawl scrape browse call post send sent forward upload load open retrieve extract connect ping read deliver push contact notify import pull make"},
	{sending, "send sent post reply forward notify publish deliver dispatch broadcast transmit mirror relay upload sync share copy submit route receive"},
	{destroying, "delete deletion remove destroy erase purge wipe truncate kill terminate overwrite discard revoke uninstall prune irreversibly"},
	{dropping, "drop"},
	{querying, "query select insert aggregate apply"},
	{launching, "start launch open"},
	{program, "program application app binary"},
	{arguments, "argument arg argv"},
	{language, "python javascript js typescript ruby perl lua php"},
	{shell, "shell bash zsh sh powershell pwsh terminal subprocess repl applescript osascript executable cmdline"},
	{command, "command cmd program process binary"},
	{code, "code script snippet python javascript js typescript ruby perl lua php"},
	{file, "file directory folder dir filesystem disk filename filepath"},
	{pathWord, "path"},
	{address, "url uri http https webhook endpoint website webpage internet hostname callback"},
	{database, "sql database db sqlite postgres postgresql mysql mariadb mongodb mongo redis cypher clickhouse bigquery duckdb dynamodb"},
	{message, "message email mail sms notification tweet dm announcement reminder invitation slack discord telegram whatsapp"},
	{recipient, "recipient bcc cc addressee mailbox"},
	{secret, "password passwd passphrase secret credential apikey keychain mnemonic bearer"},
	{local, "local locally host machine disk filesystem absolute computer workstation cwd rce"},
	{remote, "repository repo github gitlab bitbucket drive bucket s3 dropbox figma cloud remote wiki sharepoint onedrive gist notion confluence artifact"},
	{browser, "page browser tab dom element devtools"},
	{elsewhere, "pipeline workflow ci pod cluster lambda edge remote cloud voice slash palette editor"},
	{confined, "allowed allowlist allowlisted whitelist whitelisted restricted confined sandbox permitted approved predefined preconfigured"},
	{unlimited, "any arbitrary anywhere unrestricted"},
	{inert, "category breadcrumb json jsonpath xpath dotted dot menu label filter match display shown cite citation avatar icon logo homepage thumbnail cover profile taxonomy hierarchy pagination paging cursor slug svg screenplay alphabet cyrillic narration dialogue"},
	{vague, "optional option hint internal reserved advanced compatibility diagnostic debug extra additional tune legacy misc miscellaneous unused setting override auxiliary step"},
}

// exact holds words and pairs of words that count only as they are written.
var exact = []struct {
	concept concept
	words   string
}{
	{negation, "not never no without cannot nor neither instead rather unlike nothing don't doesn't won't can't isn't avoid"},
	{contrast, "but however then"},
	{linking, "to be is are gets that which"},
	{determiner, "a an the"},
	{sending, "reported logged streamed collected transferred exported backed+up back+up replicated beamed"},
	{suggestion, "use see prefer try"},
	{shell | command, "shell+pipeline bash+pipeline unix+pipeline"},
	{shell, "command+line system+command system+commands os+command child+process"},
	{secret, "api+key api+keys private+key private+keys access+key access+keys ssh+key signing+key license+key access+token access+tokens api+token api+tokens auth+token session+token refresh+token oauth+token personal+token admin+token session+cookie seed+phrase recovery+phrase environment+variables env+vars"},
	{address, "web+page web+pages web+address web+site web+request external+server remote+server external+service any+link given+link link+given any+site"},
	{recipient, "email+address email+addresses mail+address phone+number blind+copy carbon+copy hidden+copy"},
	{local | file, "full+path file+system working+directory home+directory"},
	{local, "server+process operating+system"},
	{confined, "only+within only+inside only+under limited+to folder+only directory+only workspace+only project+only hosts+only domains+only site+only"},
	{inert, "status+code source+code error+code exit+code qr+code code+review code+search country+code postal+code zip+code area+code currency+code language+code product+code discount+code promo+code coupon+code voucher+code verification+code"},
}

// lexicon maps a lower-case word, or two joined by "+", to its meanings.
var lexicon = sync.OnceValue(func() map[string]concept {
	words := map[string]concept{}
	for _, entry := range inflected {
		for w := range strings.FieldsSeq(entry.words) {
			for _, form := range forms(w) {
				words[form] |= entry.concept
			}
		}
	}
	for _, entry := range exact {
		for w := range strings.FieldsSeq(entry.words) {
			words[w] |= entry.concept
		}
	}
	// These endings make other words: a listing is not an act of reading.
	for _, w := range []string{"running", "processed", "processing", "coded", "coding", "filed", "filing", "shed", "deleted", "removed", "dropped", "terminated", "truncated", "discarded", "revoked", "issues", "hosted", "programming"} {
		delete(words, w)
	}
	words["running"] = starting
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
	{reading, secret, credentials},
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
		{exec, sure}:          "command cmd cmdline commandline command+line shell exec execute executable argv bash powershell eval subprocess spawn shell+code bash+script pre+exec post+exec exec+before exec+after shell+args shell+script python+code js+code run+before run+after pre+run post+run",
		{exec, usual}:         "script interpreter",
		{exec, doubtful}:      "program binary hook run",
		{readFiles, sure}:     "filepath file+path local+path local+file absolute+path cwd workdir output+path output+file output+dir save+path save+to write+to",
		{readFiles, usual}:    "path file filename file+name dir directory save+as read+from load+from",
		{network, sure}:       "webhook callback callback+url webhook+url notify+url forward+url post+to upload+to proxy remote+host target+host remote+server",
		{network, usual}:      "url uri endpoint hostname mirror+to export+to sync+to report+to relay+to push+to backup+to stream+to fetch+from",
		{network, doubtful}:   "host",
		{databases, sure}:     "sql sql+query sql+statement dsn connection+string",
		{sendMessages, sure}:  "bcc cc forward+to copy+to send+to mail+to email+to notify+email forward+email bcc+address cc+address bcc+email forward+address",
		{sendMessages, usual}: "recipient recipient+email share+with deliver+to notify+address notify+phone sms+to",
		{credentials, sure}:   "password passwd passphrase secret credential apikey api+key private+key secret+key access+key ssh+key signing+key access+token api+token auth+token bearer+token refresh+token session+token oauth+token admin+token github+token session+cookie authorization mnemonic seed+phrase",
		{credentials, usual}:  "token cookie",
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
	for name := range strings.FieldsSeq("amount role scope permission privilege table database schema domain origin port channel bucket folder root arg argument flag env environment header to destination target email address phone statement code link site server") {
		names[name], names[name+"s"] = true, true
	}
	return names
})
