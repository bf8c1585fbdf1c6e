package hbase

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/codec/protomsg"
	"github.com/dimflow/dimflow/internal/util/pause"
)

// Exists reports whether a table exists now. It does not need the master.
func (c *Client) Exists(ctx context.Context, table string) (bool, error) {
	_, err := c.Regions(ctx, table)
	if errors.Is(err, dim.ErrNoTable) {
		return false, nil
	}
	return err == nil, err
}

// ClusterID returns the identity that the cluster was given when it was made.
func (c *Client) ClusterID(ctx context.Context) (string, error) {
	data, err := c.readNode(ctx, "hbaseid")
	return string(new(protomsg.Decoder).Get(data, 1).Bytes), err
}

// Tables returns the names in a namespace, without it. One that is absent has none.
func (c *Client) Tables(ctx context.Context, namespace string) (names []string, _ error) {
	reply, err := c.askMaster(ctx, "ListTableNamesByNamespace", message{}.Text(1, namespace))
	var d protomsg.Decoder
	for _, name := range d.All(reply, 1) {
		names = append(names, string(d.Get(name, 2).Bytes))
	}
	return names, except(err, "NamespaceNotFoundException")
}

// Families returns a table's column families, or [dim.ErrNoTable].
func (c *Client) Families(ctx context.Context, table string) (names []string, _ error) {
	reply, err := c.askMaster(ctx, "GetTableDescriptors", message{}.Bytes(1, tableName(table)))
	if err != nil {
		return nil, err
	}
	var d protomsg.Decoder
	for _, family := range d.All(d.Get(reply, 1).Bytes, 3) {
		names = append(names, string(d.Get(family, 1).Bytes))
	}
	if len(names) == 0 {
		return nil, fmt.Errorf("%w: %s", dim.ErrNoTable, table)
	}
	return names, nil
}

// CreateNamespace creates a namespace, unless it exists.
func (c *Client) CreateNamespace(ctx context.Context, namespace string) error {
	// Only an administrator may create one, even if it exists.
	_, err := c.askMaster(ctx, "GetNamespaceDescriptor", message{}.Text(1, namespace))
	if !isClass(err, "NamespaceNotFoundException") {
		return except(err, "AccessDeniedException")
	}
	return except(c.runProcedure(ctx, "CreateNamespace", message{}.Bytes(1, message{}.Text(1, namespace))), "NamespaceExistException")
}

// CreateTable creates a table with HBase's default settings, unless it exists.
func (c *Client) CreateTable(ctx context.Context, table, family string) error {
	schema := message{}.Bytes(1, tableName(table)).Bytes(3, message{}.Text(1, family))
	var err error
	// The master learns of a new namespace through ZooKeeper, and so a moment late.
	unknown := retry(ctx, func() (bool, error) {
		if err = c.runProcedure(ctx, "CreateTable", message{}.Bytes(1, schema)); isClass(err, "NamespaceNotFoundException") {
			return false, cdc.Retryable(err)
		}
		return false, nil
	})
	return cmp.Or(unknown, except(err, "TableExistsException"))
}

// DropTable disables and deletes a table.
func (c *Client) DropTable(ctx context.Context, table string) error {
	name := message{}.Bytes(1, tableName(table))
	if err := except(c.runProcedure(ctx, "DisableTable", name), "TableNotEnabledException"); err != nil {
		return err
	}
	return c.runProcedure(ctx, "DeleteTable", name)
}

// DropNamespace deletes an empty namespace.
func (c *Client) DropNamespace(ctx context.Context, namespace string) error {
	return c.runProcedure(ctx, "DeleteNamespace", message{}.Text(1, namespace))
}

// Split splits the region that has a row, so that a new one starts there.
func (c *Client) Split(ctx context.Context, table, row string) error {
	regions, err := c.Regions(ctx, table)
	if err != nil {
		return err
	}
	region, err := (&regionList{table, regions}).of(row)
	if err != nil {
		return err
	}
	return c.runProcedure(ctx, "SplitRegion", message{}.Bytes(1, region.info).Text(2, row))
}

// Move moves a region to another server, if there is one.
func (c *Client) Move(ctx context.Context, region Region) error {
	// The name ends with ".HASH.", and the master takes only the hash.
	name := strings.TrimSuffix(region.Name, ".")
	_, err := c.askMaster(ctx, "MoveRegion", message{}.Bytes(1, message{}.Number(1, 2).Text(2, name[strings.LastIndexByte(name, '.')+1:])))
	return err
}

func tableName(table string) message {
	namespace, name, ok := strings.Cut(table, ":")
	if !ok {
		namespace, name = "default", table
	}
	return message{}.Text(1, namespace).Text(2, name)
}

func except(err error, class string) error {
	if isClass(err, class) {
		return nil
	}
	return err
}

func (c *Client) askMaster(ctx context.Context, method string, request message) (message, error) {
	var reply payload
	err := retry(ctx, func() (_ bool, err error) {
		master := c.master.Load()
		if master == nil {
			master = &endpoint{service: masterService}
			if master.address, err = c.serverAt(ctx, "master"); err != nil {
				return false, err
			}
		}
		if reply, err = c.pool.call(ctx, *master, method, payload{body: request}); err != nil {
			master = nil
		}
		c.master.Store(master)
		return false, err
	})
	return reply.body, err
}

// runProcedure starts one of the master's procedures, and waits for its end.
func (c *Client) runProcedure(ctx context.Context, method string, request message) error {
	reply, err := c.askMaster(ctx, method, request)
	if err != nil {
		return err
	}
	var d protomsg.Decoder
	id := message{}.Number(1, int64(d.Get(reply, 1).Number))
	limit := 4 * c.config.Timeout
	for start := time.Now(); time.Since(start) < limit; {
		if reply, err = c.askMaster(ctx, "getProcedureResult", id); err != nil {
			return err
		}
		if failure := d.Get(reply, 5, 2).Bytes; failure != nil {
			return newException(string(d.Get(failure, 1).Bytes), string(d.Get(failure, 2).Bytes), false, true)
		}
		if running := d.Get(reply, 1).Number == 1; !running {
			return nil
		}
		if err := pause.For(ctx, min(20*time.Millisecond+time.Since(start)/10, time.Second)); err != nil {
			return err
		}
	}
	return passingf("HBase's master has not finished %s in %v", method, limit)
}
