package tableprocess_test

import (
	"context"
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// rulesOf reads lines of source_table|sink_columns|sink_where|sink_pk|source_database, all for the table D.
func rulesOf(t *testing.T, lines ...string) tableprocess.RouterConfig {
	t.Helper()
	rules, err := tableprocess.ReadCSV(strings.NewReader("sink_table|source_table|sink_columns|sink_where|sink_pk|source_database\nd|" + strings.Join(lines, "\nd|")))
	require.NoError(t, err)
	return tableprocess.RouterConfig{Rules: rules}
}

func compile(t *testing.T, config tableprocess.RouterConfig) *tableprocess.Router {
	t.Helper()
	router, err := tableprocess.NewRouter(config)
	require.NoError(t, err)
	return router
}

func TestSelectLists(t *testing.T) {
	insert := decode(t, `"type":"insert","data":{"id":1,"desc":"a","order no":2,"it's":3,"a as b":4,"phone":"13812345678"}`)
	for list, want := range map[string]string{
		"id, desc, order no, it's":                                  `{"ID":"1","DESC":"a","ORDER NO":"2","IT'S":"3"}`,
		"id,\u00a0desc\u00a0AS\u3000name":                           `{"ID":"1","NAME":"a"}`,
		"id, `a as b`, desc AS name":                                `{"ID":"1","A AS B":"4","NAME":"a"}`,
		"id, order no, CONCAT(`desc`, ',', 'Kept') as `x, y`":       `{"ID":"1","ORDER NO":"2","X, Y":"a,Kept"}`,
		"CONCAT(source_table(), '-', id) AS id, 'it''s' AS literal": `{"ID":"T-1","LITERAL":"it's"}`,
		"*, mask(phone, 3, 4) AS phone":                             `{"ID":"1","DESC":"a","ORDER NO":"2","IT'S":"3","A AS B":"4","PHONE":"138****5678"}`,
		"*, mask(phone, 3, 4) AS masked":                            `{"ID":"1","DESC":"a","ORDER NO":"2","IT'S":"3","A AS B":"4","MASKED":"138****5678"}`,
	} {
		config := rulesOf(t, "t|"+list)
		assert.Equal(t, strings.HasPrefix(list, "*"), compile(t, config).Outgrows(insert.Table), list)
		config.Sources = []*cdc.Table{insert.Table}
		assert.Equal(t, "insert D {} "+want+";", route(t, config, insert), list)
	}
}

func TestBadExpressionsMakeBadRules(t *testing.T) {
	for line, want := range map[string]string{
		"t|id, NOW() AS at":          `"NOW() AS at": at character 1`,
		"t|id, concat(a, b AS c":     "expected )",
		"t|id, a AS b, c AS B":       "has B twice",
		"t|id AS uid":                "the key column ID is not in sink_columns (UID)",
		"t|id|status = 1 AND":        "sink_where: at character 15",
		"t|id, hmac(phone) AS phone": "-hash-key",
	} {
		_, err := tableprocess.NewRouter(rulesOf(t, line))
		assert.ErrorContains(t, err, want)
	}
}

func TestAFilter(t *testing.T) {
	const lacks = "the update lacks columns"
	for _, c := range []struct{ fields, own, shards string }{
		{`"type":"insert","data":{"id":1,"on":1,"a":2}`, `insert D {} {"ID":"1","A":"2"};`, "="},
		{`"type":"insert","data":{"id":1,"on":null,"a":2}`, ``, "="},
		{`"type":"update","data":{"id":1,"on":1,"a":2},"old":{"on":0}`, `update D {} {"ID":"1","A":"2"};`, "="},
		{`"type":"update","data":{"id":2,"on":0,"a":2},"old":{"id":1,"on":1}`, `delete D {"ID":"1"} {};`, "="},

		// A row that never passed must not take another shard's with it.
		{`"type":"bootstrap-insert","data":{"id":1,"on":0,"a":2}`, `delete D {"ID":"1"} {};`, ""},
		{`"type":"delete","data":{"id":1,"on":0,"a":2}`, `delete D {"ID":"1"} {};`, ""},
		{`"type":"update","data":{"id":1,"on":0,"a":2},"old":{"a":1}`, `delete D {"ID":"1"} {};`, ""},
		{`"type":"update","data":{"id":2,"on":1,"a":2},"old":{"id":1,"on":0}`, `update D {"ID":"1"} {"ID":"2","A":"2"};`, `update D {} {"ID":"2","A":"2"};`},

		// Under MINIMAL.
		{`"type":"update","data":{"id":1,"on":0}`, `delete D {"ID":"1"} {};`, "="},
		{`"type":"update","data":{"id":1,"on":1}`, lacks, "="},
		{`"type":"update","data":{"id":1,"a":3}`, lacks, "="},
		{`"type":"update","data":{"id":1,"other":3}`, ``, "="},
		{`"type":"delete","data":{"id":1}`, `delete D {"ID":"1"} {};`, "="},
	} {
		for table, want := range map[string]string{"t": c.own, "t*": strings.Replace(c.shards, "=", c.own, 1)} {
			config, change := rulesOf(t, table+"|id,a|`on` = 1"), decode(t, c.fields)
			by, _, vital := compile(t, config).Lacks(change, false)
			if got := route(t, config, change); want == lacks {
				assert.Contains(t, got, lacks)
				assert.Equal(t, []string{"ID"}, by)
			} else {
				assert.Equal(t, want, got, "%s: %s", table, c.fields)
			}
			assert.Equal(t, want == lacks, vital, c.fields)
		}
	}
}

func TestAnExpressionUnderMinimalImages(t *testing.T) {
	config := rulesOf(t, "t|id, other, CONCAT(id, a, b) AS ab")
	assert.Equal(t, `update D {} {"ID":"1","OTHER":"2"};`, route(t, config, decode(t, `"type":"update","data":{"id":1,"other":2}`)))
	assert.Equal(t, `update D {} {"ID":"1","AB":"123"};`, route(t, config, decode(t, `"type":"update","data":{"id":1,"a":2,"b":3}`)))
	assert.Contains(t, route(t, config, decode(t, `"type":"update","data":{"id":1,"a":2}`)), "the update lacks columns")
}

func TestTheClosestRuleTakesAShard(t *testing.T) {
	router := compile(t, rulesOf(t, "User_*|id|||shop_*", "user_1*|id|||shop_*", "user_12|id", "*_log|id|||other"))
	for name, want := range map[string]string{
		"shop_1.USER_07": "shop_*.user_*", "shop_1.user_13": "shop_*.user_1*", "shop_1.user_12": "user_12", "other.a_log": "other.*_log",
		"test.user_07": "", "shop_1.users": "", "shop_1.a_log": "",
	} {
		var got string
		database, table, _ := strings.Cut(name, ".")
		for _, rule := range router.Rules(database, table) {
			got += rule.Source()
		}
		assert.Equal(t, want, got, name)
	}
}

func TestFingerprintsFollowWhatIsStored(t *testing.T) {
	fingerprint := func(line, key string) string {
		config := rulesOf(t, line)
		config.HashKey = key
		return compile(t, config).Fingerprint("edu", "t")
	}
	seen := map[string]bool{}
	for _, line := range []string{"t|id,a", "t|id,a|a = 'x'", "t|id,a|a = 'X'", "t|id,mask(a,1,1) AS a", "t|id,mask(a,1,2) AS a", "t|*", "t|id,hmac(a) AS a"} {
		seen[fingerprint(line, "one")] = true
		assert.Equal(t, strings.Contains(line, "hmac"), fingerprint(line, "one") != fingerprint(line, "two"), line)
	}
	assert.Len(t, seen, 7)
}

func TestNoDeadLetterHoldsAMaskedValue(t *testing.T) {
	const fields = `"type":"update","data":{"id":7,"phone":"13812345678"},"old":{"phone":"13887654321"}`
	failing := func(context.Context, *cdc.Change) (bool, error) { return false, errors.New("no") }
	for name, c := range map[string]struct {
		line string
		step tableprocess.Step
		keep string
	}{
		"the store":    {"t|id, mask(phone,3,4) AS phone", nil, `"ID":"7"`},
		"the step":     {"t|id, mask(phone,3,4) AS phone", failing, `"ID":"7"`},
		"the filter":   {"t|id, mask(phone,3,4) AS phone|status = 1", nil, `"ID":"7"`},
		"a masked key": {"t|id, mask(phone,3,4) AS phone|status = 1|phone", nil, `"PHONE":"138****4321"`},
		"no key":       {"t|id, other, mask(phone,3,4) AS phone||id,other,phone", nil, `"id":7`},
		"a bad rule":   {"t|id, mask(phone,3) AS phone||id,phone", nil, `"id":7`},
		"no hash key":  {"t|id, hmac(phone) AS phone", nil, `"id":7`},
	} {
		config, change := rulesOf(t, c.line), decode(t, fields)
		config.Rules, config.Refused = config.Validate(config.Rules)
		config.Step, change.Record = c.step, []byte(fields)
		routed, _, err := compile(t, config).Apply(t.Context(), nil, change, new(cdc.RowBuilder))
		var rejects cdc.Rejects
		require.NoError(t, rejects.Collect(err))
		for i := range routed {
			rejects = append(rejects, routed[i].Reject(errors.New("refused")))
		}
		require.Len(t, rejects, 1, name)
		assert.NotRegexp(t, `138\d{8}`, string(rejects[0].Record)+rejects.Error(), name)
		assert.Contains(t, string(rejects[0].Record), c.keep, name)
	}
}

func TestAColumnThatHeldAMaskedValueIsCleared(t *testing.T) {
	config := rulesOf(t, "t|id, mask(phone,3,4) AS masked")
	config.KeepUnnamedColumns, config.Stored = true, []dim.Table{{Name: "D", Columns: []string{"ID", "PHONE", "THEIRS"}, Key: []string{"ID"}}}
	assert.Equal(t, `insert D {} {"ID":"1","PHONE":null,"MASKED":"**"};`, route(t, config, decode(t, `"type":"insert","data":{"id":1,"phone":"12"}`)))
}
