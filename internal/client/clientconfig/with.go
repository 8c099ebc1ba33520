package clientconfig

import (
	"regexp"
	"strings"

	"github.com/mcpsonde/mcpsonde/prober"
	"github.com/mcpsonde/mcpsonde/prober/observation"
)

// installBeside adds what uvx's --with installs to a mapped Python package.
func (s *Server) installBeside(lists []string) *observation.Failure {
	if s.Request.Target.Kind() != prober.KindPyPI {
		return nil
	}
	// uv splits a value at each comma that is neither among extras nor before a further bound.
	one := regexp.MustCompile(`(?:\[[^\]]*\]|,[<>=!~]|[^,])+`)
	var requirements []string
	for _, list := range lists {
		list = strings.ReplaceAll(withDefaults(list), " ", "")
		requirements = append(requirements, one.FindAllString(list, -1)...)
	}
	target, err := s.Request.Target.With(requirements...)
	if err != nil {
		return unmapped(probeByHand, "it also installs from a path, a repository or a URL, not from a registry")
	}
	s.Request.Target = target
	return nil
}
