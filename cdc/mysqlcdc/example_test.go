package mysqlcdc_test

import (
	"context"
	"fmt"
	"log"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
)

func ExampleNewSource() {
	ctx := context.Background()
	checkpoints, err := mysqlcdc.OpenFileStore("state")
	if err != nil {
		log.Print(err)
		return
	}
	defer checkpoints.Close()

	source, err := mysqlcdc.NewSource(ctx, mysqlcdc.Config{
		Address:     "mysql://root@localhost:3306",
		Tables:      []string{"shop.orders", "shop.user_*"},
		Checkpoints: checkpoints,
	})
	if err != nil {
		log.Print(err)
		return
	}
	defer source.Close()

	show := cdc.SinkFunc(func(_ context.Context, changes []cdc.Change) error {
		for _, c := range changes {
			fmt.Println(c.Op, c.Table, c.Row().Get("id"))
		}
		return nil
	})
	if err := cdc.Run(ctx, source, show, cdc.RunConfig{}); err != nil {
		log.Print(err)
	}
}

func ExampleStartup_UnmarshalText() {
	var startup mysqlcdc.Startup
	err := startup.UnmarshalText([]byte("mysql-bin.000003:157"))
	fmt.Println(startup == mysqlcdc.StartAtPosition("mysql-bin.000003", 157), err)
	// Output: true <nil>
}

func ExampleReader_Watch() {
	ctx := context.Background()
	reader, err := mysqlcdc.NewReader(ctx, mysqlcdc.Config{Address: "mysql://root@localhost:3306/shop"})
	if err != nil {
		log.Print(err)
		return
	}
	defer reader.Close()

	var bookmark []byte // Keep it, to hear of what happens between two runs.
	log.Print(reader.Watch(ctx, bookmark, nil, func(s dim.Sighting) (err error) {
		for _, c := range s.Changes {
			fmt.Println("read", c.Table, "again:", c.Unlogged.Cause)
		}
		bookmark, err = s.Bookmark()
		return err
	}))
}
