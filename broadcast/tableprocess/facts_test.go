package tableprocess_test

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/canaljson"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/internal/testenv/reference"
	"github.com/dimflow/dimflow/maxwell"
)

const factHeader = "source_table;source_type;sink_table;sink_columns;sink_where;sink_type;sink_pk\n"

func readFacts(t *testing.T, rows string) tableprocess.Update {
	feed, err := tableprocess.FromCSV(strings.NewReader(factHeader + rows))
	require.NoError(t, err)
	update, err := tableprocess.AsFacts(feed).Next(t.Context())
	require.NoError(t, err)
	return update
}

func factChange(t *testing.T, kind, images string) []cdc.Change {
	message := []byte(`{"database":"edu","table":"orders","type":"` + kind + `","ts":1700000000,"data":` + images + `}`)
	changes, err := maxwell.NewDecoder(maxwell.DecoderConfig{}).Decode(nil, message, nil)
	require.NoError(t, err)
	changes[0].Record = message
	return changes
}

// sentFacts returns a line of topic, row and message for each fact.
func sentFacts(t *testing.T, config tableprocess.RouterConfig, changes []cdc.Change) (string, error) {
	router, err := tableprocess.NewRouter(config)
	require.NoError(t, err)
	var lines []string
	err = router.RouteFacts(changes, func(topic string, row, message []byte) error {
		lines = append(lines, topic+" "+string(row)+" "+string(message))
		return nil
	})
	return strings.Join(lines, "\n"), err
}

func TestFactMessages(t *testing.T) {
	const row = `{"id":7,"userId":3,"amount":10.50,"phone":"13812345678","note":null,"tags":["a"],"ts":"x"}`
	for name, c := range map[string]struct{ rules, kind, images, want string }{
		"the Java job's":          {"orders;insert;Dwd_A;ID, userid,amount,note,tags,nothing", "insert", row, `Dwd_A 7 {"id":7,"userId":3,"amount":10.50,"note":null,"tags":["a"],"ts":1700000000}`},
		"the older form":          {"orders;insert;a;id,ts;;Kafka", "insert", row, `a 7 {"id":7,"ts":"x"}`},
		"the time replaces a ts":  {"orders;insert;a;id,ts", "insert", row, `a 7 {"id":7,"ts":1700000000}`},
		"a ts of the rule's own":  {"orders;insert;a;id AS ts", "insert", row, `a 7 {"ts":7}`},
		"another operation":       {"orders;update;a;id", "insert", row, ""},
		"a bootstrap":             {"orders;;a;id", "bootstrap-insert", row, ""},
		"a dimension's row":       {"orders;insert;a;id;;hbase", "insert", row, ""},
		"a delete":                {"ord*;DELETE;a;id,amount;amount > 10;kafka", "delete", row, `a 7 {"id":7,"amount":10.50}`},
		"an update":               {"orders;update;a;amount;;kafka", "update", row + `,"old":{"amount":1}`, `a 7 {"amount":10.50}`},
		"a row leaves the filter": {"orders;;a;id;amount < 5", "update", row + `,"old":{"amount":1}`, ""},
		"expressions":             {"orders;;a;amount * 2 AS Twice, userid AS buyer, CONCAT(id, '') AS `my id`;;kafka", "insert", row, `a 7 {"Twice":21.00,"buyer":3,"my id":"7"}`},
		"a star and a mask":       {"orders;;a;*, mask(phone, 3, 4) AS tel;;kafka", "insert", `{"id":7,"phone":"13812345678"}`, `a 7 {"id":7,"tel":"138****5678"}`},
		"two topics, a repeat":    {"orders;;a;id;;kafka\norders;;b;id;;kafka\norders;;a;id;;kafka", "insert", row, "a 7 {\"id\":7}\nb 7 {\"id\":7}"},
		"one key for the table":   {"orders;update;a;id;;kafka;userid\norders;insert;a;id;;kafka", "insert", row, `a 3 {"id":7}`},
		"the input's own key":     {"orders;;a;id;;kafka;userid", "insert", row + `,"primary_key_columns":["phone"]`, `a 13812345678 {"id":7}`},
	} {
		got, err := sentFacts(t, tableprocess.RouterConfig{Facts: readFacts(t, c.rules).Facts}, factChange(t, c.kind, c.images))
		require.NoError(t, err, name)
		assert.Equal(t, c.want, got, name)
	}
}

func TestFactsHaveMaxwellsTypes(t *testing.T) {
	config := tableprocess.RouterConfig{Facts: readFacts(t, "*;;a;*;;kafka").Facts}
	fact := func(decoder cdc.Decoder, message string) string {
		line, err := sentFacts(t, config, reference.Decode(t, decoder, message))
		require.NoError(t, err)
		return line[max(0, strings.Index(line, `{"`)):]
	}
	rows := 0
	for _, line := range reference.Lines(t, "*/maxwell.jsonl") {
		var message struct {
			Type string
			Data json.RawMessage
		}
		if require.NoError(t, json.Unmarshal([]byte(line), &message)); slices.Contains([]string{"insert", "update", "delete"}, message.Type) {
			assert.Equal(t, string(message.Data), fact(maxwell.NewDecoder(maxwell.DecoderConfig{}), line))
			rows++
		}
	}
	assert.Greater(t, rows, 20)

	const want = `{"id":1,"amount":1.50,"day":"1970-01-03"}`
	assert.Equal(t, want, fact(canaljson.NewDecoder(canaljson.DecoderConfig{}), `{"data":[{"id":"1","amount":"1.50","day":"1970-01-03"}],"database":"d",`+
		`"isDdl":false,"mysqlType":{"id":"int","amount":"decimal(5,2)","day":"date"},"table":"t","type":"INSERT"}`))
	assert.Equal(t, want, fact(debezium.NewDecoder(debezium.DecoderConfig{}), `{"schema":{"type":"struct","fields":[{"type":"struct","field":"after","fields":[`+
		`{"type":"int32","field":"id"},{"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"},"field":"amount"},`+
		`{"type":"int32","name":"io.debezium.time.Date","field":"day"}]}]},`+
		`"payload":{"after":{"id":1,"amount":"AJY=","day":2},"source":{"db":"d","table":"t"},"op":"c"}}`))
}

