package ledgertable

import (
	"context"
	"fmt"
	"strings"

	"github.com/dimflow/dimflow/cdc"
)

// Bookmarks are large, and sort before FirstEntry so that no scan reads them. The
// entries that change all the time sort last, so that a short scan reads just those.
const (
	FirstEntry    = "#"
	FirstVolatile = "~"
)

const page = 2000

// Scanner is what [Scan] needs of a store.
type Scanner interface {
	Scan(ctx context.Context, table string, after []string, limit int) ([]cdc.Row, error)
}

// Scan visits the entries past an ID, in order. An error of visit's says that its entry is damaged.
func Scan(ctx context.Context, store Scanner, after string, visit func(id, entry string) error) error {
	for {
		rows, err := store.Scan(ctx, Table.Name, []string{after}, page)
		if err != nil {
			return err
		}
		for _, row := range rows {
			after = strings.Clone(row.Get("ID").String())
			if visit(after, row.Get("ENTRY").String()) != nil {
				return fmt.Errorf("the entry %q of %s is damaged: delete that row", after, Table.Name)
			}
		}
		if len(rows) < page {
			return nil
		}
	}
}
