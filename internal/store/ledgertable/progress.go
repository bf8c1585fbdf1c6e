package ledgertable

import (
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// Notice is how long an instance waits between a new [Progress.Term] and a replay,
// which takes rows back to older values for a moment. A join that ends within this
// time of reading the ledger need not read it again.
const Notice = 250 * time.Millisecond

// Progress is what an instance of the job tells joins, in the entry of its position.
type Progress struct {
	// Term is new at each claim.
	Term uint64 `json:",omitempty"`

	// Total counts the stream's parts, and Topics are those that it has now.
	Total  int      `json:",omitempty"`
	Topics []string `json:",omitempty"`

	// Covers has a position in each part of the stream, whoever owns it. The instance
	// has stored all that its own parts held before any record below those was sent.
	Covers []cdc.Position `json:",omitempty"`

	// Through is a time on MySQL's clock. The instance has stored all that was committed before it.
	Through time.Time `json:",omitzero"`

	// Clock is what that clock showed as the entry was made, by which a join corrects its own.
	Clock time.Time `json:",omitzero"`

	// Timed says that the job keeps Through moving, and Heals that it fills its tables
	// without a person's help. The instance that has the first part speaks for all.
	Timed bool `json:",omitempty"`
	Heals bool `json:",omitempty"`

	// Ended says that the stream was finite, and has been read to its end.
	Ended bool `json:",omitempty"`
}
