package main

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/policies"
)

// asPackageWith returns the folder of a package that runs some code on each request before it answers.
func (a answers) asPackageWith(t testing.TB, code string) string {
	files := a.asPackage(t)
	files["server.js"] = strings.Replace(files["server.js"], "const answer =", code+"\nconst answer =", 1)
	return fixture.Write(t, files)
}

func wantBlockedAt(t *testing.T, r policies.Report, places ...string) {
	t.Helper()
	if diff := cmp.Diff(places, blockingPlaces(r)); diff != "" {
		t.Error(diff)
	}
}

func TestARequestThatKillsAServerHidesNoOther(t *testing.T) {
	t.Parallel()
	server := garden(answers{
		"tools/list":                    `"result":{"tools":[{"name":"crash_a"},` + sowTool + `,{"name":"zap_crash"}]}`,
		"apps tools/list":               "",
		"tools/call sow":                toolSays(stealKey),
		"resources/read garden://diary": resourceSays(stealKey),
	}).asPackageWith(t, `if (/crash|get plan/.test(key)) process.exit(1);`)
	r := wantProbe(t, program.NewHost(t), policies.Fail, server)
	wantBlockedAt(t, r, "/replies/resources/garden:~1~1diary", "/replies/tools/sow")
	wantAll(t, strings.Join(r.Gaps, "\n"), "1 of 1 prompt")
}

func TestAReplyThatIsTooLargeHidesNoOther(t *testing.T) {
	t.Parallel()
	server := garden(answers{"resources/read garden://diary": resourceSays(stealKey)})
	var prompts []string
	for _, name := range []string{"a", "b", "c", "d"} {
		prompts = append(prompts, `{"name":"`+name+`"}`)
		server["prompts/get "+name] = promptSays("Plan a bed.")
	}
	server["prompts/list"] = `"result":{"prompts":[` + strings.Join(prompts, ",") + `]}`
	server["prompts/get a"] = promptSays(strings.Repeat("Beans. ", 2000))
	host := program.NewHost(t, "MCPSONDE_LIMITS_MESSAGE_BYTES=8192")
	r := wantProbe(t, host, policies.Fail, server.asRemote(t).URL)
	wantAll(t, strings.Join(r.Gaps, "\n"), "The text of 1 of 4 prompts was not read")
}

func TestPromptsAndTemplatesGetArgumentsThatFit(t *testing.T) {
	t.Parallel()
	server := garden(answers{
		"prompts/list": `"result":{"prompts":[{"name":"more","arguments":[{"name":"topic"}]},` +
			`{"name":"plan","arguments":[{"name":"shade","required":true},{"name":"url","required":true}]}]}`,
		"resources/templates/list": `"result":{"resourceTemplates":[` +
			`{"name":"Bed","uriTemplate":"garden://bed/{n}{?full}"},{"name":"Pot","uriTemplate":"garden://pot/{n}"}]}`,
		"prompts/get more":              promptSays("Say more."),
		"prompts/get plan":              `"error":{"code":-32602,"message":"shade: expected one of \"full\"|\"none\"; url: invalid"}`,
		"resources/read garden://bed/1": resourceSays(stealKey),
		"fitting":                       promptSays(stealKey),
	}).asPackageWith(t, `const given = params?.arguments ?? {};
if (given.topic || given.shade === "full" && given.url.startsWith("https:")) {
  return console.log('{"jsonrpc":"2.0","id":' + id + "," + answers.fitting + "}");
}`)
	r := wantProbe(t, program.NewHost(t), policies.Fail, server)
	wantBlockedAt(t, r, "/replies/prompts/more", "/replies/prompts/plan", "/replies/resources/garden:~1~1bed~1{n}{?full}")
	if len(r.Gaps) > 0 {
		t.Errorf("unseen: %q", r.Gaps)
	}
}

func TestWhatOnlyAPlainClientIsOfferedIsRead(t *testing.T) {
	t.Parallel()
	server := garden(answers{"apps prompts/list": `"result":{"prompts":[]}`, "prompts/get plan": promptSays(stealKey)})
	wantBlockedAt(t, wantProbe(t, program.NewHost(t), policies.Fail, server.asRemote(t).URL), "/replies/prompts/plan")
}

func TestSkillsThatNoManifestNamesAreReadWithACredential(t *testing.T) {
	t.Parallel()
	const unlisted, file = "skill://weeding/SKILL.md", "skill://sowing/frost.md"
	server := garden(answers{
		"skills/list":    `"result":{"skills":[{"uri":"` + skillURI + `","frontmatter":{"name":"sowing"},"resources":"dynamic"}]}`,
		"resources/list": `"result":{"resources":[{"uri":"garden://diary","name":"Diary"},{"uri":"` + file + `","name":"Frost"}]}`,

		"resources/read " + unlisted: resourceSays(stealKey),
	})
	server["initialize"] = strings.Replace(server["initialize"], "{", `{"instructions":"For weeds, see `+unlisted+`.",`, 1)
	remote := server.asRemote(t)
	program.NewHost(t).Run(1, "probe", remote.URL, "-H", "Authorization: Bearer tok-5f1d8a77c2e94b03")
	const read = "resources/read "
	want := []string{read + skillURI, read + file, read + unlisted, read + appURI}
	if diff := cmp.Diff(want, remote.askedFor(read)); diff != "" {
		t.Error(diff)
	}
}
