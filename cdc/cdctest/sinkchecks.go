package cdctest

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

var sinkChecks = []struct {
	name string
	run  func(*trial)
	skip func(SinkSuite) bool
}{
	{name: "each operation", run: eachOperation},
	{name: "order within a flush", run: orderWithinAFlush},
	{name: "a key change", run: keyChange},
	{name: "NULL and awkward text", run: awkwardValues},
	{name: "a replay", run: replayed},
	{name: "operations on no row", run: otherOperations},
	{name: "a large flush", run: largeFlush},
	{name: "Flush with an ended context", run: endedFlush},
	{name: "Discard", run: discard},
	{name: "partial images", run: partialImages, skip: func(s SinkSuite) bool { return s.SkipPartialImages }},
	{name: "TRUNCATE", run: truncate, skip: func(s SinkSuite) bool { return s.SkipTruncate }},
	{name: "a refused change", run: refused, skip: func(s SinkSuite) bool { return s.Refused.IsAbsent() }},
}

func eachOperation(t *trial) {
	t.settle()
	t.settle(t.change(cdc.OpRead, cdc.Row{}, t.row("1", "a")), t.insert(t.row("2", "b")))
	t.settle(t.update(t.row("1", "a"), t.row("1", "c")))
	t.settle(t.remove(t.row("2", "b")))
}

func orderWithinAFlush(t *trial) {
	a, b, c := t.row("1", "a"), t.row("1", "b"), t.row("1", "c")
	gone, back := t.row("2", "a"), t.row("3", "a")
	t.write(t.insert(a), t.update(a, b), t.insert(gone), t.insert(back), t.remove(back))
	t.settle(t.update(b, c), t.remove(gone), t.insert(t.row("3", "b")))
}

func keyChange(t *trial) {
	t.settle(t.insert(t.row("1", "a")), t.insert(t.row("2", "b")))
	t.settle(t.update(t.row("1", "a"), t.row("3", "a")))
	t.settle(t.update(t.row("2", "b"), t.row("1", "b")), t.insert(t.row("2", "c")))
}

func awkwardValues(t *trial) {
	for _, text := range []string{"null", "a", "A", `it's "so"; -- \ %s ?`, "学科 🙂", "two\nlines", "007", "7"} {
		t.write(t.insert(t.row(text, text)))
	}
	t.settle()
	t.settle(t.update(t.row("a", "a"), t.row("a", "a").With("NOTE", cdc.Null())))
}

// replayed delivers a history again from each of its changes on.
func replayed(t *trial) {
	history := []cdc.Change{
		t.insert(t.row("1", "a")), t.update(t.row("1", "a"), t.row("1", "b")), t.update(t.row("1", "b"), t.row("2", "b")),
		t.insert(t.row("3", "c")), t.remove(t.row("3", "c")), t.insert(t.row("1", "d")),
	}
	for from := range history {
		t.settle(history[from:]...)
	}
	t.settle(t.remove(t.row("4", "never stored")), t.update(t.row("5", "never stored"), t.row("5", "e")))
}

func otherOperations(t *trial) {
	marker := func(op cdc.Op) cdc.Change { return t.change(op, cdc.Row{}, cdc.Row{}) }
	const fromALaterRelease = cdc.Op(200)
	t.settle(marker(cdc.OpSnapshotStart), t.change(cdc.OpRead, cdc.Row{}, t.row("1", "a")), marker(cdc.OpSnapshotEnd), marker(fromALaterRelease))
}

func largeFlush(t *trial) {
	var changes []cdc.Change
	for i := range 3000 {
		changes = append(changes, t.insert(t.row(strconv.Itoa(i%2500), strconv.Itoa(i))))
	}
	t.settle(changes...)
}

func endedFlush(t *trial) {
	ended, cancel := context.WithCancel(t.ctx)
	cancel()
	t.expectDropped("that Flush", func() { _ = t.sink.Flush(ended) }) // A sink with no buffer has nothing to fail at.
}

func discard(t *trial) {
	if sink, ok := t.sink.(interface{ Discard() }); ok {
		t.expectDropped("Discard", sink.Discard)
	}
}

func (t *trial) expectDropped(what string, drop func()) {
	t.settle(t.insert(t.row("1", "a")))
	t.write(t.insert(t.row("2", "b")))
	time.Sleep(50 * time.Millisecond) // A sink may write at once, or in the background.
	before := t.stored()
	drop()
	t.expect("after "+what+", which must start no write", before)
	t.flush()
	t.expect("after the next Flush, which must find the buffer dropped", before)
	t.settle(t.insert(t.row("2", "c")))
}

func partialImages(t *trial) {
	key := func(id string) cdc.Row { return cdc.NewRow(t.table, cdc.Text(id)) }
	name := func(name string) cdc.Row { return cdc.NewRow(t.table, cdc.Value{}, cdc.Text(name)) }
	t.settle(t.insert(t.row("1", "a")), t.insert(t.row("2", "b")))
	t.settle(t.update(key("1"), name("c")), t.insert(t.row("3", "d")), t.update(key("3"), name("e")), t.remove(key("2")))
	t.settle(t.update(key("1"), key("4")))
}

func truncate(t *trial) {
	statement := t.change(cdc.OpTruncate, cdc.Row{}, cdc.Row{})
	t.settle(t.insert(t.row("1", "a")))
	t.settle(t.insert(t.row("2", "b")), statement, t.insert(t.row("3", "c")))
}

func refused(t *trial) {
	bad := t.insert(t.row("2", "b").With("NAME", t.Refused))
	t.write(t.insert(t.row("1", "a")), bad, t.insert(t.row("3", "c")))
	t.flush()
	switch {
	case len(t.rejects) != 1:
		t.failf("%d changes were rejected, and one should be", len(t.rejects))
	case t.rejects[0].Position != bad.Position || len(t.rejects[0].Record) == 0 || t.rejects[0].Err == nil:
		t.failf("the reject lacks the change's position, its record or a cause: make it with Change.Reject")
	case len(t.Refused.String()) >= 8 && strings.Contains(t.rejects[0].Err.Error(), t.Refused.String()):
		t.failf("the reject's cause quotes the row's value")
	}
	t.rejects, t.written = nil, slices.DeleteFunc(t.written, func(c cdc.Change) bool { return c.Position == bad.Position })
	t.settle()
}
