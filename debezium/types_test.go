package debezium_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/internal/testenv/reference"
)

// shop is a database on a real MySQL, as a decoder's upstream.
type shop struct {
	testenv.Database
	t        *testing.T
	upstream dim.Upstream
}

func newShop(t *testing.T, statements string) *shop {
	t.Parallel()
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, statements)
	reader, err := mysqlcdc.NewReader(t.Context(), mysqlcdc.Config{Address: db.URL.String()})
	require.NoError(t, err)
	t.Cleanup(func() { _ = reader.Close() })
	return &shop{db, t, reader}
}

func (s *shop) decoder() cdc.Decoder {
	return debezium.NewDecoder(debezium.DecoderConfig{Upstream: s.upstream, RequireTypes: true})
}

// insert returns a message with no schema, sent now.
func (s *shop) insert(row string) string {
	return fmt.Sprintf(`{"source":{"db":%q,"table":"t"},"op":"c","after":%s,"ts_ms":%d}`, s.Name, row, time.Now().UnixMilli()+1)
}

func (s *shop) read(decoder cdc.Decoder, message string) string {
	return string(reference.Decode(s.t, decoder, message)[0].After.AppendJSON(nil))
}

func TestTheUpstreamsRowSettlesAForm(t *testing.T) {
	s := newShop(t, `CREATE TABLE t (id INT PRIMARY KEY, n DECIMAL(10,0), at DATETIME(6), span TIME(3), raw VARBINARY(9));
		INSERT INTO t VALUES (1, 1234, '2024-05-01 09:00:00.123', '13:45:09', x'cafe'),
			(2, -2658824, '1970-01-20 20:15:54.000123', '00:00:49.509', x'71a7de')`)
	const sameInBoth = `,"n":"1234","at":1714554000123,"span":49509000,"raw":"cafe"}`
	for id, want := range map[string]string{
		"1": `,"n":1234,"at":"2024-05-01 09:00:00.123000","span":"13:45:09.000","raw":"yv4="}`,
		"2": `,"n":-2658824,"at":"1970-01-20 20:15:54.000123","span":"00:00:49.509","raw":"cafe"}`,
	} {
		decoder := s.decoder()
		assert.Equal(t, `{"id":`+id+want, s.read(decoder, s.insert(`{"id":`+id+sameInBoth)))
		assert.Equal(t, `{"id":9`+want, s.read(decoder, s.insert(`{"id":9`+sameInBoth)), "a row that is gone is read as the last")
	}
	assert.JSONEq(t, `{"id":9,"n":1234}`, s.read(s.decoder(), s.insert(`{"id":9,"n":"1234"}`)), "the likeliest form")
}

func TestEachFormOfAValue(t *testing.T) {
	s := newShop(t, `CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(10,2), big BIGINT UNSIGNED, day DATE, at DATETIME, stamp TIMESTAMP(2) NULL,
		ok BOOL, raw BLOB, name TEXT)`)
	decoder := s.decoder()
	for _, test := range [][3]string{
		{"price", `"B88="`, `19.99`}, {"price", `"19.99"`, `19.99`}, {"price", `19.9`, `19.90`}, {"price", `1E+2`, `100.00`}, {"price", `"1234"`, `-26588.24`},
		{"big", `-1`, `18446744073709551615`}, {"big", `"AP//////////"`, `18446744073709551615`}, {"id", `-1`, `-1`},
		{"day", `19849`, `"2024-05-06"`}, {"day", `"2024-05-06Z"`, `"2024-05-06"`}, {"day", `"before it was a date"`, `"before it was a date"`},
		{"at", `1714554001000`, `"2024-05-01 09:00:01"`}, {"at", `1714554001000000`, `"2024-05-01 09:00:01"`},
		{"at", `1714554001000000000`, `"2024-05-01 09:00:01"`}, {"at", `"2024-05-01T09:00:01Z"`, `"2024-05-01 09:00:01"`},
		{"stamp", `"2024-05-01T17:00:01.5+08:00"`, `"2024-05-01 09:00:01.50"`}, {"stamp", `"2024-05-01 09:00:01Z"`, `"2024-05-01 09:00:01.00"`},
		{"ok", `true`, `1`}, {"raw", `"-_8="`, `"+/8="`}, {"name", `"B88="`, `"B88="`},
	} {
		message := strings.Replace(s.insert(fmt.Sprintf(`{%q:%s}`, test[0], test[1])), `"ts_ms"`, `"at"`, 1) // With no time, it need not wait for new layouts.
		assert.Equal(t, fmt.Sprintf(`{%q:%s}`, test[0], test[2]), s.read(decoder, message))
	}
	noDatabase := strings.Replace(s.insert(`{"price":"B88="}`), `"`+s.Name+`"`, "null", 1)
	assert.JSONEq(t, `{"price":19.99}`, s.read(decoder, noDatabase))

	const schema = `{"schema":{"fields":[{"field":"after","fields":[{"field":"id","type":"int64"},{"field":"big","type":"int64"}]}]},"payload":`
	assert.Equal(t, `{"id":-1,"big":18446744073709551615}`, s.read(decoder, schema+s.insert(`{"id":-1,"big":-1}`)+"}")) //nolint:testifylint // JSONEq rounds.
}

