package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"time"
)

// cdcprint returns a side that reads so many users from the program's output.
func (r *rig) cdcprint(name string, rows int, args ...string) side {
	return side{name, func(ctx context.Context) (sample, error) {
		p, err := start(ctx, r.program(ctx, "cdcprint"), append([]string{"-source", r.mysqlURL()}, args...)...)
		if err != nil {
			return sample{}, err
		}
		var out printed
		readErr := out.read(p.stdout, rows)
		s, err := p.stop(sample{Rows: rows, Seconds: time.Since(out.first).Seconds(), WholeSeconds: time.Since(p.started).Seconds()})
		return s, cmp.Or(err, readErr, out.check(rows))
	}}
}

// printed follows JSON lines of users. To leave the cores to the program, it
// reads only the id of most lines, and keeps some to check whole.
type printed struct {
	first time.Time
	got   tally
	kept  [][]byte
}

const keepEvery = 997

func (p *printed) read(output io.Reader, rows int) error {
	lines := bufio.NewReaderSize(output, 1<<20)
	for p.got.Rows < rows {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return fmt.Errorf("wrong output: after %d rows of %d: %w", p.got.Rows, rows, err)
		}
		_, rest, isRow := bytes.Cut(line, []byte(`{"id":`))
		if !isRow {
			continue // The start or the end of a bootstrap.
		}
		if p.got.Rows == 0 {
			p.first = time.Now()
		}
		if p.got.Rows%keepEvery == 0 {
			p.kept = append(p.kept, bytes.Clone(line))
		}
		digits, _, _ := bytes.Cut(rest, []byte(","))
		id, _ := strconv.ParseInt(string(digits), 10, 64)
		p.got.addID(id)
	}
	return nil
}

func (p *printed) check(rows int) error {
	var want tally
	for id := range int64(rows) {
		want.addID(id + 1)
	}
	for _, line := range p.kept {
		if err := checkLine(line); err != nil {
			return fmt.Errorf("wrong output: %w in %s", err, line)
		}
	}
	return p.got.check(want)
}

// checkLine compares a message in Maxwell's or Debezium's format with its user.
func checkLine(line []byte) error {
	var message struct{ Data, After map[string]any }
	if err := json.Unmarshal(line, &message); err != nil {
		return err
	}
	row := message.Data
	if row == nil {
		row = message.After
	}
	id, _ := row["id"].(float64)
	for i, want := range newUser(int(id)) {
		got, present := row[userColumns[i]]
		if !present || jsonText(userColumns[i], got) != want {
			return fmt.Errorf("%s is not %q", userColumns[i], want)
		}
	}
	return nil
}

// jsonText undoes Debezium's numbers for dates and times.
func jsonText(column string, value any) string {
	number, isNumber := value.(float64)
	switch {
	case !isNumber:
		text, _ := value.(string)
		return text
	case column == "birthday":
		return time.Unix(int64(number)*24*60*60, 0).UTC().Format(time.DateOnly)
	case column == "create_time":
		return time.UnixMilli(int64(number)).UTC().Format(time.DateTime)
	default:
		return strconv.Itoa(int(number))
	}
}
