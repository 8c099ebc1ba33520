package install

import (
	"io"
	"io/fs"
	"os"
	"path"
	"slices"
	"strings"
)

// This file tells code from data.

func extension(name string) string { return strings.ToLower(path.Ext(name)) }

var moduleExtensions = []string{
	".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".node", ".wasm", ".py", ".pyc", ".pyd", ".pth",
	".so", ".dylib",
}

// isModule holds for a file that Node or Python can load as code.
func isModule(name string) bool {
	return slices.Contains(moduleExtensions, extension(name))
}

// isByproduct holds for what runtimes and tools compile beside the code, and can compile again.
func isByproduct(name string) bool {
	return strings.Contains(name, "/__pycache__/") || strings.Contains(name, "node_modules/.cache/")
}

// describesCode holds for the files by which a runtime finds a package's code.
func describesCode(name string) bool {
	return path.Base(name) == "package.json" || strings.Contains(name, ".dist-info/") ||
		strings.Contains(name, ".egg-info/")
}

var dataExtensions = []string{
	".json", ".jsonl", ".ndjson", ".db", ".sqlite", ".sqlite3", ".csv", ".txt", ".log", ".yaml", ".yml", ".toml",
	".ini",
}

// hasDataFormat holds for the kinds of file in which servers keep their state.
func hasDataFormat(name string) bool {
	return slices.Contains(dataExtensions, extension(name)) &&
		!describesCode(name)
}

// programStarts are the first bytes of a script, and of ELF, WebAssembly and Mach-O files.
var programStarts = []string{"#!", "\x7fELF", "\x00asm", "\xcf\xfa\xed\xfe", "\xca\xfe\xba\xbe"}

func isProgram(start string) bool {
	return slices.ContainsFunc(programStarts, func(magic string) bool { return strings.HasPrefix(start, magic) })
}

// head returns a file's first bytes, or "" if it cannot be read.
func head(file string) string {
	f, err := os.Open(file)
	if err != nil {
		return ""
	}
	defer f.Close()
	start, _ := io.ReadAll(io.LimitReader(f, 256))
	return string(start)
}

var otherCodeExtensions = []string{
	".sh", ".bash", ".zsh", ".ps1", ".bat", ".cmd", ".exe", ".dll", ".jar", ".egg", ".whl", ".pyz", ".map",
}

// isData holds for a plain file that is not code, by its name and by its first bytes.
func isData(file string, info fs.FileInfo) bool {
	namedAsCode := isModule(file) || slices.Contains(otherCodeExtensions, extension(file)) || describesCode(file)
	return info.Mode().IsRegular() && !namedAsCode && !isProgram(head(file))
}

// wouldLoad reports whether a file that was not installed would be loaded unasked, or in place of one that was.
func (r record) wouldLoad(name string) bool {
	has := func(name string) bool {
		_, installed := r.Files[name]
		return installed
	}
	folder, base := path.Dir(name), path.Base(name)
	stem, _, _ := strings.Cut(base, ".")
	stem = path.Join(folder, stem)
	switch {
	case path.Base(folder) == ".bin", folder == "bin":
		return !strings.HasPrefix(base, ".") && !hasDataFormat(name) // it is first in the server's PATH
	case base == "package.json":
		return r.Folders[folder] || r.inUnexpectedPackage(name)
	case isModule(name):
		searched := path.Base(folder) == "node_modules" || path.Base(folder) == "site-packages" || base == "__init__.py"
		if searched || r.inUnexpectedPackage(name) || r.Folders[stem] {
			return true
		}
		return has(stem+".py") || has(stem+".json") || has(stem+".node")
	case extension(name) == ".json":
		return has(stem + "/index.js")
	default:
		return has(name+".js") || has(name+".json") || has(name+".node")
	}
}

// inUnexpectedPackage holds for a file within an npm package that was not installed at that place.
func (r record) inUnexpectedPackage(name string) bool {
	at := strings.LastIndex(name, "node_modules/")
	if at < 0 {
		return false
	}
	modules := name[:at] + "node_modules"
	parts := strings.Split(name[len(modules)+1:], "/")
	length := 1
	if strings.HasPrefix(parts[0], "@") {
		length = 2
	}
	if len(parts) <= length || strings.HasPrefix(parts[0], ".") {
		return false
	}
	return !r.Folders[path.Join(modules, path.Join(parts[:length]...))]
}
