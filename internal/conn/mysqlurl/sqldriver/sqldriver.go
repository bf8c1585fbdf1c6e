// Package sqldriver turns a mysql:// address into go-sql-driver's settings. It
// stands apart so that mysqlcdc does not link that driver.
package sqldriver

import (
	"context"
	"database/sql/driver"
	"fmt"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/dimflow/dimflow/internal/conn/mysqlurl"
	"github.com/dimflow/dimflow/internal/conn/tlsparams"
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

// Connector returns the driver's connector for an address. Under TLS 1.3 the driver
// only logs that the server has refused our certificate, and returns what looks
// like an outage. This connector returns the refusal.
func Connector(address mysqlurl.Address) (driver.Connector, error) {
	config := Config(address)
	err := config.Apply(mysql.BeforeConnect(func(ctx context.Context, config *mysql.Config) error {
		config.Logger = ctx.Value(refusalKey{}).(refusalLog)
		return nil
	}))
	if err != nil {
		return nil, err
	}
	inner, err := mysql.NewConnector(config)
	return connector{inner}, err
}

type connector struct{ driver.Connector }

func (c connector) Connect(ctx context.Context) (driver.Conn, error) {
	refusal := make(refusalLog, 1)
	conn, err := c.Connector.Connect(context.WithValue(ctx, refusalKey{}, refusal))
	if err != nil {
		refusal.Print(err)
	}
	if len(refusal) > 0 { // Only its text is kept, as a network's error would be retried.
		return nil, fmt.Errorf("the server refused our certificate: %s", <-refusal)
	}
	return conn, err
}

type refusalKey struct{}

// refusalLog is one connection's logger. It keeps only the first refusal of a certificate.
type refusalLog chan string

func (l refusalLog) Print(values ...any) {
	for _, v := range values {
		if err, ok := v.(error); ok && tlsparams.RefusedCertificate(err) && len(l) == 0 {
			l <- err.Error()
		}
	}
}
