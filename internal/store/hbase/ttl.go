package hbase

import (
	"context"
	"fmt"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/codec/protomsg"
)

// HasTTL reports whether the cells of any of a table's families expire.
func (c *Client) HasTTL(ctx context.Context, table string) (bool, error) {
	const forever = "2147483647"
	reply, err := c.askMaster(ctx, "GetTableDescriptors", message{}.Bytes(1, tableName(table)))
	if err != nil {
		return false, err
	}
	var d protomsg.Decoder
	families := d.All(d.Get(reply, 1).Bytes, 3)
	if len(families) == 0 {
		return false, fmt.Errorf("%w: %s", dim.ErrNoTable, table)
	}
	for _, family := range families {
		for _, setting := range d.All(family, 2) {
			if string(d.Get(setting, 1).Bytes) == "TTL" && string(d.Get(setting, 2).Bytes) != forever {
				return true, nil
			}
		}
	}
	return false, nil
}
