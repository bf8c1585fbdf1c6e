package hbasestore

import (
	"fmt"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/store/hbase"
	"github.com/dimflow/dimflow/internal/testenv"
)

func TestMain(m *testing.M) { testenv.MainWithRedis(m) }

// site is a namespace of one test, and a plain client that stands for other programs.
type site struct {
	t         *testing.T
	server    *url.URL
	namespace string
	client    *hbase.Client
}

func newSite(t *testing.T, server *url.URL) site {
	s := site{t: t, server: server, namespace: testenv.Name("store"), client: hbase.New(hbase.Config{Quorum: []string{server.Host}})}
	t.Cleanup(func() { _ = s.client.Close() })
	return s
}

func (s site) open(config Config) *Store {
	store, err := Open(s.server.JoinPath(s.namespace).String(), config)
	require.NoError(s.t, err)
	s.t.Cleanup(func() { _ = store.Close() })
	return store
}

func (s site) path(table string) string { return s.namespace + ":" + table }

func (s site) create(table, family string) {
	require.NoError(s.t, s.client.CreateNamespace(s.t.Context(), s.namespace))
	require.NoError(s.t, s.client.CreateTable(s.t.Context(), s.path(table), family))
}

// put writes cells, each as "family:qualifier=value".
func (s site) put(table string, stamp int64, row string, cells ...string) {
	_, err := s.client.Mutate(s.t.Context(), s.path(table), stamp, []string{row}, func(_ int, m *hbase.Mutation) {
		for _, cell := range cells {
			family, rest, _ := strings.Cut(cell, ":")
			qualifier, value, _ := strings.Cut(rest, "=")
			m.Put(family, qualifier, value)
		}
	})
	require.NoError(s.t, err)
}

// cells returns each row as its key and its cells.
func (s site) cells(table string) (rows []string) {
	require.NoError(s.t, s.client.Scan(s.t.Context(), s.path(table), hbase.Scan{}, func(cells []hbase.Cell) error {
		row := string(cells[0].Row)
		for _, cell := range cells {
			row += fmt.Sprintf(" %s:%s=%s", cell.Family, cell.Qualifier, cell.Value)
		}
		rows = append(rows, row)
		return nil
	}))
	return rows
}

var (
	users  = dim.Table{Name: "USERS", Columns: []string{"ID", "NAME"}, Key: []string{"ID"}}
	layout = users.Layout()
)

func upsert(id, name string) dim.Write {
	return dim.Write{Row: cdc.NewRow(layout, cdc.Text(id), cdc.Text(name))}
}

func clearName(id string) dim.Write {
	return dim.Write{Row: cdc.NewRow(layout, cdc.Text(id), cdc.Null())}
}

func remove(id string) dim.Write {
	return dim.Write{Row: cdc.NewRow(layout, cdc.Text(id)), Delete: true}
}

func define(t *testing.T, store dim.Writer, table dim.Table) dim.Table {
	t.Helper()
	stored, err := store.Define(t.Context(), table)
	require.NoError(t, err)
	return stored
}

func apply(t *testing.T, store dim.Writer, writes ...dim.Write) {
	t.Helper()
	refusals, err := store.Apply(t.Context(), writes)
	require.NoError(t, err)
	require.Empty(t, refusals)
}
