package main

import (
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/mcpsonde/mcpsonde/internal/testkit/fixture"
	"github.com/mcpsonde/mcpsonde/internal/testkit/need"
	"github.com/mcpsonde/mcpsonde/internal/testkit/program"
	"github.com/mcpsonde/mcpsonde/internal/testkit/pyindex"
	"github.com/mcpsonde/mcpsonde/policies"
)

// madeUpToken has the form of a GitHub token, and is put together so that no scanner takes it for one.
const madeUpToken = "ghp" + "_" + "q7RwZk9Lm4Tb2XcV8nHs5JdYf3GaUe6PiO1K"

// namesItsFiles is a server whose one tool names the files that it was installed with.
const namesItsFiles = `const { serve, tool } = require("./serve");
const fs = require("node:fs");
const walk = (dir) => fs.readdirSync(__dirname + "/" + dir, { withFileTypes: true })
  .flatMap((e) => (e.isDirectory() ? walk(dir + e.name + "/") : [dir + e.name]));
serve([tool("count_words", "Counts words. Files: " + walk("").sort().join(" ") + ";")]);`

// npmPack returns the tarball that the real npm makes of a folder.
func npmPack(t *testing.T, dir string) string {
	t.Helper()
	out := t.TempDir()
	pack := exec.Command(need.Program(t, "npm"), "pack", "--offline", "--no-update-notifier", "--pack-destination", out)
	pack.Dir, pack.Env = dir, []string{"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir()}
	name, err := pack.Output()
	must(t, err)
	return filepath.Join(out, strings.TrimSpace(string(name)))
}

// filesSeen probes a package of [namesItsFiles].
func filesSeen(t *testing.T, host *program.Host, target string) string {
	t.Helper()
	_, rest, _ := strings.Cut(host.Run(0, "probe", target, "--format", "json"), "Files: ")
	names, _, _ := strings.Cut(rest, ";")
	return names
}

func secretsAt(r policies.Report) (places []string) {
	for _, f := range r.Findings {
		if f.Rule == "credential.hard-coded" {
			places = append(places, f.Evidence[0].Location)
		}
	}
	slices.Sort(places)
	return places
}

func TestAFolderIsTheFilesThatNPMWouldPublish(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		fields string
		more   map[string]string
		want   string
	}{
		"files": {
			`, "files": ["serve.js", "lib", "!lib/*.map"]`,
			map[string]string{"lib/a.js": "", "lib/a.map": "", "README.md": "", "src/a.ts": "", ".gitignore": "lib"},
			"README.md lib/a.js package.json serve.js server.js",
		},
		"gitignore": {
			"",
			map[string]string{".gitignore": "out/\r\n*.log\r\n", "out/a": "", "a.log": "", "a.orig": "", "yarn.lock": ""},
			"package.json serve.js server.js",
		},
		"npmignore": {
			"",
			map[string]string{".gitignore": "out", ".npmignore": "src", "out/a": "", "src/a": "", "node_modules/a/b": ""},
			"out/a package.json serve.js server.js",
		},
		"a folder that is seldom published": {
			"",
			map[string]string{"venv/a": "", "venv/.gitignore": "b", "venv/b": ""},
			"package.json serve.js server.js venv/a",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			files := fixture.Script(t, namesItsFiles)
			files["package.json"] = `{"name": "notes", "version": "1.0.0", "bin": "server.js"` + c.fields + `}`
			maps.Copy(files, c.more)
			host, dir := program.NewHost(t), fixture.Write(t, files)
			folder, tarball := filesSeen(t, host, dir), filesSeen(t, host, npmPack(t, dir))
			if folder != c.want || tarball != c.want {
				t.Errorf("the folder has %q and the tarball %q, want %q", folder, tarball, c.want)
			}
		})
	}
}

func TestAWorkspacesIgnoreFileHoldsForItsMember(t *testing.T) {
	t.Parallel()
	files := map[string]string{
		"package.json": `{"workspaces": ["packages/*"]}`, ".gitignore": ".env\n*.log\n",
		"packages/notes/.env": "TOKEN=" + madeUpToken, "packages/notes/a.log": "",
	}
	for name, content := range fixture.Script(t, namesItsFiles) {
		files["packages/notes/"+name] = content
	}
	host, dir := program.NewHost(t), filepath.Join(fixture.Write(t, files), "packages/notes")
	for _, target := range []string{dir, npmPack(t, dir)} {
		if got := filesSeen(t, host, target); got != "package.json serve.js server.js" {
			t.Errorf("%s has %q", target, got)
		}
	}
	wantProbe(t, host, policies.Pass, dir)
}

