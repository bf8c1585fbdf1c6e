package main

import (
	"fmt"
	"strings"
)

// buyers is how many users there are to join with.
const buyers = 50_000

// dimensionTable is one of the six that dwdenrich joins by default. Row n has the name
// prefix+n and, if there is a third column, n's parent there.
type dimensionTable struct {
	name, columns, prefix string
	rows, parents         int
}

var smallDimensions = []dimensionTable{
	{"course_info", "id,course_name,subject_id", "课程", 1000, 100}, {"base_subject_info", "id,subject_name,category_id", "学科", 100, 10},
	{"base_category_info", "id,category_name", "分类", 10, 0}, {"base_province", "id,name", "省", 34, 0}, {"base_source", "id,source_site", "site", 5, 0},
}

// values returns a row's, as both JSON and SQL spell them.
func (d dimensionTable) values(id int) []string {
	values := []string{fmt.Sprint(id), fmt.Sprintf(`"%s%d"`, d.prefix, id)}
	if d.parents > 0 {
		values = append(values, fmt.Sprint(id%d.parents+1))
	}
	return values
}

func (d dimensionTable) message(id int) []byte {
	members := d.values(id)
	for i, column := range strings.Split(d.columns, ",") {
		members[i] = fmt.Sprintf("%q:%s", column, members[i])
	}
	return insertMessage(d.name, id, strings.Join(members, ","))
}

func insertMessage(table string, xid int, members string) []byte {
	return fmt.Appendf(nil, `{"database":"edu","table":%q,"type":"insert","ts":1798218821,"xid":%d,"commit":true,"data":{%s}}`, table, xid, members)
}

// order is a row of order_detail, by its id.
type order int

// orderValues is the same row in SQL, for the id n.
const orderValues = "n, n DIV 3, n % 1000 + 1, n * 7919 % 50000 + 1, n % 34 + 1, n % 5 + 1, n % 500 + 0.5, TIMESTAMP '2022-02-22 09:00:00' + INTERVAL n % 60 MINUTE"

func (o order) course() int { return int(o)%1000 + 1 }
func (o order) buyer() int  { return int(o)*7919%buyers + 1 }

func (o order) members() string {
	return fmt.Sprintf(`"id":%d,"order_id":%d,"course_id":%d,"user_id":%d,"province_id":%d,"source_id":%d,"final_amount":%d.50,"create_time":"2022-02-22 09:%02d:00"`,
		o, o/3, o.course(), o.buyer(), o%34+1, o%5+1, o%500, o%60)
}

// joined returns the wide row, for a buyer of some level.
func (o order) joined(level int) []byte {
	subject := o.course()%100 + 1
	return fmt.Appendf(nil, `{%s,"course_name":"课程%d","subject_name":"学科%d","category_name":"分类%d","province_name":"省%d","source_site":"site%d","user_level":"%d"}`,
		o.members(), o.course(), subject, subject%10+1, o%34+1, o%5+1, level)
}

// firstLevel is the user_level of [newUser].
func firstLevel(buyer int) int { return buyer%5 + 1 }
