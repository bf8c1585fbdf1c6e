package main

import (
	"context"
	"encoding/json"
	"fmt"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	samples "github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/maxwell"
)

func decodeAndRoute(_ context.Context, r *rig) ([]side, error) {
	t := task{Rows: r.scaled(1_000_000)}
	return []side{child("maxwell", "maxwell", t), child("expressions", "expressions", t), child("encoding/json", "encoding/json", t)}, nil
}

// mostlyFacts returns messages of which one in 20 is a dimension's, and what those sum to.
func mostlyFacts(n int, stored func(user) []string) (messages [][]byte, want tally) {
	for i := 1; i <= n; i++ {
		if i%20 == 0 {
			u := newUser(i)
			messages = append(messages, u.message("user_info", false))
			if row := stored(u); row != nil {
				want.addRow(row)
			}
			continue
		}
		messages = append(messages, fmt.Appendf(nil, `{"database":"edu","table":"order_detail","type":"insert","ts":1798218821,`+
			`"xid":%d,"xoffset":%d,"data":{"id":%d,"order_id":%d,"course_id":%d,"user_id":%d,"province_id":%d,"source_id":%d,`+
			`"final_amount":%d.50,"create_time":"2022-02-22 09:%02d:00"}}`, i/3, i%3, i, i/3, i%20, i%9973, i%34, i%4, i%500, i%60))
	}
	return messages, want
}

// routeAll times a router on one core. The router adds the dimensions' rows to the tally.
func routeAll(rows int, stored func(user) []string, route func(message []byte, got *tally) error) (sample, error) {
	messages, want := mostlyFacts(rows, stored)
	runtime.GC()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(1))
	var got tally
	var c clock
	c.start()
	for _, message := range messages {
		if err := route(message, &got); err != nil {
			return sample{}, err
		}
	}
	return c.stop(rows), got.check(want)
}

func routeByRouter(_ context.Context, t task) (sample, error) {
	return routeBy(samples.Rules, t, user.dimension)
}

// routeByExpressions gives the users' rule a filter that drops one row in a hundred, and two expressions.
func routeByExpressions(_ context.Context, t task) (sample, error) {
	columns := strings.NewReplacer("phone_num", "mask(phone_num, 3, 4) AS phone_num", "user_level", "CONCAT('L', user_level * 10) AS user_level")
	rule := fmt.Sprintf("source_table;sink_table;sink_columns;sink_where\nuser_info;dim_user_info;%s;status = '1001' AND id %% 2000 <> 0 AND email NOT LIKE 'test%%'",
		columns.Replace(strings.Join(dimColumns, ",")))
	return routeBy(rule, t, func(u user) []string {
		if id, _ := strconv.Atoi(u.id()); id%2000 == 0 {
			return nil
		}
		row, phone, level := u.dimension(), slices.Index(dimColumns, "phone_num"), slices.Index(dimColumns, "user_level")
		row[phone], row[level] = row[phone][:3]+"****"+row[phone][7:], "L"+row[level]+"0"
		return row
	})
}

func routeBy(csv string, t task, stored func(user) []string) (sample, error) {
	rules, err := tableprocess.ReadCSV(strings.NewReader(csv))
	if err != nil {
		return sample{}, err
	}
	router, err := tableprocess.NewRouter(tableprocess.RouterConfig{Rules: rules})
	if err != nil {
		return sample{}, err
	}
	decoder, wanted := maxwell.NewDecoder(maxwell.DecoderConfig{}), router.Wants
	var changes, routed []cdc.Change
	var rows cdc.RowBuilder
	return routeAll(t.Rows, stored, func(message []byte, got *tally) (err error) {
		if changes, err = decoder.Decode(changes[:0], message, wanted); err != nil || len(changes) == 0 {
			return err
		}
		routed, err = router.Route(routed[:0], &changes[0], &rows)
		for i := range routed {
			got.addPacked(routed[i].After)
		}
		return err
	})
}

func routeByMaps(_ context.Context, t task) (sample, error) {
	rules := map[any][]string{"user_info": dimColumns}
	return routeAll(t.Rows, user.dimension, func(text []byte, got *tally) error {
		var message map[string]any
		if err := json.Unmarshal(text, &message); err != nil {
			return err
		}
		if columns := rules[message["table"]]; columns != nil {
			data, _ := message["data"].(map[string]any)
			row := make([]string, len(columns))
			for i, column := range columns {
				row[i] = jsonText(column, data[column])
			}
			got.addRow(row)
		}
		return nil
	})
}
