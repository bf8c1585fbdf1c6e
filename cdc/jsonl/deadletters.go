package jsonl

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"sync"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/internal/deadletter"
)

// DeadLetters is a [cdc.DeadLetters] in a file, with one JSON object to a line:
// "version", "reason", "position" and the original "record". It is safe for
// concurrent use.
type DeadLetters struct {
	mu   sync.Mutex
	file *os.File
}

// OpenDeadLetters opens a file to append dead letters to. If it is missing, it
// is made readable only by its owner, since records hold row values.
func OpenDeadLetters(path string) (*DeadLetters, error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_APPEND|os.O_CREATE, 0o600)
	if err != nil {
		return nil, fmt.Errorf("open the dead letters: %w", err)
	}
	// A new file's name is durable once its folder is. Not every system can sync one.
	if folder, err := os.Open(filepath.Dir(path)); err == nil {
		_ = folder.Sync()
		_ = folder.Close()
	}
	return &DeadLetters{file: file}, nil
}

// Put appends the rejects and syncs the file. If a crash or a full disk has
// torn the last line, they start on a new one.
func (d *DeadLetters) Put(ctx context.Context, rejects []*cdc.Reject) error {
	if err := ctx.Err(); err != nil || len(rejects) == 0 {
		return err
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	info, err := d.file.Stat()
	if err != nil {
		return err
	}
	var text []byte
	if info.Mode().IsRegular() && info.Size() > 0 {
		var last [1]byte
		if _, err := d.file.ReadAt(last[:], info.Size()-1); err != nil {
			return err
		}
		if last[0] != '\n' {
			text = append(text, '\n')
		}
	}
	for _, r := range rejects {
		text = append(deadletter.Append(text, r), '\n')
	}
	if _, err := d.file.Write(text); err != nil || !info.Mode().IsRegular() {
		return err
	}
	return d.file.Sync()
}

// Close closes the file.
func (d *DeadLetters) Close() error { return d.file.Close() }
