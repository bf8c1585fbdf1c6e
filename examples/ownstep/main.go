// Ownstep is the whole DIM job, with a step of its own that masks phone numbers
// before they are stored. It takes any address that dimsink does.
//
//	go run ./examples/ownstep mysql://root@localhost:3306/edu mysql://root@localhost:3306/edu_config \
//		phoenix://localhost:8765/EDU_REALTIME redis://localhost:6379
package main

import (
	"context"
	"errors"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"syscall"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/dimjob/open"
	"github.com/dimflow/dimflow/cdc"
)

func main() {
	if len(os.Args) != 5 {
		log.Fatal("usage: ownstep SOURCE RULES STORE CACHE")
	}
	if err := run(open.Addresses{Source: os.Args[1], Rules: os.Args[2], Store: os.Args[3], Cache: os.Args[4]}); err != nil {
		log.Fatal(err)
	}
}

func run(addresses open.Addresses) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	opener := open.Opener{State: "state", Logger: slog.Default()}
	job, err := opener.Job(ctx, addresses, dimjob.Config{Step: maskPhone})
	if err == nil {
		err = job.Run(ctx)
	}
	return errors.Join(err, opener.Close())
}

func maskPhone(_ context.Context, c *cdc.Change) (keep bool, err error) {
	if phone := c.After.Get("phone_num").String(); len(phone) > 4 {
		c.After, err = c.After.Set("phone_num", cdc.Text("*"+phone[len(phone)-4:]))
	}
	return true, err
}