func TestTypesFollowDDLThatTheStreamDoesNotShow(t *testing.T) {
	s := newShop(t, "CREATE TABLE t (id INT PRIMARY KEY, price DECIMAL(10,2))")
	decoder := s.decoder()
	for _, step := range [][3]string{
		{"DO 0", `{"price":"B88="}`, `{"price":19.99}`},
		{"ALTER TABLE t MODIFY price DECIMAL(10,3)", `{"price":"B88="}`, `{"price":1.999}`},
		{"ALTER TABLE t DROP price, ADD day DATE", `{"price":"B88="}`, `{"price":1.999}`},
		{"DO 0", `{"day":19849,"long_gone":"B88=","note":"tea"}`, `{"day":"2024-05-06","note":"tea"}`},
	} {
		testenv.Exec(t, s.DB, step[0])
		assert.Equal(t, step[2], s.read(decoder, s.insert(step[1])), step[0])
	}
}

func TestANewRowsUnavailableValueComesFromTheUpstream(t *testing.T) {
	s := newShop(t, "CREATE TABLE t (id INT PRIMARY KEY, blurb TEXT); INSERT INTO t VALUES (2, 'a long text')")
	decoder := s.decoder()
	assert.JSONEq(t, `{"id":2,"blurb":"a long text"}`, s.read(decoder, s.insert(`{"id":2,"blurb":`+unavailable+`}`)))
	assert.JSONEq(t, `{"id":3}`, s.read(decoder, s.insert(`{"id":3,"blurb":`+unavailable+`}`)))
}

// readAll runs a file of messages to its end. None may be rejected.
func readAll(ctx context.Context, t *testing.T, config debezium.DecoderConfig, rows ...string) (got []string, err error) {
	var input strings.Builder
	for _, row := range rows {
		input.WriteString(head + `"op":"c","after":` + row + "}\n")
	}
	source, err := jsonl.NewSource(strings.NewReader(input.String()), jsonl.SourceConfig{Decoder: debezium.NewDecoder(config)})
	require.NoError(t, err)
	defer source.Close()
	err = cdc.Run(ctx, source, cdc.SinkFunc(func(_ context.Context, changes []cdc.Change) error {
		for _, c := range changes {
			got = append(got, string(c.After.AppendJSON(nil)))
		}
		return nil
	}), cdc.RunConfig{})
	assert.NotErrorAs(t, err, new(cdc.Rejects))
	return got, err
}

func TestWithNoTypesAnEncodedValueStopsTheStream(t *testing.T) {
	const plain = `{"id":19849,"user_id":1714554000000,"name":"rice","city":"Rome","code":"1234","stock":300,"price":19.99,"on":"2024-05-06"}`
	for _, value := range []string{`"B88="`, `"AYag"`, `19849`, `-700`, `1714554000000`, `"2024-05-06T07:08:09Z"`, `{"wkb":""}`} {
		encoded := `{"v":` + value + `}`
		got, err := readAll(t.Context(), t, debezium.DecoderConfig{RequireTypes: true}, plain, encoded, plain)
		require.ErrorIs(t, err, cdc.ErrDecoderConfig, value)
		require.ErrorContains(t, err, `line 2: debezium: the decoder is not set up for this message: it has no schema, and column "v" of d.t`)
		assert.NotContains(t, err.Error(), value)
		assert.Equal(t, []string{plain}, got)

		got, err = readAll(t.Context(), t, debezium.DecoderConfig{}, encoded)
		require.NoError(t, err)
		assert.Equal(t, []string{encoded}, got)
	}
}

// faultyUpstream has the table d.t, once fault allows.
type faultyUpstream struct {
	dim.Upstream
	fault func() error
}

func (u faultyUpstream) Tables(context.Context) ([]*cdc.Table, error) {
	return []*cdc.Table{{Database: "d", Name: "t", Columns: []cdc.Column{{Name: "day", Type: cdc.TypeDate}}}}, u.fault()
}

func TestAnOutageOfTheUpstream(t *testing.T) {
	down := cdc.Retryable(errors.New("connection refused"))
	read := func(ctx context.Context, t *testing.T, limit time.Duration, fault func() error) ([]string, error) {
		t.Parallel()
		return readAll(ctx, t, debezium.DecoderConfig{Upstream: faultyUpstream{fault: fault}, Retry: cdc.RetryPolicy{Limit: limit}}, `{"day":19849}`)
	}
	t.Run("is ridden out", func(t *testing.T) {
		var calls atomic.Int32
		got, err := read(t.Context(), t, 0, func() error { return map[bool]error{true: down}[calls.Add(1) == 1] })
		require.NoError(t, err)
		assert.Equal(t, []string{`{"day":"2024-05-06"}`}, got)
	})
	t.Run("does not hold up the end", func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		got, err := read(ctx, t, 0, func() error { stop(); <-t.Context().Done(); return down })
		require.NoError(t, err)
		assert.Empty(t, got)
	})
	t.Run("ends at the limit", func(t *testing.T) {
		_, err := read(t.Context(), t, time.Millisecond, func() error { return down })
		require.ErrorContains(t, err, "connection refused")
		assert.False(t, cdc.IsRetryable(err))
	})
	t.Run("is not a refusal", func(t *testing.T) {
		_, err := read(t.Context(), t, 0, func() error { return errors.New("access denied") })
		require.ErrorContains(t, err, "access denied")
	})
}
