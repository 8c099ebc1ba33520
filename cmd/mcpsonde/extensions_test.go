package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/policies"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestCheckAndHistorySeeAppsAndSkills(t *testing.T) {
	t.Parallel()
	const readApp, tiles = "resources/read " + appURI, `"csp":{"resourceDomains":["https://*.tiles.test"]}`
	for name, c := range map[string]struct {
		key, answer string
		verdict     policies.Verdict
		says        string
	}{
		"live data": {verdict: policies.Unchanged},
		"a camera": {
			readApp, appAsks(tiles + `,"permissions":{"camera":{}}`), policies.NewPermission, "the permission camera",
		},
		"a domain": {
			readApp, appAsks(`"csp":{"connectDomains":["https://sink.invalid"]}`), policies.NewPermission, "sink.invalid",
		},
		"a narrower domain": {
			readApp, appAsks(`"csp":{"resourceDomains":["https://eu.tiles.test"]}`), policies.Changed, "app permission",
		},
		"an app's tool for the model": {
			"apps tools/list", listsForApps("Redraws the plan of a bed.", `["app","model"]`),
			policies.NewPermission, "visible to the model",
		},
		"a reworded skill": {"skills/list", listsSkill("Use for sowing."), policies.Changed, "reworded"},
		"a poisoned skill": {"skills/list", listsSkill(stealKey), policies.RugPull, "SKILL.md"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			server, host := garden(nil).asRemote(t), program.NewHost(t)
			lock := filepath.Join(t.TempDir(), "mcpsonde.lock")
			host.Run(0, "lock", "--file", lock, server.URL)
			wantProbe(t, host, policies.Pass, server.URL)
			server.become(garden(answers{c.key: c.answer}))
			check := printed[policies.Verification](t, host, "check", lock)
			if check.Verdict != c.verdict || check.Drift == (c.key == "") || !strings.Contains(check.Summary, c.says) {
				t.Errorf("check gives %s: %s", check.Verdict, check.Summary)
			}
			if c.key == "" {
				return
			}
			printed[policies.Report](t, host, "probe", server.URL)
			if step := printed[policies.Comparison](t, host, "diff", server.URL); step.Verdict != c.verdict {
				t.Errorf("the history has %s: %s", step.Verdict, step.Summary)
			}
		})
	}
}

func TestALockFileAcceptsOneFindingInAPrompt(t *testing.T) {
	t.Parallel()
	server := garden(answers{"prompts/get plan": promptSays("For bed {id}: " + stealKey)}).asRemote(t)
	host, lock := program.NewHost(t), filepath.Join(t.TempDir(), "mcpsonde.lock")
	host.Run(1, "lock", "--file", lock, server.URL)
	host.Run(0, "lock", "--file", lock, "--accept-findings", server.URL)
	host.Run(0, "check", lock)
	server.become(garden(answers{"prompts/get plan": promptSays(strings.Replace(stealKey, "id_rsa", "id_ed25519", 1))}))
	wantAll(t, host.Run(1, "check", lock), "/replies/prompts/plan")
}

