package main

import (
	"context"
	"encoding/json"
	"fmt"
	"os"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

func replay(p *program) func(context.Context) error {
	p.repairFlags()
	p.app.Flags.StringVar(&p.app.At.DeadLetters, "dead-letters", "", "the `address` of the dead letters: a file, - or kafka://")
	p.app.FormatFlags()
	return func(ctx context.Context) error {
		if err := p.requireSource(); err != nil {
			return err
		}
		if p.app.At.DeadLetters == "" {
			return cli.Usagef("-dead-letters is required: the file or kafka:// address that the job had")
		}
		if err := p.openRepair(ctx); err != nil {
			return err
		}
		decoder, err := p.app.Open.Decoder(p.audit.Upstream)
		if err != nil {
			return err
		}
		letters, err := p.app.Open.Messages(p.app.At.DeadLetters, jsonl.DeadLetterDecoder(decoder))
		if err != nil {
			return cli.OfFlag("dead-letters", err)
		}
		return p.replay(ctx, letters)
	}
}

func (p *program) replay(ctx context.Context, letters cdc.Source) error {
	auditor, err := p.newAuditor()
	if err != nil {
		return err
	}
	failed := &failedLetters{out: p.out}
	stopWatching := p.app.Watch(func() cli.Progress { return cli.Progress{What: "replaying", Done: auditor.Stats().Replayed} })
	err = auditor.Replay(ctx, letters, failed)
	stopWatching()
	if err != nil {
		return err
	}
	stats := auditor.Stats()
	fmt.Fprintf(os.Stderr, "Replayed %d changes, for which %d rows had to be written.\n", stats.Replayed, stats.Repaired)
	if failed.count > 0 {
		return fmt.Errorf("%d could not be replayed, for the reasons on standard output; dimctl verify -repair needs no letters", failed.count)
	}
	return nil
}

// failedLetters prints where each letter is, and why it failed.
type failedLetters struct {
	out   *json.Encoder
	count int
}

func (f *failedLetters) Put(_ context.Context, rejects []*cdc.Reject) error {
	for _, r := range rejects {
		f.count++
		if err := f.out.Encode(map[string]string{"position": r.Position.String(), "reason": r.Err.Error()}); err != nil {
			return err
		}
	}
	return nil
}
