package sqlstore

// Work is counted in rows.
const (
	statementWork = 100  // what the round trips of one more statement cost
	writerWork    = 1000 // the least that is worth a writer of its own, whose connection costs as much as 200
)

// divide cuts writes into commits of equal work, within the configured bounds,
// so that the writers end together and no commit runs into the timeout.
func divide(writes []Write, config Config) (commits [][]Write) {
	total := 0
	for i := range writes {
		total += workAt(writes, i)
	}
	writers := max(1, min(config.Writers, total/writerWork))
	share := ceilDiv(total, writers*ceilDiv(total, writers*config.CommitRows))
	start, work := 0, 0
	for i := range writes {
		if work += workAt(writes, i); work >= share || i == len(writes)-1 {
			for commit := range Chunks(writes[start:i+1], config.CommitRows, config.CommitBytes) {
				commits = append(commits, commit)
			}
			start, work = i+1, 0
		}
	}
	return commits
}

func workAt(writes []Write, i int) int {
	if i > 0 && writes[i].Op != writes[i-1].Op {
		return 1 + statementWork
	}
	return 1
}

func ceilDiv(a, b int) int { return (a + b - 1) / b }
