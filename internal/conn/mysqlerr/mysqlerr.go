// Package mysqlerr knows which of MySQL's and MariaDB's errors are worth another attempt.
package mysqlerr

import (
	"regexp"
	"strconv"
)

var text = regexp.MustCompile(`(?s)^Error (\d+)(?: \(\w+\))?: (.*)`)

// Parse reads a server's error from a database/sql driver, or returns 0. The
// driver is the caller's, so only the error's text is known.
func Parse(err error) (number int, message string) {
	match := text.FindStringSubmatch(err.Error())
	if match == nil {
		return 0, ""
	}
	number, _ = strconv.Atoi(match[1])
	return number, match[2]
}

// Passing reports whether a restart, an overload, an operator or the network can cause an error.
func Passing(number int) bool {
	switch number {
	case 1040, 1041, 1135, 1203, 1226, 1461, // out of connections, threads, memory or statements
		1047, 1053, 1077, 1080, // not ready, or shutting down
		1152, 1158, 1159, 1160, 1161, 1184, 2006, 2013, 4031, // the link broke, or was idle too long
		1205, 1969, 3024, // timeouts
		1180, 1213, 3101, // a failed commit, a deadlock, a conflict in a replication group
		1317, 1927, 3169, // KILL
		1412, 1615: // DDL under a statement
		return true
	default:
		return Offline(number)
	}
}

// Offline reports whether the server is in offline mode.
func Offline(number int) bool { return number == 3032 || number == 6400 || number == 6401 }

// ReadOnly reports whether the server refused to write, as an old primary does.
func ReadOnly(number int) bool { return number == 1290 || number == 1792 || number == 1836 }
