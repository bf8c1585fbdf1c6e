package hbase

import (
	"bytes"
	"context"
	"fmt"
	"sort"
	"strings"
	"sync"

	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/codec/protomsg"
)

const metaTable = "hbase:meta"

// The states of a table, but for disabled and disabling.
const (
	tableEnabled  = 0
	tableEnabling = 3
)

// Region is a range of a table's rows.
type Region struct {
	Name       string
	Start, End string // End is past the last row, and empty in the last region
	Server     string // host:port, or empty while it is being opened

	info message // its RegionInfo
}

func (r *Region) specifier() message { return message{}.Number(1, 1).Text(2, r.Name) }

func (r *Region) endpoint() endpoint { return endpoint{r.Server, regionService} }

// regionList is a table's regions, in the order of their rows.
type regionList struct {
	table   string
	regions []Region
}

// of returns the region that serves a row.
func (l *regionList) of(row string) (*Region, error) {
	i := sort.Search(len(l.regions), func(i int) bool { return l.regions[i].Start > row }) - 1
	if i < 0 || l.regions[i].End != "" && row >= l.regions[i].End || l.regions[i].Server == "" {
		return nil, passingf("a region of table %s is not open", l.table)
	}
	return &l.regions[i], nil
}

// regionCache keeps each table's regions until a request to one of them fails.
type regionCache struct{ tables sync.Map }

func (c *regionCache) forget(list *regionList) { c.tables.CompareAndDelete(list.table, list) }

// withRegions makes one attempt with a table's regions, and forgets them if it fails.
func (c *Client) withRegions(ctx context.Context, table string, attempt func(*regionList) error) error {
	cached, ok := c.regions.tables.Load(table)
	list, _ := cached.(*regionList)
	if !ok {
		var err error
		if list, err = c.readRegions(ctx, table); err != nil {
			return err
		}
		c.regions.tables.Store(table, list)
	}
	err := attempt(list)
	if err != nil && ctx.Err() == nil {
		c.regions.forget(list)
	}
	return err
}

// Regions returns a table's regions as they are now, or [dim.ErrNoTable]. It does not need the master.
func (c *Client) Regions(ctx context.Context, table string) (regions []Region, err error) {
	err = retry(ctx, func() (bool, error) {
		list, err := c.readRegions(ctx, table)
		if err == nil {
			regions = list.regions
		}
		return false, err
	})
	return regions, err
}

func (c *Client) readRegions(ctx context.Context, table string) (*regionList, error) {
	list := &regionList{table: table}
	if table == metaTable {
		server, err := c.serverAt(ctx, "meta-region-server")
		list.regions = []Region{{Name: metaTable + ",,1", Server: server}}
		return list, err
	}
	// The table's state is in the row of its name, and each region in a row "name,start,id".
	name := strings.TrimPrefix(table, "default:")
	var d protomsg.Decoder
	var state uint64
	exists := false
	s := scanner{client: c, table: metaTable, scan: Scan{Start: name, Stop: name + " ,,"}, visit: func(cells []Cell) error {
		region := Region{Name: string(cells[0].Row)}
		for _, cell := range cells {
			switch string(cell.Family) + ":" + string(cell.Qualifier) {
			case "table:state":
				exists, state = true, d.Get(cell.Value, 1).Number
			case "info:regioninfo":
				region.info = bytes.Clone(bytes.TrimPrefix(cell.Value, []byte(magic)))
			case "info:server":
				region.Server = string(cell.Value)
			}
		}
		if offline, split := d.Get(region.info, 5), d.Get(region.info, 6); region.info != nil && offline.Number == 0 && split.Number == 0 {
			region.Start, region.End = string(d.Get(region.info, 3).Bytes), string(d.Get(region.info, 4).Bytes)
			list.regions = append(list.regions, region)
		}
		return nil
	}}
	switch err := s.attempt(ctx); {
	case err != nil:
		return nil, err
	case d.Malformed:
		return nil, errProtocol
	case state == tableEnabling:
		return nil, fmt.Errorf("table %s %w", table, errOpening)
	case state != tableEnabled:
		return nil, passingf("table %s is disabled", table)
	case !exists && len(list.regions) == 0:
		return nil, fmt.Errorf("%w: %s", dim.ErrNoTable, table)
	}
	return list, nil
}
