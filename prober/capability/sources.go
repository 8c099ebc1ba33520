package capability

import (
	"embed"
	"io/fs"
)

//go:embed *
var sources embed.FS

// Sources returns this package's own code and data, for a policy's digest to cover.
func Sources() fs.FS { return sources }
