package nn

import (
	"path"
	"slices"
	"strings"
)

// Match returns the parameters of a model that a pattern names, in the order of [Parameters].
//
// The pattern is a parameter's name or one of its [Parameter.Aliases], or the name of a layer above
// it, such as "blocks.0". It may have the wildcards of [path.Match], whose * here matches any
// character. It is an error if nothing matches, since that is usually a typing mistake.
func Match(model any, pattern string) ([]NamedParameter, error) {
	entries, err := walk(model)
	if err != nil {
		return nil, err
	}
	_, malformed := path.Match(pattern, "")
	matches := func(name string) bool {
		return name == pattern || strings.HasPrefix(name, pattern+".") || glob(pattern, name) ||
			glob(pattern+".*", name)
	}
	var found []NamedParameter
	for _, e := range entries {
		if e.parameter == nil {
			continue
		}
		byAlias := func(alias string) bool { return matches(join(e.owner, alias)) }
		if matches(e.name) || slices.ContainsFunc(e.parameter.Aliases, byAlias) {
			found = append(found, NamedParameter{e.name, e.parameter})
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case malformed != nil:
		return nil, invalid("%q is not a pattern", pattern).Err()
	}
	return nil, invalid("no parameter's name matches %q", pattern).Err()
}

// glob is path.Match with a slash as an ordinary character, which it is in ONNX's names.
func glob(pattern, name string) bool {
	ok, _ := path.Match(strings.ReplaceAll(pattern, "/", "\x00"), strings.ReplaceAll(name, "/", "\x00"))
	return ok
}
