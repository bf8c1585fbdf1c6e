package mysqlschema

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"
)

// Stamp is what a server tells any reader of a table's history, in seconds since 1970.
type Stamp struct {
	Created int64 // by the last DDL that replaced the table's definition
	Updated int64 // 0 if the server has seen no write since it opened or rebuilt the table

	// Recent says that Updated is so recent that another write may leave it as it is.
	Recent bool

	Partitioned bool
}

// LoadStamps reads the stamps of a table, or of all in a database, by the tables' names.
func (s *Server) LoadStamps(q Querier, only Name) (map[string]Stamp, error) {
	if !s.MariaDB && s.Version >= 80003 {
		if err := q.Query("SET SESSION information_schema_stats_expiry = 0", nil); err != nil {
			return nil, fmt.Errorf("ask for fresh statistics: %w", err)
		}
	}
	stamps, l := map[string]Stamp{}, loader{server: s, only: only}
	err := eachRow(q, "SELECT TABLE_SCHEMA, TABLE_NAME, UNIX_TIMESTAMP(CREATE_TIME), UNIX_TIMESTAMP(UPDATE_TIME), "+
		"UPDATE_TIME >= NOW() - INTERVAL 1 SECOND, CREATE_OPTIONS LIKE '%partitioned%' FROM information_schema.TABLES"+only.where(), func(r row) error {
		if l.asked(r) {
			stamp := Stamp{Recent: r[4].text == "1", Partitioned: r[5].text == "1"}
			stamp.Created, _ = strconv.ParseInt(r[2].text, 10, 64) // NULL gives 0.
			stamp.Updated, _ = strconv.ParseInt(r[3].text, 10, 64)
			stamps[r[1].text] = stamp
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the tables' times in database %s: %w", only.Database, err)
	}
	return stamps, nil
}

// LoadHead returns a digest of the first key in a table, or in each of its
// partitions. It is empty if the table is. Few writes change it, and DDL that
// takes rows away or puts others in their place nearly always does.
func (s *Server) LoadHead(q Querier, t *Table, partitioned bool) (string, error) {
	parts := []string{""}
	if partitioned {
		parts = nil
		err := eachRow(q, "SELECT COALESCE(SUBPARTITION_NAME, PARTITION_NAME) FROM information_schema.PARTITIONS"+
			Name{t.Database, t.Name}.where()+" AND PARTITION_NAME IS NOT NULL ORDER BY 1", func(r row) error {
			parts = append(parts, " PARTITION ("+QuoteName(r[0].text)+")")
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	columns, hint := []string{"1"}, ""
	for _, i := range t.Key {
		columns, hint = append(columns, QuoteName(t.Columns[i].Name)), " FORCE INDEX (PRIMARY)"
	}
	head, sum := "", fnv.New64a()
	for _, part := range parts {
		query := "SELECT " + strings.Join(columns, ", ") + " FROM " + QuoteName(t.Database) + "." + QuoteName(t.Name) + part + hint + " LIMIT 1"
		err := eachRow(q, query, func(r row) error {
			_, _ = fmt.Fprint(sum, part, r)
			head = strconv.FormatUint(sum.Sum64(), 16)
			return nil
		})
		if err != nil {
			return "", err
		}
	}
	return head, nil
}
