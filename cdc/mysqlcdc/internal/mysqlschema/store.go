package mysqlschema

import (
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc/internal/mysqlcharset"
)

// storedVersion goes up when an older release would misread the stored form.
const storedVersion = 1

type storedCatalog struct {
	Version   int               `json:"version"`
	Databases map[string]string `json:"databases"` // each one's collation
	Tables    []storedTable     `json:"tables"`
}

type storedTable struct {
	Database  string         `json:"database"`
	Name      string         `json:"name"`
	Collation string         `json:"collation,omitempty"`
	Columns   []storedColumn `json:"columns"`
	Key       []int          `json:"key,omitempty"`
	Indexes   []index        `json:"indexes,omitempty"`
	Versioned bool           `json:"versioned,omitempty"`
	RowEnd    string         `json:"row_end,omitempty"`
	Engine    string         `json:"engine,omitempty"`
}

type storedColumn struct {
	Name          string   `json:"name"`
	Type          string   `json:"type"`
	Length        int      `json:"length,omitempty"`
	Scale         int      `json:"scale,omitempty"`
	Unsigned      bool     `json:"unsigned,omitempty"`
	ZeroFill      bool     `json:"zerofill,omitempty"`
	NotNull       bool     `json:"not_null,omitempty"`
	AutoIncrement bool     `json:"auto_increment,omitempty"`
	Generated     bool     `json:"generated,omitempty"`
	Invisible     bool     `json:"invisible,omitempty"`
	Collation     string   `json:"collation,omitempty"`
	Labels        []string `json:"labels,omitempty"`
	Default       *string  `json:"default,omitempty"`
	DefaultBytes  []byte   `json:"default_bytes,omitempty"` // one that is not UTF-8
	Expression    bool     `json:"default_is_expression,omitempty"`
}

// MarshalJSON returns the form that [Server.Restore] opens, in this release and all later ones.
func (c *Catalog) MarshalJSON() ([]byte, error) {
	stored := storedCatalog{Version: storedVersion, Databases: map[string]string{}}
	for name, d := range c.databases {
		stored.Databases[name] = d.collation
	}
	for _, t := range c.Tables() {
		table := storedTable{
			Database: t.Database, Name: t.Name, Collation: t.Collation,
			Key: t.Key, Indexes: t.indexes, Versioned: t.Versioned, RowEnd: t.RowEnd, Engine: t.engine,
		}
		for i := range t.Columns {
			table.Columns = append(table.Columns, storeColumn(&t.Columns[i]))
		}
		stored.Tables = append(stored.Tables, table)
	}
	return json.Marshal(stored)
}

func storeColumn(c *cdc.Column) storedColumn {
	s := storedColumn{
		Name: c.Name, Type: c.Type.String(), Length: c.Length, Scale: c.Scale, Unsigned: c.Unsigned, ZeroFill: c.ZeroFill,
		NotNull: c.NotNull, AutoIncrement: c.AutoIncrement, Generated: c.Generated, Invisible: c.Invisible,
		Collation: c.Collation, Labels: c.Labels, Expression: c.DefaultIsExpression,
	}
	if text := c.Default.String(); !utf8.ValidString(text) {
		s.DefaultBytes = []byte(text)
	} else if c.Default.Kind() > cdc.KindNull {
		s.Default = &text
	}
	return s
}

// Restore opens what [Catalog.MarshalJSON] returned.
func (s *Server) Restore(data []byte) (*Catalog, error) {
	var stored storedCatalog
	if err := json.Unmarshal(data, &stored); err != nil {
		return nil, fmt.Errorf("the stored layouts are damaged: %w", err)
	}
	if stored.Version < 1 || stored.Version > storedVersion {
		return nil, fmt.Errorf("the stored layouts have version %d, and this release reads up to %d: use the release that wrote them",
			stored.Version, storedVersion)
	}
	e := editor{Catalog: s.Empty()}
	for name, collation := range stored.Databases {
		e.setCollation(name, collation)
	}
	for _, table := range stored.Tables {
		t := &Table{Versioned: table.Versioned, RowEnd: table.RowEnd, indexes: table.Indexes, engine: table.Engine, Table: &cdc.Table{
			Complete: true,
			Database: table.Database, Name: table.Name, Key: table.Key, Columns: make([]cdc.Column, len(table.Columns)),
			Charset: mysqlcharset.Of(table.Collation), Collation: table.Collation,
		}}
		for i := range table.Columns {
			t.Columns[i] = table.Columns[i].column()
		}
		for _, i := range t.Key {
			if i < 0 || i >= len(t.Columns) {
				return nil, fmt.Errorf("the stored layouts are damaged: the key of %s is not among its columns", t)
			}
		}
		e.put(t)
	}
	return e.Catalog, nil
}

func (s *storedColumn) column() cdc.Column {
	c := cdc.Column{
		Name: s.Name, Type: cdc.TypeNamed(s.Type), Length: s.Length, Scale: s.Scale, Unsigned: s.Unsigned, ZeroFill: s.ZeroFill,
		NotNull: s.NotNull, AutoIncrement: s.AutoIncrement, Generated: s.Generated, Invisible: s.Invisible,
		Labels: s.Labels, DefaultIsExpression: s.Expression,
	}
	setCollation(&c, s.Collation)
	if s.Default != nil {
		c.Default = cdc.Text(*s.Default)
	} else if s.DefaultBytes != nil {
		c.Default = cdc.Text(string(s.DefaultBytes))
	}
	return c
}
