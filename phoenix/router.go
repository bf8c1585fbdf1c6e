package phoenix

import (
	"context"
	"encoding/binary"
	"errors"
	"math"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/store/sqlstore"
)

// router decides which tables are reached straight in HBase. A nil one sends all through the Query Server.
type router struct {
	*dialect
	client      *hbase.Client
	keeper      *indexKeeper
	routes      sync.Map               // table name → route, as last described
	catalogName atomic.Pointer[string] // SYSTEM.CATALOG's name in HBase
}

// route is a direct table, or why there is none.
type route struct {
	table    *directTable
	obstacle string
}

func newRouter(d *dialect, engine dim.Writer, cluster hbase.Config) *router {
	r := &router{dialect: d, client: hbase.New(cluster)}
	r.keeper = &indexKeeper{router: r, ledger: engine, states: map[string]rebuildState{}}
	return r
}

// tableOf returns nil for a table that goes through the Query Server.
func (r *router) tableOf(name string) *directTable {
	if r == nil {
		return nil
	}
	known, _ := r.routes.Load(name)
	last, _ := known.(route)
	return last.table
}

// describe returns a table's rows of the catalog, and the direct table if it can be one.
func (r *router) describe(ctx context.Context, name string) ([]cdc.Row, *directTable, error) {
	for {
		// HBase is asked first, so that DDL between the two reads shows at the first use.
		before, err := r.readHeader(ctx, name)
		if err != nil {
			return nil, nil, err
		}
		rows, err := r.catalogRows(ctx, "*", name)
		if err != nil || !slices.ContainsFunc(rows, isColumn) {
			return nil, nil, err
		}
		if before.agreesWith(rows) {
			chosen, err := r.choose(ctx, name, rows, before)
			if err == nil {
				r.adopt(name, chosen)
			}
			return rows, chosen.table, err
		}
		after, err := r.readHeader(ctx, name)
		if err != nil {
			return nil, nil, err
		}
		if after == before {
			return nil, nil, errOtherCluster
		}
	}
}

var errOtherCluster = sqlstore.Faultf(sqlstore.Fatal,
	"the address's zookeeper leads to another HBase than the Query Server's; give it that server's hbase.zookeeper.quorum")

func (r *router) choose(ctx context.Context, name string, rows []cdc.Row, h header) (route, error) {
	layout, obstacle := newLayout(rows)
	if obstacle != "" {
		return route{obstacle: obstacle}, nil
	}
	// Phoenix 5.2 hides expired rows itself, and has HBase return them.
	switch expires, err := r.client.HasTTL(ctx, layout.hbaseName); {
	case cdc.IsRetryable(err), errors.Is(err, dim.ErrNoTable), err != nil && ctx.Err() != nil:
		return route{}, explainHBase(ctx, err)
	case err != nil:
		return route{obstacle: "HBase does not say whether it has a TTL: " + err.Error()}, nil
	case expires:
		return route{obstacle: "it has a TTL"}, nil
	}
	table := &directTable{layout: layout, router: r, name: name, version: h.version}
	table.ttlReadAt.Store(new(time.Now()))
	return route{table: table}, nil
}

func (r *router) adopt(name string, chosen route) {
	obstacle := chosen.obstacle
	if obstacle == hasIndex {
		r.stopStamping(&r.indexed.tableSet, name)
	}
	known, _ := r.routes.Swap(name, chosen)
	switch last, wasKnown := known.(route); {
	case wasKnown && last.obstacle == obstacle:
	case obstacle != "":
		if wasKnown { // Its next write may have no stamp, and must not fall behind those that are ahead.
			r.gate.hold(maxLead + commitGap)
		}
		r.config.Logger.Info("a table goes through the Query Server", "table", name, "because", obstacle)
	case !dim.IsOwnTable(name):
		r.config.Logger.Info("a table goes straight to HBase", "table", name)
	}
}

// header is what HBase holds of a table's own row of the catalog, and of its links to indexes.
type header struct {
	version string // changes with any DDL on the table; empty if there is none
	created int64
	lastDDL string // Phoenix 5.1 and later record it
}

// agreesWith tells a table from its namesake in another cluster, as far as the catalog can.
func (h header) agreesWith(rows []cdc.Row) bool {
	return h.version != "" && slices.ContainsFunc(rows, func(row cdc.Row) bool {
		return text(row, "TABLE_TYPE") != "" && text(row, "LINK_TYPE") == "" && text(row, "LAST_DDL_TIMESTAMP") == h.lastDDL
	})
}

// asPhoenix gives the client's version as 5.2.0. Without one, a region server logs a warning at each scan of the catalog.
var asPhoenix = map[string]string{"_ClientVersion": "\x00\x05\x02\x00"}

func (r *router) readHeader(ctx context.Context, table string) (h header, _ error) {
	catalog, err := r.catalogInHBase(ctx)
	if err != nil {
		return h, err
	}
	// The catalog's key is the tenant, schema, table, column and family. These rows have no column.
	key := "\x00" + r.config.Schema + "\x00" + table
	scan := hbase.Scan{Start: key, Stop: key + "\x00\x01", Attributes: asPhoenix, Limit: math.MaxInt32} // With a limit, the server caches the blocks.
	var version []byte
	err = r.client.Scan(ctx, catalog, scan, func(cells []hbase.Cell) error {
		var newest int64
		for _, cell := range cells {
			switch newest = max(newest, cell.Stamp); {
			case string(cell.Row) != key:
			case string(cell.Qualifier) == "TABLE_TYPE":
				h.created = cell.Stamp
			case string(cell.Qualifier) == "LAST_DDL_TIMESTAMP" && len(cell.Value) == 8:
				h.lastDDL = strconv.FormatUint(binary.BigEndian.Uint64(cell.Value)&math.MaxInt64, 10) // Phoenix flips the sign bit.
			}
		}
		version = binary.AppendVarint(version, newest)
		return nil
	})
	if errors.Is(err, dim.ErrNoTable) {
		return h, errOtherCluster
	}
	h.version = string(version)
	return h, explainHBase(ctx, err)
}

func (r *router) catalogInHBase(ctx context.Context) (string, error) {
	if name := r.catalogName.Load(); name != nil {
		return *name, nil
	}
	mapped, err := r.isCatalogMapped(ctx)
	if err != nil {
		return "", err
	}
	name := "SYSTEM.CATALOG"
	if mapped {
		name = "SYSTEM:CATALOG"
	}
	r.catalogName.Store(&name)
	return name, nil
}

// explainHBase classifies an error of the HBase client. It returns nil for nil.
func explainHBase(ctx context.Context, err error) error {
	switch {
	case err == nil || ctx.Err() != nil:
		return err
	case errors.Is(err, dim.ErrNoTable), errors.Is(err, hbase.ErrNoFamily):
		return sqlstore.Faultf(sqlstore.Race, "HBase lacks a table or a family that Phoenix's catalog has: %v", err) //nolint:errorlint // Phoenix still has the table.
	case errors.Is(err, hbase.ErrKerberos):
		return sqlstore.WithRemedy(sqlstore.Fatal, err, "take zookeeper out of the address")
	case cdc.IsRetryable(err):
		return sqlstore.WithRemedy(sqlstore.Passing, err, "")
	default:
		return sqlstore.WithRemedy(sqlstore.Fatal, err, "")
	}
}
