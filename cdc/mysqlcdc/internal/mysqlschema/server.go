package mysqlschema

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

// Querier is a connection in utf8mb4.
type Querier interface {
	// Query calls visit with each row's packet as it comes, so a server of many tables costs no memory for the result.
	Query(query string, visit func(packet []byte) error) error
}

// Server is what decides how a server reads DDL. It is immutable.
type Server struct {
	MariaDB bool

	// Version is as in versioned comments: 8.4.2 is 80402.
	Version int

	// LowerCaseNames says that the names of databases and tables are the same in any letter case.
	LowerCaseNames bool

	storesLowerCase    bool
	explicitTimestamps bool
	collation          string
	collations         map[int]string
	defaultCollations  map[string]string // by character set
}

// Describe asks a server for its version, settings and collations.
func Describe(q Querier) (*Server, error) {
	s := &Server{collations: map[int]string{}, defaultCollations: map[string]string{}}
	err := eachRow(q, `SELECT VERSION(), @@lower_case_table_names, @@global.explicit_defaults_for_timestamp + 0,
		@@global.collation_server`, func(r row) error {
		var major, minor, patch int
		if _, err := fmt.Sscanf(r[0].text, "%d.%d.%d", &major, &minor, &patch); err != nil {
			return fmt.Errorf("version %q: %w", r[0].text, err)
		}
		s.MariaDB, s.Version = strings.Contains(r[0].text, "MariaDB"), major*10000+minor*100+patch
		s.LowerCaseNames, s.storesLowerCase = r[1].text != "0", r[1].text == "1"
		s.explicitTimestamps, s.collation = r[2].text == "1", mysqlcharset.Canonical(r[3].text)
		return nil
	})
	if err != nil {
		return nil, fmt.Errorf("read the server's settings: %w", err)
	}
	query := "SELECT ID, COLLATION_NAME, IS_DEFAULT FROM information_schema.COLLATIONS"
	if s.MariaDB && s.Version >= 101000 {
		query = "SELECT ID, FULL_COLLATION_NAME, IS_DEFAULT FROM information_schema.COLLATION_CHARACTER_SET_APPLICABILITY"
	}
	err = eachRow(q, query, func(r row) error {
		id, err := strconv.Atoi(r[0].text)
		s.collations[id] = mysqlcharset.Canonical(r[1].text)
		if r[2].text == "Yes" {
			s.defaultCollations[mysqlcharset.Of(s.collations[id])] = s.collations[id]
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("read the server's collations: %w", err)
	}
	return s, nil
}

// Collation returns the name of the collation with the given id, or "".
func (s *Server) Collation(id int) string { return s.collations[id] }

// fold returns the form in which the names of databases and tables compare.
func (s *Server) fold(name string) string {
	if s.LowerCaseNames {
		return strings.ToLower(name)
	}
	return name
}

func (s *Server) same(a, b Name) bool { return s.Fold(a) == s.Fold(b) }

// Fold returns the form in which names compare.
func (s *Server) Fold(n Name) Name { return Name{s.fold(n.Database), s.fold(n.Table)} }

// stored returns a database's or table's name as the server keeps it.
func (s *Server) stored(name string) string {
	if s.storesLowerCase {
		return strings.ToLower(name)
	}
	return name
}

type (
	row  []cell
	cell struct {
		text string
		null bool
	}
)

// eachRow runs a query. The row is reused, and its strings may be kept.
func eachRow(q Querier, query string, each func(row) error) error {
	var r row
	return q.Query(query, func(packet []byte) error {
		for r = r[:0]; len(packet) > 0; {
			text, null, n, err := mysql.LengthEncodedString(packet)
			if err != nil {
				return err
			}
			r, packet = append(r, cell{string(text), null}), packet[n:]
		}
		return each(r)
	})
}
