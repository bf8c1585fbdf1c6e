package cli

import (
	"context"
	"os"
	"sync"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/mysqlcdc"
)

// Progress is how far some long work has come.
type Progress struct {
	// What names the work, such as "snapshot". Empty means that there is none now.
	What string

	// Total is an estimate, or 0 if there is none.
	Done, Total int64
}

// Watch shows progress until stop is called or the run ends: a bar on a
// terminal, and elsewhere a log line every few seconds.
func (a *App) Watch(poll func() Progress) (stop func()) {
	period, show := 5*time.Second, a.logProgress()
	if term.IsTerminal(int(os.Stderr.Fd())) {
		period, show = 250*time.Millisecond, drawProgress()
	}
	ctx, cancel := context.WithCancel(context.Background())
	var watcher sync.WaitGroup
	watcher.Go(func() {
		defer show(Progress{})
		for ticks := time.Tick(period); ; {
			select {
			case <-ticks:
				show(poll())
			case <-ctx.Done():
				return
			}
		}
	})
	stop = func() { cancel(); watcher.Wait() }
	a.Defer(func() error { stop(); return nil })
	return stop
}

func (a *App) logProgress() func(Progress) {
	var last Progress
	return func(p Progress) {
		switch {
		case p.What == "" || p == last:
		case p.Total > 0:
			a.Logger.Info(p.What, "done", p.Done, "of", max(p.Total, p.Done))
		default:
			a.Logger.Info(p.What, "done", p.Done)
		}
		last = p
	}
}

func drawProgress() func(Progress) {
	var bar *progressbar.ProgressBar
	var last Progress
	return func(p Progress) {
		if bar != nil && (p.What != last.What || p.Total > 0 != (last.Total > 0)) {
			_ = bar.Clear()
			bar = nil
		}
		if last = p; p.What == "" {
			return
		}
		total := int64(-1)
		if p.Total > 0 {
			total = max(p.Total, p.Done+1) // A full bar would end itself.
		}
		if bar == nil {
			bar = progressbar.NewOptions64(total, progressbar.OptionSetWriter(os.Stderr), progressbar.OptionShowCount(),
				progressbar.OptionSetDescription(p.What), progressbar.OptionSetSpinnerChangeInterval(0))
		} else if total > 0 {
			bar.ChangeMax64(total)
		}
		_ = bar.Set64(p.Done)
	}
}

// SnapshotProgress returns the progress of a MySQL source's snapshots, or none for any other source.
func SnapshotProgress(source cdc.Source) (progress Progress) {
	mysql, ok := source.(*mysqlcdc.Source)
	if !ok {
		return progress
	}
	for _, table := range mysql.Stats().Snapshots {
		progress.Done += table.Rows
		if table.Done {
			progress.Total += table.Rows
		} else {
			progress.What = "snapshot rows"
			progress.Total += max(table.Rows, table.EstimatedRows)
		}
	}
	return progress
}
