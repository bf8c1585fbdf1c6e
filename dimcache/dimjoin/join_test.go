package dimjoin_test

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/cdctest"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/dimcache"
	"github.com/dimflow/dimflow/dimcache/dimjoin"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/maxwell"
)

func TestMain(m *testing.M) { testenv.MainWithRedis(m) }

func shop() *cdctest.Dimensions {
	var store cdctest.Dimensions
	store.Define("users", "id, name, level, city_id", "id")
	store.Define("cities", "id, name", "id")
	store.Define("prices", "city_id, sku, price", "city_id, sku")
	store.Put("users", 1, "Ann", 3, 7)
	store.Put("users", 2, "Bo", 1, nil)
	store.Put("cities", 7, "北京")
	store.Put("prices", 7, "a", cdc.NewValue(cdc.KindDecimal, "2.50"))
	return &store
}

func newJoin(t testing.TB, store dim.Finder, text string, config dimjoin.Config) (*dimjoin.Join, error) {
	query, err := dimjoin.Parse(text)
	if err != nil {
		return nil, err
	}
	cache, err := dimcache.New(store, nil, dimcache.Config{})
	require.NoError(t, err)
	t.Cleanup(func() { _ = cache.Close() })
	return dimjoin.New(query, cache, config)
}

// orders returns an insert for each "data", or the change of a whole message, at lines that count from 1.
func orders(t testing.TB, messages ...string) (changes []cdc.Change) {
	decoder := maxwell.NewDecoder(maxwell.DecoderConfig{})
	for i, message := range messages {
		if !strings.Contains(message, `"type"`) {
			message = `{"database":"shop","table":"orders","type":"insert","data":` + message + `}`
		}
		var err error
		changes, err = decoder.Decode(changes, []byte(message), nil)
		require.NoError(t, err)
		changes[i].Record, changes[i].Position = []byte(message), cdc.Position{Medium: cdc.InFile, Name: "in", Offset: int64(i + 1)}
	}
	return changes
}

// lines returns each change's message, after its key if withKeys.
func lines(t testing.TB, changes []cdc.Change, withKeys bool) (texts []string) {
	var encoder dimjoin.Encoder
	for i := range changes {
		var text []byte
		var err error
		if withKeys {
			text, err = encoder.AppendKey(nil, &changes[i])
			require.NoError(t, err)
		}
		text, err = encoder.Append(text, &changes[i])
		require.NoError(t, err)
		texts = append(texts, string(text))
	}
	return texts
}

func apply(t *testing.T, text string, config dimjoin.Config, messages ...string) []string {
	t.Helper()
	join, err := newJoin(t, shop(), text, config)
	require.NoError(t, err)
	joined, err := join.Apply(t.Context(), orders(t, messages...))
	require.NoError(t, err)
	return lines(t, joined, true)
}

const joinUsers = " FROM orders o JOIN users u ON u.id = o.user_id"

