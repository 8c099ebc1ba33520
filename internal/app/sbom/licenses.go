package sbom

import (
	"regexp"
	"slices"

	cdx "github.com/CycloneDX/cyclonedx-go"
)

// commonLicenses are SPDX ids. The schema refuses an id that it does not know, so any
// other text is given as a name.
var commonLicenses = []string{
	"0BSD", "AGPL-3.0", "AGPL-3.0-only", "AGPL-3.0-or-later", "Apache-2.0", "Artistic-2.0", "BlueOak-1.0.0",
	"BSD-2-Clause", "BSD-3-Clause", "BSL-1.0", "BUSL-1.1", "CC-BY-3.0", "CC-BY-4.0", "CC0-1.0", "Elastic-2.0", "EPL-2.0",
	"GPL-2.0", "GPL-2.0-only", "GPL-2.0-or-later", "GPL-3.0", "GPL-3.0-only", "GPL-3.0-or-later", "ISC",
	"LGPL-2.1", "LGPL-2.1-only", "LGPL-2.1-or-later", "LGPL-3.0", "LGPL-3.0-only", "LGPL-3.0-or-later",
	"MIT", "MIT-0", "MIT-CMU", "MPL-2.0", "PSF-2.0", "Python-2.0", "SSPL-1.0", "Unlicense", "WTFPL", "Zlib",
}

var licenseExpression = regexp.MustCompile(`^\(*[\w.+-]+\)*( (AND|OR|WITH) \(*[\w.+-]+\)*)+$`)

// licenses returns nil if the publisher names none.
func licenses(declared string) *cdx.Licenses {
	switch {
	case declared == "":
		return nil
	case slices.Contains(commonLicenses, declared):
		return &cdx.Licenses{{License: &cdx.License{ID: declared}}}
	case licenseExpression.MatchString(declared):
		return &cdx.Licenses{{Expression: declared}}
	default:
		return &cdx.Licenses{{License: &cdx.License{Name: declared}}}
	}
}
