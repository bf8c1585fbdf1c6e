// Package tableprocess reads the rules of a table_process table, and compiles
// them into the one pipeline that applies them.
//
// A [Rule] says: copy this source table to that dimension table, keep these
// columns, and key it so. Rules come from a [Feed]: [Fixed] for those of
// [ReadCSV], and [Follow] for a table in MySQL. [Validate] parts the good from
// the bad, and [NewRouter] compiles the good:
//
//	change ──▶ match the table ──▶ project ──▶ Step ──▶ changes to dimensions
//
// The stream, backfills, plans, verifies and repairs all ask a [Router], and
// nothing else interprets a rule, so they cannot disagree on what a row becomes.
package tableprocess
