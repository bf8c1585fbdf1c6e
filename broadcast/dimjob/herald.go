package dimjob

import (
	"slices"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/ledger"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/progress"
	"github.com/dimflow/dimflow/cdc"
)

// herald gathers what joins are told of the job besides its position: what it can do, and its columns' types.
type herald struct {
	books   *books
	types   *columnTypes
	watched func() bool

	set   *ruleSet
	claim *cdc.Claim
	heals bool

	// What heals was worked out from:
	revision string
	listed   *cdc.Table // the first of the upstream's tables
	stale    bool
}

func (h *herald) begin(set *ruleSet, claim *cdc.Claim) {
	h.set, h.claim, h.stale = set, claim, true
	h.types.begin(set, claim.Job)
}

func (h *herald) means() progress.Means {
	v, listed := h.books.ledger.View(), h.books.Listed()
	if h.set == nil || len(listed) == 0 {
		return progress.Means{}
	}
	if h.stale || v.Revision() != h.revision || listed[0] != h.listed {
		h.stale, h.revision, h.listed = false, v.Revision(), listed[0]
		reach := h.books.reach(h.claim)
		own := slices.DeleteFunc(v.Feeders(""), func(f ledger.Feeder) bool { return f.Job != h.claim.Job })
		h.heals = h.books.canHeal(h.claim, h.set) && len(reach.Lacks(h.set.Router, own)) == 0
		h.types.declare(reach.Tables)
	}
	return progress.Means{Heals: h.heals, Watches: h.watched()}
}
