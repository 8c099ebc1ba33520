package config

import (
	"errors"
	"fmt"
	"os"
	"reflect"
	"strconv"
	"strings"
	"time"
)

// setting is one field of a [Config].
type setting struct {
	// key is its name in the file, such as limits.pages.
	key   string
	value reflect.Value
}

// variable returns its name in the environment, such as MCPSONDE_LIMITS_PAGES.
func (s setting) variable() string {
	return "MCPSONDE_" + strings.ToUpper(strings.ReplaceAll(s.key, ".", "_"))
}

// settingsIn lists the settings of the struct that section points to, by their
// YAML tags. So a new field has a variable with no further work.
func settingsIn(section reflect.Value, prefix string) []setting {
	var all []setting
	for field, value := range section.Elem().Fields() {
		name, option, _ := strings.Cut(field.Tag.Get("yaml"), ",")
		switch {
		case name == "-":
		case option == "inline":
			all = append(all, settingsIn(value.Addr(), prefix)...)
		case value.Kind() == reflect.Struct:
			all = append(all, settingsIn(value.Addr(), prefix+name+".")...)
		default:
			all = append(all, setting{prefix + name, value})
		}
	}
	return all
}

func (c *Config) settings() []setting { return settingsIn(reflect.ValueOf(c), "") }

// readEnvironment takes an empty variable for one that is not set.
func (c *Config) readEnvironment() error {
	for _, s := range c.settings() {
		text := strings.TrimSpace(os.Getenv(s.variable()))
		if text == "" {
			continue
		}
		if err := s.set(text); err != nil {
			return fmt.Errorf("%s: %w", s.variable(), err)
		}
	}
	return nil
}

func (s setting) set(text string) error {
	switch s.value.Interface().(type) {
	case string:
		s.value.SetString(text)
	case bool:
		on, err := strconv.ParseBool(text)
		if err != nil {
			return fmt.Errorf("%.40q is neither true nor false: write true, false, 1 or 0", text)
		}
		s.value.SetBool(on)
	case int, int64:
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return fmt.Errorf("%.40q is not a whole number", text)
		}
		s.value.SetInt(number)
	case Duration, time.Duration:
		var length Duration
		if err := length.Set(text); err != nil {
			return err
		}
		s.value.SetInt(int64(length))
	case []string:
		s.value.Set(reflect.ValueOf(strings.Fields(strings.ReplaceAll(text, ",", " "))))
	default:
		return fmt.Errorf("%s can be set only in the configuration file", s.key)
	}
	return nil
}

// settingError is a value that a setting may not have.
type settingError struct{ key, problem string }

func (e *settingError) Error() string { return e.key + " " + e.problem }

func invalid(key, format string, args ...any) error {
	return &settingError{key, fmt.Sprintf(format, args...)}
}

// blameVariable adds to an error from validation the variable that gave the value, if one did.
func (c *Config) blameVariable(err error, beforeFlags *Config) error {
	wrong, ok := errors.AsType[*settingError](err)
	if !ok {
		return err
	}
	before := beforeFlags.settings()
	for i, s := range c.settings() {
		if s.key == wrong.key && os.Getenv(s.variable()) != "" &&
			reflect.DeepEqual(s.value.Interface(), before[i].value.Interface()) {
			return fmt.Errorf("%s: %w", s.variable(), err)
		}
	}
	return err
}
