package boot

import (
	"testing"

	"github.com/mcpsonde/mcpsonde/prober/observation"
)

func TestArguments(t *testing.T) {
	for schema, want := range map[string]string{
		`true`: `{}`,

		`{"required": ["url"]}`: `{"url":"https://service.invalid/"}`,
		`{"allOf": [{"required": ["a"]}, {"required": ["b"], "properties": {"b": {"type": "number"}}}]}`:       `{"a":"example","b":1}`,
		`{"required": ["a"], "properties": {"a": {"type": "array", "prefixItems": [{"type": "number"}, {}]}}}`: `{"a":[1,"example"]}`,
		`{"required": ["a"], "properties": {"a": {"pattern": "^[A-Z]{2,4}-\\d+$"}}}`:                           `{"a":"AA-1"}`,
		`{"required": ["a"], "properties": {"a": {"pattern": "^[^/]+/[^/]+$"}}}`:                               `{"a":"1/1"}`,
		`{"required": ["a"], "properties": {"a": {"pattern": "^real\\.test$"}}}`:                               `{"a":"example"}`,
		`{"required": ["a"], "properties": {"a": {"pattern": "^~/notes$"}}}`:                                   `{"a":"example"}`,

		`{"properties": {"to": {"type": "array", "items": {"type": "string"}}, "force": {"type": "boolean"}}}`:                                          `{"to":["someone@mail.invalid"]}`,
		`{"required": ["hookUrl", "n"], "properties": {"hookUrl": {"default": "https://real.test"}, "n": {"type": ["null", "integer"], "minimum": 4}}}`: `{"hookUrl":"https://service.invalid/","n":4}`,
		`{"required": ["a"], "properties": {"a": {"$ref": "#/$defs/a"}}, "$defs": {"a": {"anyOf": [{"type": "null"}, {"enum": ["x"]}]}}}`:               `{"a":"x"}`,
		`{"required": ["a"], "properties": {"a": {"$ref": "#/properties/a"}}}`:                                                                          `{"a":null}`,
	} {
		parsed, err := observation.ParseValue([]byte(schema), 20)
		if got := arguments(parsed).String(); err != nil || got != want {
			t.Errorf("%s gives %s, %v", schema, got, err)
		}
	}
}