func TestWhatIsRefusedIsToldWithItsPlace(t *testing.T) {
	// ^ marks the place.
	for text, want := range map[string]string{
		"^":                                                                                     "expected SELECT",
		"^INSERT INTO t SELECT 1":                                                               "expected SELECT",
		"SELECT ^DISTINCT id" + joinUsers:                                                       "there is no DISTINCT",
		"SELECT ^COUNT(*) AS n" + joinUsers:                                                     "there is no function COUNT",
		"SELECT ^NOW() AS n" + joinUsers:                                                        "changes from call to call",
		"SELECT o.id + 1 ^" + joinUsers[1:]:                                                     "expected AS and a name",
		"SELECT o.id, ^u.id" + joinUsers:                                                        "id is selected twice",
		"SELECT ^*" + joinUsers:                                                                 "only o.* is allowed",
		"SELECT ^u.*" + joinUsers:                                                               "only o.* is allowed",
		"SELECT ^x.*" + joinUsers:                                                               "no table is called x",
		"SELECT '中文' AS a,\n  ^u.nick" + joinUsers:                                              "users has no column nick, only ID, NAME",
		"SELECT ^x.id" + joinUsers:                                                              "no table up to here is called x",
		"SELECT ^shop.o.id" + joinUsers:                                                         "with no database",
		"SELECT (^SELECT 1) AS a" + joinUsers:                                                   "expected a value",
		"SELECT ^'a AS b" + joinUsers:                                                           "never closed",
		"SELECT o.id ^/* a" + joinUsers:                                                         "expected FROM",
		"SELECT '^\xd6\xd0' AS a" + joinUsers:                                                   "save the query as UTF-8",
		"SELECT o.id FROM orders o^":                                                            "expected JOIN",
		"SELECT o.id FROM orders o^, users u":                                                   "expected JOIN",
		"SELECT o.id FROM ^(SELECT 1) o":                                                        "expected a table's name",
		"SELECT o.id" + joinUsers + " ^GROUP BY o.id":                                           "there is no GROUP",
		"SELECT o.id" + joinUsers + " WHERE 1\n^LIMIT 1":                                        "there is no LIMIT",
		"SELECT o.id" + joinUsers + "; ^DROP TABLE users":                                       "the one statement",
		"SELECT o.id" + joinUsers + " JOIN ^cities u ON u.id = 1":                               "two tables are called u",
		"SELECT ^name" + joinUsers + " JOIN cities c ON c.id = u.city_id":                       "two tables have a column name",
		"SELECT o.id FROM orders o ^RIGHT JOIN users u ON u.id = o.user_id":                     "there is no RIGHT join",
		"SELECT o.id FROM orders o JOIN users ^USING (id)":                                      "write ON",
		"SELECT o.id FROM orders o JOIN users ^FOR SYSTEM_TIME AS OF o.t AS u ON u.id = 1":      "leave out FOR",
		"SELECT o.id FROM orders o JOIN ^users u ON u.name = o.name":                            "ON needs u.id =",
		"SELECT o.id FROM orders o JOIN ^users u ON u.id > o.user_id":                           "ON needs u.id =",
		"SELECT o.id FROM orders o JOIN ^users u ON u.id = u.level":                             "ON needs u.id =",
		"SELECT o.id FROM orders o JOIN ^users u ON u.id = o.a OR u.id = o.b":                   "ON needs u.id =",
		"SELECT o.id FROM orders o JOIN ^users u ON u.id = o.a AND 1 OR 1":                      "ON needs u.id =",
		"SELECT o.id FROM orders o JOIN ^users u ON NOT u.id = o.a":                             "ON needs u.id =",
		"SELECT o.id FROM orders o JOIN ^users u ON u.id = o.a IS NULL":                         "ON needs u.id =",
		"SELECT o.id FROM orders o JOIN ^prices p ON p.city_id = 7":                             "ON needs p.sku =",
		"SELECT o.id FROM orders o JOIN cities c ON c.id = ^u.city_id JOIN users u ON u.id = 1": "no table up to here is called u",
		"SELECT o.id FROM orders o JOIN ^gone g ON g.id = 1":                                    "no such dimension table",
		"SELECT o.id FROM orders o JOIN ^shop.users u ON u.id = 1":                              "with no database",
		"SELECT " + strings.Repeat("(", 64) + "^" + strings.Repeat("(", 9000):                   "nested 64 deep",
	} {
		before, after, _ := strings.Cut(text, "^")
		join, err := newJoin(t, shop(), before+after, dimjoin.Config{})
		if err == nil {
			_, err = join.Apply(t.Context(), orders(t, `{"id":1}`))
		}
		place := fmt.Sprintf("line %d, column %d,", strings.Count(before, "\n")+1, len([]rune(before[strings.LastIndex(before, "\n")+1:]))+1)
		assert.ErrorContains(t, err, want, "%.100s", text)
		assert.ErrorContains(t, err, place, "%.100s", text)
	}
	_, err := dimjoin.Parse(strings.Repeat(" ", 64<<10+1))
	require.ErrorContains(t, err, "64 KiB")
	_, err = newJoin(t, shop(), "SELECT hmac(u.name) AS h"+joinUsers, dimjoin.Config{})
	require.ErrorContains(t, err, "needs a hash key")
}

func TestAFileAsUsersSaveItGivesTheSame(t *testing.T) {
	const clean = "SELECT o.id, u.name AS who, '-- #' AS t\nFROM orders o\nLEFT JOIN users u ON u.id = o.user_id"
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	require.NoError(t, err)
	for _, text := range []string{
		clean, utf16,
		"\uFEFF-- 订单宽表, it's wide\r\n--\r\n" + strings.ReplaceAll(clean, "\n", " # a 'note\r\n") + " ;\r\n\r\n--",
		"/* a\n\"note */ select o.id, `name` 'who', '-- #' t from shop.ORDERS as O left outer join `Users` on ((o.USER_ID = users.ID));",
	} {
		assert.Equal(t, []string{`{"id":5}{"id":5,"who":"Ann","t":"-- #"}`}, apply(t, text, dimjoin.Config{}, `{"id":5,"user_id":1}`), text)
	}
}

