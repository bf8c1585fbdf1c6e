package dim

import "strings"

// IsOwnTable reports whether a table holds dimflow's own records, such as the
// job's ledger. It is no dimension: no rule may write it, no cache holds it, and
// [Store.Tables] leaves it out.
func IsOwnTable(name string) bool {
	switch strings.ToUpper(name) {
	case "DIMFLOW_LEDGER", "DIMFLOW_OWNERS", "DIMFLOW_FENCES", "DIMFLOW_TABLES":
		return true
	}
	return false
}
