package sqlsink

import (
	"errors"
	"testing"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"

	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

func TestMySQLErrorsLoseTheirQuotations(t *testing.T) {
	for text, want := range map[string]string{
		"Error 1062 (23000): Duplicate entry 'it's secret' for key 'PRIMARY'": "error 1062: Duplicate entry …",
		"Error 1366: Incorrect string value: 'a' secret, cut sh":              "error 1366: Incorrect string value: …",
		`Error 9999 (HY000): Can't use "secret"`:                              "error 9999: Can't use …",
		"Error 1146 (42S02): Table 'd.T' doesn't exist":                       "error 1146: Table 'd.T' doesn't exist",
	} {
		assert.EqualError(t, new(mysqlDialect).Classify(errors.New(text)), want)
	}
}

// The server ends the connection of a process that is frozen, and any of these can follow.
func TestWhateverABrokenMySQLConnectionSaysIsRetried(t *testing.T) {
	for _, err := range []error{mysql.ErrInvalidConn, mysql.ErrBusyBuffer, mysql.ErrPktSync, mysql.ErrPktSyncMul, mysql.ErrMalformPkt} {
		assert.Equal(t, sqlstore.Passing, new(mysqlDialect).Classify(err).Class, err)
	}
	assert.Equal(t, sqlstore.Fatal, new(mysqlDialect).Classify(mysql.ErrNativePassword).Class)
}