func TestTheResultAndItsKey(t *testing.T) {
	const order = `{"id":5,"user_id":1,"name":"x","tags":["a"],"paid":true,"amount":1.50}`
	for _, c := range []struct {
		items, message, want string
		key                  []string
	}{
		{"u.name, o.*", order, `{"id":5}{"name":"Ann","id":5,"user_id":1,"tags":["a"],"paid":true,"amount":1.50}`, nil},
		{"o.*, u.name", order, `{"id":5}{"id":5,"user_id":1,"name":"Ann","tags":["a"],"paid":true,"amount":1.50}`, nil},
		{"o.id AS order_id, amount * level AS n, source_table() AS t", order, `{"order_id":5}{"order_id":5,"n":4.50,"t":"orders"}`, nil},
		{"u.id", order, `{"id":5}{"id":1}`, nil},
		{"o.id", order, `{"name":"x","user_id":1}{"id":5}`, []string{"NAME", "user_id"}},
		{"u.level", `{"user_id":1.00}`, `{"level":3}`, nil},
		{"u.level", `{"database":"a","table":"orders","type":"insert","primary_key_columns":["no"],"data":{"id":1,"no":"n","user_id":"1"}}`, `{"no":"n"}{"level":3}`, nil},
	} {
		assert.Equal(t, []string{c.want}, apply(t, "SELECT "+c.items+joinUsers, dimjoin.Config{Key: c.key}, c.message), c.items)
	}
}

func TestWhichChangesAreFacts(t *testing.T) {
	var messages []string
	for i, start := range []string{"insert", "update", "delete", "bootstrap-insert"} {
		messages = append(messages, fmt.Sprintf(`{"database":"shop","table":"orders","type":%q,"data":{"id":%d,"user_id":1},"old":{"id":9}}`, start, i))
	}
	messages = append(messages, `{"database":"copy","table":"orders","type":"insert","data":{"id":7,"user_id":1}}`,
		`{"database":"shop","table":"users","type":"insert","data":{"id":8,"user_id":1}}`)
	assert.Equal(t, []string{`{"id":0}{"id":0}`, `{"id":7}{"id":7}`}, apply(t, "SELECT o.id"+joinUsers, dimjoin.Config{}, messages...))
	assert.Equal(t, []string{`{"id":0}{"id":0}`, `{"id":1}{"id":1}`},
		apply(t, "SELECT o.id"+strings.Replace(joinUsers, "orders", "shop.orders", 1), dimjoin.Config{Updates: true}, messages...))
}

type letters struct{ cdc.Rejects }

func (l *letters) Put(_ context.Context, rejects []*cdc.Reject) error {
	l.Rejects = append(l.Rejects, rejects...)
	return nil
}

func TestEachFactIsJoinedFilteredUnmatchedOrRejectedAlone(t *testing.T) {
	const query = "SELECT o.id, REPLACE(o.s, 'a', o.s) AS s" + joinUsers + " AND u.level > 1 WHERE o.id > 0"
	facts := orders(t, `{"id":1,"user_id":1,"s":"b"}`, `{"id":2,"s":""}`, `{"id":3,"user_id":9,"s":""}`, `{"id":4,"user_id":null,"s":""}`,
		`{"id":5,"user_id":2,"s":""}`, `{"id":0,"user_id":9,"s":""}`, `{"id":7,"user_id":1,"s":"`+strings.Repeat("a", 9000)+`"}`,
		`{"id":8,"user_id":"`+strings.Repeat("9", 70_000)+`","s":""}`, `{"id":9,"user_id":1,"s":null}`)
	run := func(config dimjoin.Config, letters cdc.DeadLetters) (*cdctest.Source, dimjoin.Stats, error) {
		join, err := newJoin(t, shop(), query, config)
		require.NoError(t, err)
		source, sink := new(cdctest.Source), new(cdctest.Sink)
		source.Add(facts...)
		source.End()
		err = join.Run(t.Context(), source, sink, cdc.RunConfig{DeadLetters: letters})
		assert.Equal(t, []string{`{"id":1,"s":"b"}`, `{"id":9,"s":null}`}, lines(t, sink.Changes(), false))
		return source, join.Stats(), err
	}

	source, stats, err := run(dimjoin.Config{}, nil)
	require.ErrorContains(t, err, `in line 2: line 1, column 79, near "o.user_id AND u.level > ": the fact has no column user_id`)
	assert.Zero(t, source.Committed())
	assert.Equal(t, dimjoin.Stats{Facts: 9, Joined: 2, Filtered: 2, Unmatched: 3, Rejected: 2}, stats)

	var kept letters
	source, _, err = run(dimjoin.Config{}, &kept)
	require.NoError(t, err)
	assert.Equal(t, len(facts), source.Committed())
	unmatched := map[int64]bool{}
	for _, reject := range kept.Rejects {
		unmatched[reject.Position.Offset] = strings.Contains(reject.Error(), "an inner join found no row")
		assert.Equal(t, facts[reject.Position.Offset-1].Record, reject.Record)
	}
	assert.Equal(t, map[int64]bool{2: false, 3: true, 4: true, 7: false, 8: true}, unmatched)

	_, stats, _ = run(dimjoin.Config{AbsentIsNull: true}, nil)
	assert.Equal(t, dimjoin.Stats{Facts: 9, Joined: 2, Filtered: 2, Unmatched: 4, Rejected: 1}, stats)
}

