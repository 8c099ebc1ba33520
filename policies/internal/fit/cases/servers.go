package cases

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// Server is a real server's recorded list.
type Server struct {
	Name string
	// Family is the least name among the servers that share wording with it, as forks do.
	Family string
	// Recent tells a list as it is published today from one of the older collection.
	Recent      bool
	Observation *observation.Observation
}

// HeldOut reports whether the server is among the fifth that nothing is fitted to.
func (s Server) HeldOut() bool { return sha256.Sum256([]byte(s.Family))[0]%5 == 0 }

const older = "lists.jsonl.gz"

// Servers reads folders of tool lists: *.json files of one list each, and
// lists.jsonl.gz and recent.jsonl.gz with one to a line. Only those in lists.jsonl.gz
// are of the older collection. A list's "name" names it, or else its file does.
func Servers(folders ...string) (servers []Server, err error) {
	var files []string
	for _, folder := range folders {
		single, _ := filepath.Glob(filepath.Join(folder, "*.json"))
		packed, _ := filepath.Glob(filepath.Join(folder, older))
		recent, _ := filepath.Glob(filepath.Join(folder, "recent.jsonl.gz"))
		if len(single)+len(packed)+len(recent) == 0 {
			return nil, fmt.Errorf("%s holds no *.json, lists.jsonl.gz or recent.jsonl.gz", folder)
		}
		files = slices.Concat(files, packed, recent, single)
	}
	for _, file := range files {
		lists, err := listsIn(file)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		for i, list := range lists {
			doc, err := observation.ParseValue(list, observation.MaxDepth)
			if err != nil {
				return nil, fmt.Errorf("%s, list %d: %w", file, i+1, err)
			}
			s := Server{Name: doc.Get("name").Str(), Recent: filepath.Base(file) != older}
			if s.Name == "" {
				s.Name = fmt.Sprint(filepath.Base(file), "#", i+1)
			}
			if s.Observation, err = observation.FromList("server", doc.Without("name")); err != nil {
				return nil, fmt.Errorf("%s, list %d: %w", file, i+1, err)
			}
			servers = append(servers, s)
		}
	}
	relate(servers)
	return servers, nil
}

func listsIn(file string) ([][]byte, error) {
	data, err := os.ReadFile(file)
	if err != nil || !strings.HasSuffix(file, ".gz") {
		return [][]byte{data}, err
	}
	unpacked, err := gzip.NewReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	data, err = io.ReadAll(unpacked)
	return bytes.Split(bytes.TrimSpace(data), []byte("\n")), err
}

// relate puts servers in one family if they describe a tool in the same long words.
func relate(servers []Server) {
	const telling = 60
	parent := map[string]string{}
	root := func(name string) string {
		for parent[name] != "" {
			name = parent[name]
		}
		return name
	}
	firstUser := map[string]string{}
	for _, s := range servers {
		for _, tool := range s.Observation.Manifest().Parse().Tools.All {
			description := strings.Join(strings.Fields(tool.Value.Get("description").Str()), " ")
			if other, used := firstUser[description]; !used && len(description) >= telling {
				firstUser[description] = s.Name
			} else if a, b := root(other), root(s.Name); used && a != b {
				parent[max(a, b)] = min(a, b)
			}
		}
	}
	for i := range servers {
		servers[i].Family = root(servers[i].Name)
	}
}
