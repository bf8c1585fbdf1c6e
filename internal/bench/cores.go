package main

import (
	"bytes"
	"context"
	"runtime"
	"strings"

	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	samples "github.com/dimflow/dimflow/internal/sample"
	"github.com/dimflow/dimflow/maxwell"
)

func twoCores(_ context.Context, r *rig) ([]side, error) {
	rows := r.scaled(1_000_000)
	return []side{child("two", "cores", task{Rows: rows, Cores: 2}), child("one", "cores", task{Rows: rows, Cores: 1})}, nil
}

// routeFromSource times a source of lines in memory, and a router, on so many cores.
func routeFromSource(ctx context.Context, t task) (sample, error) {
	rules, err := tableprocess.ReadCSV(strings.NewReader(samples.Rules))
	if err != nil {
		return sample{}, err
	}
	router, err := tableprocess.NewRouter(tableprocess.RouterConfig{Rules: rules})
	if err != nil {
		return sample{}, err
	}
	messages, want := mostlyFacts(t.Rows, user.dimension)
	source, err := jsonl.NewSource(bytes.NewReader(bytes.Join(messages, []byte("\n"))), jsonl.SourceConfig{Decoder: maxwell.NewDecoder(maxwell.DecoderConfig{})})
	if err != nil {
		return sample{}, err
	}
	defer source.Close()
	source.Select(cdc.Selection{Tables: router.Wants})

	var got tally
	var routed []cdc.Change
	var rows cdc.RowBuilder
	route := func(_ context.Context, changes []cdc.Change) (err error) {
		for i := 0; i < len(changes) && err == nil; i++ {
			routed, err = router.Route(routed[:0], &changes[i], &rows)
			for j := range routed {
				got.addPacked(routed[j].After)
			}
		}
		return err
	}
	runtime.GC()
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(t.Cores))
	var c clock
	c.start()
	if err := cdc.Run(ctx, source, cdc.SinkFunc(route), cdc.RunConfig{}); err != nil {
		return sample{}, err
	}
	return c.stop(t.Rows), got.check(want)
}
