// Package login tells a miswritten address from a path or a name, so that no
// error prints its password and no folder is named after it.
package login

import (
	"regexp"
	"strings"
)

var (
	// signs of an address, wherever they are: a scheme with a slip in it, a Go
	// DSN, a user before host:port, or a password as JDBC and ODBC write it.
	signs = regexp.MustCompile(`(?i)[:：]//|^\W*(jdbc|mysql|mariadb|kafka|phoenix|hbase|rediss?)([:：;]|//)|` +
		`@(tcp[46]?|unix)?\(|@[\w.-]+:\d+([/?,]|\W*$)|(^|[?&; ])\w*(password|passwd|pwd)\s*=`)

	userAndPassword = regexp.MustCompile(`(?s)[:：].*@`)

	// No user's name begins as these do, so a path that does may hold : and @.
	pathStart = regexp.MustCompile(`^(\.\.?[/\\]|/[^/:]+/|[A-Za-z]:\\)`)
)

// Suspect reports whether text looks like a server's address, which may hold a login.
func Suspect(text string) bool {
	return signs.MatchString(text) || userAndPassword.MatchString(text) && !pathStart.MatchString(text)
}

// Spilt reports whether a URL's password has a bare ? or #, which ends the host
// early: what would be dialled, and printed, is then a piece of the password.
func Spilt(address string) bool {
	at, end := strings.LastIndexByte(address, '@'), strings.IndexAny(address, "?#")
	return 0 <= end && end < at && (address[end] == '#' || !strings.Contains(address[end:at], "="))
}
