package mysqlschema

import "fmt"

// UniqueIndexes describes the unique keys besides the primary one.
func (t *Table) UniqueIndexes() (list []string) {
	for _, x := range t.indexes {
		if x.Unique {
			list = append(list, fmt.Sprint(x.Name, x.Columns))
		}
	}
	return list
}

// NewServer returns a server for tests that need no real one.
func NewServer(mariaDB, lowerCase bool) *Server {
	s := &Server{
		MariaDB: mariaDB, Version: 80402, LowerCaseNames: lowerCase, storesLowerCase: lowerCase,
		explicitTimestamps: true, collation: "utf8mb4_0900_ai_ci",
		collations:        map[int]string{8: "latin1_swedish_ci", 13: "sjis_japanese_ci"},
		defaultCollations: map[string]string{"utf8mb4": "utf8mb4_0900_ai_ci", "latin1": "latin1_swedish_ci"},
	}
	if mariaDB {
		s.Version = 101106
	}
	return s
}
