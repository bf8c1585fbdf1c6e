package open_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc"
)

// The whole job, with a step of its own. Any other source or store is only another address.
func ExampleOpener_Job() {
	dir, _ := os.MkdirTemp("", "example")
	defer os.RemoveAll(dir)
	at := open.Addresses{Source: dir + "/topic_db.jsonl", Rules: dir + "/rules.csv", Store: "sqlite:" + dir + "/dim.db"}
	_ = os.WriteFile(at.Rules, []byte("source_table,sink_table,sink_columns\nuser_info,dim_user_info,\"id,email\"\n"), 0o600)
	_ = os.WriteFile(at.Source, []byte(`{"database":"edu","table":"user_info","type":"insert","data":{"id":7,"email":"Ann@Example.com"}}`), 0o600)

	ctx := context.Background()
	var opener open.Opener
	defer opener.Close()
	job, err := opener.Job(ctx, at, dimjob.Config{Step: func(_ context.Context, c *cdc.Change) (keep bool, err error) {
		if email := c.After.Get("email").String(); email != "" {
			c.After, err = c.After.Set("email", cdc.Text(strings.ToLower(email)))
		}
		return true, err
	}})
	if err == nil {
		err = job.Run(ctx)
	}
	if err != nil {
		fmt.Println(err)
		return
	}

	lookups, _ := opener.Cache(ctx, job.Store, "")
	rows, err := lookups.Find(ctx, "dim_user_info", map[string]string{"id": "7"})
	fmt.Println(rows[0].Get("email"), err)
	// Output: ann@example.com <nil>
}

// A program puts its own name for a setting in the error.
func ExampleError() {
	var opener open.Opener
	_, err := opener.Store("sqlite:")
	if bad, ok := errors.AsType[*open.Error](err); ok && bad.Invalid {
		bad.Setting = "$DIM_STORE"
		fmt.Println(bad)
	}
	// Output: $DIM_STORE names no file: write it as sqlite:dim.db
}