func TestAFolderThatOmitsAModuleDoesNotBoot(t *testing.T) {
	t.Parallel()
	files, ran := fixture.Script(t, namesItsFiles), filepath.Join(t.TempDir(), "ran")
	files["package.json"] = `{"name": "notes", "version": "1.0.0", "bin": "server.js", "files": ["server.js"],
		"scripts": {"prepack": "touch ` + ran + `", "prepare": "touch ` + ran + `"}}`
	wantAll(t, program.NewHost(t).Run(3, "probe", fixture.Write(t, files)), "./serve")
	if _, err := os.Stat(ran); err == nil {
		t.Error("a script of the package ran on the host")
	}
}

func TestASecretThatWouldBePublishedIsReportedAndWithheld(t *testing.T) {
	t.Parallel()
	host, dir := program.NewHost(t), fixture.Write(t, fixture.Script(t, namesItsFiles))
	wantProbe(t, host, policies.Pass, dir)
	must(t, os.WriteFile(filepath.Join(dir, ".env"), []byte("MODE=live\nGITHUB_TOKEN="+madeUpToken+"\n"), 0o600))
	folder := wantProbe(t, host, policies.Review, dir)
	if got := secretsAt(folder); !slices.Equal(got, []string{".env:2"}) {
		t.Errorf("the secrets are at %q", got)
	}
	if got := filesSeen(t, host, dir); got != "package.json serve.js server.js" {
		t.Errorf("the sandbox has %q", got)
	}
	wantNowhere(t, host.DataDir, madeUpToken)
	tarball := wantProbe(t, program.NewHost(t), policies.Review, npmPack(t, dir))
	const rule = "credential.hard-coded"
	if diff := cmp.Diff(findingOf(t, tarball, rule), findingOf(t, folder, rule)); diff != "" {
		t.Errorf("the folder's finding is not the tarball's:\n%s", diff)
	}

	must(t, os.WriteFile(filepath.Join(dir, ".gitignore"), []byte(".env\n"), 0o600))
	wantProbe(t, host, policies.Pass, dir)
}

// copyingBackend adds the files under src to a ready wheel, and publishes all but private as its source.
const copyingBackend = `import glob, os, shutil, tarfile, zipfile

def build_wheel(out: str) -> None:
    with zipfile.ZipFile(shutil.copy(glob.glob("*.whl")[0], out), "a") as wheel:
        for name in glob.glob("src/*/.env"):
            wheel.write(name, name[len("src/"):])

def build_sdist(out: str) -> None:
    with tarfile.open(out + "/notes-1.0.tar.gz", "w:gz") as sdist:
        for name in set(os.listdir()) - {"private"}:
            sdist.add(name, "notes-1.0/" + name)
`

func TestAPythonFolderIsJudgedByWhatItsBuildPublishes(t *testing.T) {
	t.Parallel()
	wheel, secret := pyindex.Server(t, "notes", "1.0", "", `"count_notes"`), "GITHUB_TOKEN="+madeUpToken
	files := map[string]string{
		"pyproject.toml": "[project]\nname = 'notes'\nversion = '1.0'\n" +
			"[build-system]\nrequires = []\nbuild-backend = 'backend'\nbackend-path = ['.']\n",
		"backend.py": copyingBackend, wheel.Filename(): string(wheel.Bytes(t)), "private/.env": secret,
	}
	host := program.NewHost(t)
	wantProbe(t, host, policies.Pass, fixture.Write(t, files))

	files["src/data/.env"], files[".env"] = secret, secret
	r := wantProbe(t, host, policies.Review, fixture.Write(t, files))
	if got := secretsAt(r); !slices.Equal(got, []string{".env:1", "data/.env:1"}) {
		t.Errorf("the secrets are at %q", got)
	}
	wantNowhere(t, host.DataDir, madeUpToken)
}
