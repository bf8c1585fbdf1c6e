// Package tableprocess reads the rules of a table_process table, and compiles
// them into the one pipeline that applies them.
//
// A [Rule] is a SELECT from one table, or from its shards: keep these columns and
// expressions, of the rows that meet this condition, in that dimension table under
// this key. The file docs/rules.md has the language. Rules come from a [Feed]: [Fixed] for those of
// [ReadCSV], and [Follow] for a table in MySQL. [Validate] parts the good from
// the bad, and [NewRouter] compiles the good:
//
//	change ──▶ match the table ──▶ filter ──▶ project ──▶ Step ──▶ changes to dimensions
//
// A [FactRule] has the same language, and makes a message for a topic of each change.
//
// The stream, backfills, plans, verifies and repairs all ask a [Router], and
// nothing else interprets a rule, so they cannot disagree on what a row becomes.
package tableprocess