func TestBadFactRules(t *testing.T) {
	orders := []*cdc.Table{{Database: "edu", Name: "orders", Columns: []cdc.Column{{Name: "id"}}}}
	for row, problem := range map[string]string{
		";insert;a;id": "source_table is empty", "orders;insert;a b;id": "no topic's name", "orders;insert;;id": "no topic's name",
		"orders;upsert;a;id": `"upsert" is unknown`, "orders;insert;a;": "sink_columns is empty", "orders;insert;a;id,ID": "twice",
		"orders;insert;a;hmac(id) AS h": "needs a secret key", "orders;insert;a;id;NOW() > 1": "at character 1", "orders;insert;a;id;idd > 1": "has no column IDD",
	} {
		bad := tableprocess.Routing{}.CheckFact(readFacts(t, row).Facts[0], orders)
		require.NotNil(t, bad, row)
		assert.ErrorContains(t, bad, problem, row)
	}
}

func TestAFactThatLacksWhatItsRuleReadsIsRejectedWithoutItsSecrets(t *testing.T) {
	partial := factChange(t, "update", `{"id":7,"phone":"13812345678","city":"x"},"old":{"city":"y"}`)
	maskingDimension := []tableprocess.Rule{{SourceTable: "orders", SinkTable: "d", Columns: []string{"id", "mask(phone, 1, 1) AS p"}}}
	for name, config := range map[string]tableprocess.RouterConfig{
		"a filter":      {Facts: readFacts(t, "orders;;a;mask(phone, 3, 4) AS p;amount > 1\norders;;b;id").Facts},
		"an expression": {Facts: readFacts(t, "orders;;a;amount + 1 AS more\norders;;b;id").Facts, Rules: maskingDimension},
	} {
		got, err := sentFacts(t, config, partial)
		assert.Equal(t, `b 7 {"id":7,"ts":1700000000}`, got, name)
		rejects, _ := errors.AsType[cdc.Rejects](err)
		require.Len(t, rejects, 1, name)
		assert.ErrorContains(t, err, "binlog_row_image=FULL")
		assert.JSONEq(t, `{"database":"edu","table":"orders","type":"update","data":{"id":7,"city":"x"},"old":{"id":7,"city":"y"},"ts":1700000000}`, string(rejects[0].Record))
	}
}

func TestWhatAFactRuleMasksIsInNoLetterOfADimension(t *testing.T) {
	router, err := tableprocess.NewRouter(tableprocess.RouterConfig{
		Facts: readFacts(t, "orders;;a;mask(phone, 3, 4) AS p").Facts,
		Rules: []tableprocess.Rule{{SourceTable: "orders", SinkTable: "d", Columns: []string{"id"}}},
	})
	require.NoError(t, err)
	_, _, err = router.Apply(t.Context(), nil, &factChange(t, "insert", `{"phone":"13812345678"}`)[0], new(cdc.RowBuilder))
	rejects, _ := errors.AsType[cdc.Rejects](err)
	require.Len(t, rejects, 1)
	assert.NotContains(t, string(rejects[0].Record), "1381234")
}

func TestAStarSendsNoMaskedColumnUnderItsNewName(t *testing.T) {
	config := tableprocess.RouterConfig{Facts: readFacts(t, "orders;;a;*, mask(phone, 3, 4) AS tel;;kafka").Facts}
	got, err := sentFacts(t, config, factChange(t, "insert", `{"id":7,"mobile":"13812345678"}`))
	assert.Empty(t, got)
	rejects, _ := errors.AsType[cdc.Rejects](err)
	require.Len(t, rejects, 1)
	assert.ErrorContains(t, err, "lacks the masked column PHONE")
	assert.NotContains(t, string(rejects[0].Record), "1381234")

	config.AbsentIsNull = true
	got, err = sentFacts(t, config, factChange(t, "insert", `{"id":7}`))
	require.NoError(t, err)
	assert.Equal(t, `a 7 {"id":7,"tel":null}`, got)
}

func TestALetterLacksAMaskedColumnHoweverThatIsWritten(t *testing.T) {
	for item, column := range map[string]string{
		"mask(`tel (home)`, 3, 4) AS p":      "tel (home)",
		"mask(`a,b`, 3, 4) AS p":             "a,b",
		"mask(contact->>'$.tel', 3, 4) AS p": "contact",
		"hmac(0+phone) AS p":                 "phone",
	} {
		for _, flaw := range []string{"id", "NOW() AS bad"} {
			fact := readFacts(t, "orders;;a;"+item+", "+flaw).Facts[0]
			config := tableprocess.RouterConfig{RefusedFacts: []*tableprocess.RuleError{{Rule: fact.Rule, Err: errors.New("bad")}}}
			_, err := sentFacts(t, config, factChange(t, "insert", `{"id":7,"one":1,"`+column+`":"13812345678"}`))
			rejects, _ := errors.AsType[cdc.Rejects](err)
			require.Len(t, rejects, 1)
			assert.Contains(t, string(rejects[0].Record), `"data":{"id":7,"one":1}`, "%s, %s", item, flaw)
		}
	}
}
