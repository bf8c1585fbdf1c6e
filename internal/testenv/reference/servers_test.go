package reference_test

import (
	"regexp"
	"strings"
)

// allowance is what a server lacks, or stores otherwise than the MySQL 8.0 of
// the recordings. What the pattern matches is left out of the comparison.
type allowance struct {
	version *regexp.Regexp
	table   string // or "" for any
	pattern *regexp.Regexp
}

func allow(version, table, pattern string) allowance {
	return allowance{regexp.MustCompile(version), table, regexp.MustCompile(pattern)}
}

const (
	mysql5  = `^5\.`
	mariaDB = `MariaDB`
	older   = mysql5 + "|" + mariaDB
)

var allowances = []allowance{
	// They keep an integer's display width.
	allow(older, "numbers", `,\\"length\\":5\b|,"__debezium.source.column.length":"5"`),
	// They do not put the longitude first for SRID 4326.
	allow(older, "shapes", `"p":\{[^}]*"srid":4326\}|"p":"SRID=4326;[^"]*"`),
	// It prints the JSON double 1.0 as 1.
	allow(mysql5, "documents", `one\\?":1(\.0)?`),
	// Its transactions do not name their thread.
	allow(mariaDB, "", `,"thread(_id)?":(N|null)`),
	// It has no negative zero.
	allow(mariaDB, "floats", `"f":-?0\.0,"d":-?0\.0`),
	// Its JSON is LONGTEXT.
	allow(mariaDB, "documents", `.*`),
	allow(mariaDB, "texts", `.*`),
}

func (r *run) allowForServer(line string) string {
	for _, a := range allowances {
		if a.version.MatchString(r.version) && (a.table == "" || strings.Contains(line, `"table":"`+a.table+`"`)) {
			line = a.pattern.ReplaceAllString(line, "")
		}
	}
	return line
}

// adaptScript keeps a CHAR's padding, which MariaDB refuses, out of a generated column.
func (r *run) adaptScript(script string) string {
	if strings.Contains(r.version, mariaDB) {
		return strings.ReplaceAll(script, "AS (LENGTH(c))", "AS (LENGTH(v))")
	}
	return script
}
