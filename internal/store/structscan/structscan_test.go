package structscan

import (
	"database/sql"
	"encoding/json"
	"fmt"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
)

const null = "\x00"

func rowOf(namesAndValues ...string) cdc.Row {
	layout := &cdc.Table{}
	var values []cdc.Value
	for i := 0; i < len(namesAndValues); i += 2 {
		layout.Columns = append(layout.Columns, cdc.Column{Name: namesAndValues[i]})
		if text := namesAndValues[i+1]; text == null {
			values = append(values, cdc.Null())
		} else {
			values = append(values, cdc.Text(text))
		}
	}
	return cdc.NewRow(layout, values...)
}

func scan[T any](row cdc.Row) (T, error) {
	var dst T
	err := new(Scanner[T]).Scan(row, &dst)
	return dst, err
}

func reads[T any](t *testing.T, text string, want T) {
	t.Helper()
	got, err := scan[struct{ V T }](rowOf("V", text))
	require.NoError(t, err)
	assert.Equal(t, want, got.V)
}

func refuses[T any](t *testing.T, text, want string) {
	t.Helper()
	_, err := scan[struct{ V T }](rowOf("V", text))
	require.ErrorContains(t, err, want)
	assert.ErrorContains(t, err, "field V")
	assert.NotContains(t, err.Error(), text)
}

type shout string

func (s *shout) Scan(source any) error {
	if source == "secret" {
		return fmt.Errorf("cannot take %v", source)
	}
	*s = shout(fmt.Sprint(source, "!"))
	return nil
}

func TestTypes(t *testing.T) {
	noon := time.Date(2022, 2, 21, 12, 0, 0, 0, time.UTC)
	reads(t, "学科", "学科")
	reads(t, null, "")
	reads(t, "-128", int8(-128))
	reads(t, "18446744073709551615", uint64(1<<64-1))
	reads(t, "1.0E15", 1e15)
	reads(t, "1", true)
	reads(t, "false", false)
	reads(t, "[1]", json.RawMessage("[1]"))
	reads(t, null, []byte(nil))
	reads[any](t, "x", "x")
	reads[any](t, null, nil)
	reads(t, null, cdc.Null())
	reads(t, "200.10", big.NewRat(2001, 10))
	reads(t, "a", shout("a!"))
	reads(t, null, shout("<nil>!"))
	reads(t, "2022-02-21 12:00:00.25", noon.Add(time.Second/4))
	reads(t, "2022-02-21T12:00:00Z", noon)
	reads(t, "2022-02-21", noon.Add(-12*time.Hour))
	reads(t, "0000-00-00 00:00:00", time.Time{})
	reads(t, "7", new(7))
	reads(t, null, (*int)(nil))
	reads(t, "", sql.NullString{Valid: true})
	reads(t, null, sql.NullInt64{})
	reads(t, "2022-02-21 12:00:00", sql.NullTime{Time: noon, Valid: true})
	reads(t, "2022-02-21 12:00:00", sql.Null[time.Time]{V: noon, Valid: true})

	refuses[int8](t, "300", "does not fit int8")
	refuses[int](t, "200.50", "not a valid int")
	refuses[uint](t, "-5", "not a valid uint")
	refuses[sql.NullInt32](t, "secret", "not a valid int32")
	refuses[shout](t, "secret", "not a valid")
	refuses[big.Rat](t, "secret", "not a valid big.Rat")
	refuses[time.Time](t, "2022-00-10", "not a valid time.Time")
	refuses[int](t, null, "use a pointer")
	refuses[map[string]int](t, "secret", "cannot be read from text")
}

type audited struct{ CreateTime time.Time }

func TestNames(t *testing.T) {
	type user struct {
		audited
		ID      int
		Nick    string `db:"nick_name"`
		Iso3166 string
		Later   *int   `db:",optional"`
		Skipped string `db:"-"`
	}
	zone := time.FixedZone("east", 8*3600)
	scanner := Scanner[user]{Location: zone}
	var got user
	require.NoError(t, scanner.Scan(rowOf("ID", "1", "NICK_NAME", "n", "ISO_3166", "i", "SKIPPED", "s", "CREATE_TIME", "2022-02-21"), &got))
	want := user{audited: audited{time.Date(2022, 2, 21, 0, 0, 0, 0, zone)}, ID: 1, Nick: "n", Iso3166: "i"}
	assert.Equal(t, want, got)

	require.NoError(t, scanner.Scan(rowOf("later", "5", "create_time", "2022-02-21", "iso3166", "i", "nick_name", "n", "id", "1"), &got))
	want.Later = new(5)
	assert.Equal(t, want, got, "another layout gets its own plan")

	_, err := scan[struct{ Title string }](rowOf("NAME", "x"))
	assert.ErrorContains(t, err, "no column Title")
	_, err = scan[struct{ ABC string }](rowOf("A_BC", "x", "AB_C", "y"))
	assert.ErrorContains(t, err, "both A_BC and AB_C")
	_, err = scan[int](rowOf("A", "1"))
	assert.ErrorContains(t, err, "not a struct")
	_, err = scan[struct{}](rowOf("A", "1"))
	assert.ErrorContains(t, err, "no exported field")
	_, err = scan[user](cdc.Row{})
	assert.ErrorContains(t, err, "no row")
}

func TestScanDoesNotAllocate(t *testing.T) {
	type user struct {
		ID    int64
		Name  string
		Level sql.NullInt16
		Born  time.Time
	}
	row := rowOf("ID", "1", "NAME", "n", "LEVEL", "2", "BORN", "1985-01-02")
	scanner, dst := new(Scanner[user]), new(user)
	assert.Zero(t, testing.AllocsPerRun(100, func() { require.NoError(t, scanner.Scan(row, dst)) }))
}
