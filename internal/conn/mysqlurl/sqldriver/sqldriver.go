// Package sqldriver turns a mysql:// address into go-sql-driver's settings. It
// stands apart so that mysqlcdc does not link that driver.
package sqldriver

import (
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
)

// Config returns the driver's settings for an address, for mysql.NewConnector.
func Config(address mysqlurl.Address) *mysql.Config {
	config := mysql.NewConfig()
	config.Net, config.Addr, config.DBName = "tcp", address.Host, address.Database
	config.User, config.Passwd = address.User, address.Password
	config.TLS, config.AllowFallbackToPlaintext = address.TLS, address.TLSOptional
	config.Timeout = 10 * time.Second
	config.Logger = &mysql.NopLogger{} // Else it prints on standard error what it also returns.
	return config
}