// flaky fails every other query of cities.
type flaky struct {
	dim.Finder
	calls atomic.Int32
}

func (f *flaky) Find(ctx context.Context, table string, by []string, values [][]string) ([]cdc.Row, error) {
	if table == "CITIES" && f.calls.Add(1)%2 == 1 {
		return nil, cdc.Retryable(assert.AnError)
	}
	return f.Finder.Find(ctx, table, by, values)
}

func TestAFailedLookupIsTriedAgainAndCountedOnce(t *testing.T) {
	store := &flaky{Finder: shop()}
	join, err := newJoin(t, store, "SELECT c.name"+joinUsers+" LEFT JOIN cities c ON c.id = u.city_id",
		dimjoin.Config{Retry: cdc.RetryPolicy{MinDelay: time.Millisecond}})
	require.NoError(t, err)
	joined, err := join.Apply(t.Context(), orders(t, `{"user_id":1}`, `{"user_id":9}`, `{}`))
	require.Len(t, err, 1)
	assert.Equal(t, []string{`{"name":"北京"}`}, lines(t, joined, false))
	assert.Equal(t, dimjoin.Stats{Facts: 3, Joined: 1, Unmatched: 1, Rejected: 1}, join.Stats())
	assert.EqualValues(t, 2, store.calls.Load())
}

// down never answers a query of rows, and says when it has been asked.
type down struct {
	dim.Finder
	asked func()
}

func (d down) Find(ctx context.Context, table string, by []string, values [][]string) ([]cdc.Row, error) {
	if table != "USERS" {
		return d.Finder.Find(ctx, table, by, values)
	}
	d.asked()
	return nil, cdc.Retryable(assert.AnError)
}

func TestAJoinThatWaitsStopsWhenToldAndCommitsNothing(t *testing.T) {
	t.Parallel()
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	join, err := newJoin(t, down{shop(), stop}, "SELECT u.level"+joinUsers, dimjoin.Config{})
	require.NoError(t, err)
	source := new(cdctest.Source)
	source.Add(orders(t, `{"user_id":1}`)...)
	require.ErrorIs(t, join.Run(ctx, source, new(cdctest.Sink), cdc.RunConfig{ShutdownTimeout: time.Hour}), context.Canceled)
	assert.Zero(t, source.Committed())
}

func TestADimensionMayComeAfterTheStart(t *testing.T) {
	store, source, sink := new(cdctest.Dimensions), new(cdctest.Source), new(cdctest.Sink)
	join, err := newJoin(t, store, "SELECT u.level"+joinUsers, dimjoin.Config{})
	require.NoError(t, err)
	var once atomic.Bool
	require.NoError(t, join.Run(t.Context(), source, sink, cdc.RunConfig{OnCommit: func(cdc.Commit) {
		if !once.Swap(true) {
			store.Define("users", "id, level", "id")
			store.Put("users", 1, 4)
			source.Add(orders(t, `{"user_id":1}`)...)
			source.End()
		}
	}}))
	assert.Equal(t, []string{`{"level":4}`}, lines(t, sink.Changes(), false))
}

func TestAFactCostsNoAllocation(t *testing.T) {
	join, err := newJoin(t, shop(), "SELECT o.*, c.name, p.price * o.n AS total"+joinUsers+
		" LEFT JOIN cities c ON c.id = u.city_id LEFT JOIN prices p ON p.city_id = c.id AND p.sku = o.sku WHERE o.n > 0", dimjoin.Config{})
	require.NoError(t, err)
	var messages []string
	for i := range 2000 {
		messages = append(messages, fmt.Sprintf(`{"id":%d,"user_id":%d,"sku":"a","n":2}`, i, 1+i%2))
	}
	facts := orders(t, messages...)
	var joined []cdc.Change
	allocations := testing.AllocsPerRun(5, func() { joined, err = join.Apply(t.Context(), facts) })
	require.NoError(t, err)
	assert.Equal(t, `{"id":0,"user_id":1,"sku":"a","n":2,"name":"北京","total":5.00}`, lines(t, joined, false)[0])
	assert.Less(t, allocations/float64(len(facts)), 0.2)
}
