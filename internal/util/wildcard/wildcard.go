// Package wildcard matches names against patterns in which * stands for any
// text. Unlike path.Match it gives no other character a meaning, as MySQL's
// names may hold them all.
package wildcard

import "strings"

// Match reports whether name fits pattern.
func Match(pattern, name string) bool {
	prefix, pattern, wild := strings.Cut(pattern, "*")
	name, fits := strings.CutPrefix(name, prefix)
	if !wild {
		return fits && name == ""
	}
	for fits {
		var part string
		if part, pattern, wild = strings.Cut(pattern, "*"); !wild {
			return strings.HasSuffix(name, part)
		}
		_, name, fits = strings.Cut(name, part)
	}
	return false
}

// MatchFold is Match in any letter case.
func MatchFold(pattern, name string) bool {
	return Match(strings.ToLower(pattern), strings.ToLower(name))
}
