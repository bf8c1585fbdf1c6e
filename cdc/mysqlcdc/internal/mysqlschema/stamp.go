package mysqlschema

import "fmt"

// Stamp is what a server tells any reader of a table's history, to the second.
type Stamp struct {
	Created string // by the last DDL that replaced the table's definition
	Updated string // empty if the server has seen no write since it opened or emptied the table

	// Recent says that Updated is so recent that another write may leave it as it is.
	Recent bool

	Partitioned bool
}

// LoadStamps reads the stamps of a database's tables, by name.
func (s *Server) LoadStamps(q Querier, database string) (map[string]Stamp, error) {
	if !s.MariaDB && s.Version >= 80003 {
		if _, err := q.Execute("SET SESSION information_schema_stats_expiry = 0"); err != nil {
			return nil, fmt.Errorf("ask for fresh statistics: %w", err)
		}
	}
	stamps := map[string]Stamp{}
	err := eachRow(q, "SELECT TABLE_SCHEMA, TABLE_NAME, CREATE_TIME, UPDATE_TIME, UPDATE_TIME >= NOW() - INTERVAL 1 SECOND, "+
		"CREATE_OPTIONS LIKE '%partitioned%' FROM information_schema.TABLES WHERE TABLE_SCHEMA = "+nameLiteral(database), func(r row) error {
		if s.fold(r[0].text) == s.fold(database) {
			stamps[r[1].text] = Stamp{Created: r[2].text, Updated: r[3].text, Recent: r[4].text == "1", Partitioned: r[5].text == "1"}
		}
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the tables' times in database %s: %w", database, err)
	}
	return stamps, nil
}
