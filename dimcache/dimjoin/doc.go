// Package dimjoin joins a stream of facts with their dimensions, as one SQL statement says:
//
//	SELECT o.id, o.final_amount, c.course_name, s.subject_name
//	FROM order_detail o
//	JOIN dim_course_info c ON c.id = o.course_id
//	LEFT JOIN dim_base_subject_info s ON s.id = c.subject_id
//	WHERE o.final_amount > 0
//
// FROM names the facts' table. Each JOIN or LEFT JOIN gives every column of a dimension's
// key a value from the tables before it. The expressions are those of the DIM job's rules.
//
// There are two ways to run a [Query]:
//
//   - A [Join] looks rows up in the DIM job's store, through its cache. They are never
//     older than the fact, and may be newer.
//   - An [AsOf] reads MySQL's binlog, and keeps the dimensions for itself. Each fact gets
//     the rows as they were when its transaction committed, so a replay gives the same.
//
// Both write an insert for each joined fact to a [cdc.Sink], at least once. [Encoder]
// makes JSON of it. Package open makes either from addresses.
package dimjoin
