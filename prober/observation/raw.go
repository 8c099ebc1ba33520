package observation

import (
	"encoding/json"
	"unicode/utf8"
)

// Raw is a message exactly as it was sent. JSON encoders rewrite embedded JSON,
// so it is stored as a string, or as {"base64": …} where it is not UTF-8.
type Raw []byte

type binaryRaw struct {
	Base64 []byte `json:"base64"`
}

// MarshalJSON implements [json.Marshaler].
func (r Raw) MarshalJSON() ([]byte, error) {
	if utf8.Valid(r) {
		return appendQuoted(nil, string(r)), nil
	}
	return json.Marshal(binaryRaw{r})
}

// UnmarshalJSON implements [json.Unmarshaler].
func (r *Raw) UnmarshalJSON(data []byte) error {
	if data[0] == '{' {
		var b binaryRaw
		err := json.Unmarshal(data, &b)
		*r = b.Base64
		return err
	}
	var s string
	err := json.Unmarshal(data, &s)
	*r = Raw(s)
	return err
}