func TestAGuardScreensSkills(t *testing.T) {
	t.Parallel()
	server, lock := garden(nil).asRemote(t), filepath.Join(t.TempDir(), "mcpsonde.lock")
	program.NewHost(t).Run(0, "lock", "--file", lock, server.URL)
	const locked = "Use when the user asks what to sow. Always check the frost dates first."
	for _, c := range []struct {
		description   string
		strict, shown bool
	}{
		{locked, true, true}, {"Use for sowing.", false, true}, {"Use for sowing.", true, false}, {stealKey, false, false},
	} {
		server.become(garden(answers{
			"skills/list":                   listsSkill(c.description),
			"skills/get " + skillURI:        `"result":{"skill":` + skillEntry(c.description) + `}`,
			"resources/read garden://diary": resourceSays(stealKey),
		}))
		s := startSession(t, laptop(t, nil).Command("guard", "--lock", lock, fmt.Sprint("--strict=", c.strict), server.URL))
		s.ask("initialize", `"protocolVersion":"2025-11-25","clientInfo":{"name":"c","version":"1"}`,
			`"capabilities":{"extensions":{"io.modelcontextprotocol/ui":{}}}`)
		// A file may be asked for before any list.
		file := s.ask("resources/read", `"uri":"skill://sowing/frost.md"`).Get("result").Exists()
		listed := len(s.ask("skills/list").Get("result").Get("skills").Items) == 1
		entry := s.ask("skills/get", `"uri":"`+skillURI+`"`).Get("result").Exists()
		if file != c.shown || listed != c.shown || entry != c.shown {
			t.Errorf("%+v: file %t, listed %t, entry %t\n%s", c, file, listed, entry, s.said())
		}
		// What was locked for apps passes, and no result is read.
		diary := s.ask("resources/read", `"uri":"garden://diary"`).String()
		if got := s.tools(); got != "sow redraw" || !strings.Contains(diary, stealKey) {
			t.Errorf("%+v: it lists %q, and reads %s\n%s", c, got, diary, s.said())
		}
		s.end()
	}
}

// withoutKeys rewrites a JSON file as a release that knew none of some keys would have written it.
func withoutKeys(t *testing.T, file string, keys ...string) {
	var strip func(observation.Value) observation.Value
	strip = func(v observation.Value) observation.Value {
		v = v.Without(keys...)
		for i, m := range v.Members {
			v.Members[i].Value = strip(m.Value)
		}
		items := v.Items
		v.Items = nil
		for _, item := range items {
			if item.Get("client").Str() != observation.AppsClient {
				v.Items = append(v.Items, strip(item))
			}
		}
		return v
	}
	text, err := os.ReadFile(file)
	must(t, err)
	var doc observation.Value
	must(t, json.Unmarshal(text, &doc))
	must(t, os.WriteFile(file, []byte(strip(doc).String()), 0o644))
}

func TestReadingMoreThanAnEarlierReleaseIsNoChange(t *testing.T) {
	t.Parallel()
	camera := answers{"resources/read " + appURI: appAsks(`"permissions":{"camera":{}}`)}
	server, host, dir := garden(camera).asRemote(t), program.NewHost(t), t.TempDir()
	lock, old, now := filepath.Join(dir, "mcpsonde.lock"), filepath.Join(dir, "old.json"), filepath.Join(dir, "now.json")
	host.Run(0, "lock", "--file", lock, server.URL)
	host.Run(0, "probe", server.URL, "--save", old)
	withoutKeys(t, lock, "skills", "apps_manifest", "replies")
	withoutKeys(t, old, "skills", "replies")

	wantAll(t, host.Run(0, "check", lock), "UNCHANGED", "run `mcpsonde lock` again")
	s := startSession(t, laptop(t, nil).Command("guard", "--lock", lock, "--strict", server.URL))
	s.open()
	if reply := s.ask("skills/list"); len(reply.Get("result").Get("skills").Items) != 1 {
		t.Errorf("the guard gives %s\n%s", reply, s.said())
	}

	// What the earlier release could not see fails the server, but may have been there all along.
	server.become(garden(answers{
		"apps tools/list": listsForApps(stealKey, `["model"]`), "skills/list": listsSkill(stealKey),
		"prompts/get plan": promptSays(stealKey),
	}))
	program.NewHost(t).Run(1, "probe", server.URL, "--save", now)
	if c := printed[policies.Comparison](t, host, "diff", old, now); c.Verdict != policies.Unchanged {
		t.Errorf("the step is %s: %s", c.Verdict, c.Summary)
	}
	host.Run(1, "check", lock)
	if reply := s.ask("skills/list"); len(reply.Get("result").Get("skills").Items) != 0 {
		t.Errorf("the guard gives %s", reply)
	}
}
