package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// Each transaction gives some users a new level, and then inserts orders.
const (
	usersPerTransaction  = 10
	ordersPerTransaction = 100
)

// levelAt returns the level that an order's buyer had at its commit. Transaction n sets the level n+10.
func levelAt(o order) int {
	const round = buyers / usersPerTransaction
	transaction, turn := (int(o)-1)/ordersPerTransaction, (o.buyer()-1)/usersPerTransaction
	if transaction < turn {
		return firstLevel(o.buyer())
	}
	return transaction - (transaction-turn)%round + 10
}

// asOfTheCommit has the join take its snapshot, and then gives both sides the same backlog.
func asOfTheCommit(ctx context.Context, r *rig) ([]side, error) {
	orders, database, snapshot := r.scaled(1_000_000), "bench_shop_"+strings.ToLower(rand.Text()), r.path("as-of")
	source, dwdenrich := r.mysqlURL()+"/"+database, filepath.Join(r.bin, "dwdenrich")
	log.Printf("loading %s into MySQL", database)
	var in binlogInput
	var unused any
	_, err := r.db.ExecContext(ctx, shopSQL(database))
	if err == nil {
		err = command(ctx, dwdenrich, "-source", source, "-state", snapshot, "-once")
	}
	if err == nil {
		err = r.db.QueryRowContext(ctx, "SHOW MASTER STATUS").Scan(&in.File, &in.Position, &unused, &unused, &unused)
	}
	if err == nil {
		_, err = r.db.ExecContext(ctx, fmt.Sprintf("CALL %s.take_orders(%d)", database, orders/ordersPerTransaction))
	}
	return []side{
		{"dwdenrich", func(ctx context.Context) (sample, error) {
			state := r.path(rand.Text())
			if err := os.CopyFS(state, os.DirFS(snapshot)); err != nil {
				return sample{}, err
			}
			return readOrders(ctx, orders, wideLines, dwdenrich, "-source", source, "-state", state)
		}},
		{"cdcprint", func(ctx context.Context) (sample, error) {
			return readOrders(ctx, orders, maxwellLines, filepath.Join(r.bin, "cdcprint"), "-source", source, "-format", "maxwell", "-startup", in.startup())
		}},
	}, err
}

func shopSQL(database string) string {
	text := fmt.Sprintf(`CREATE DATABASE %[1]s; USE %[1]s;
		CREATE TABLE user_info LIKE bench.template; CALL bench.fill('%[1]s.user_info', 0, %[2]d, 100);
		CREATE TABLE order_detail (id bigint PRIMARY KEY, order_id bigint, course_id bigint, user_id bigint, province_id bigint,
			source_id bigint, final_amount decimal(16,2), create_time datetime);
		CREATE PROCEDURE take_orders(transactions int) BEGIN
			DECLARE t int DEFAULT 0;
			WHILE t < transactions DO
				START TRANSACTION;
				UPDATE user_info SET user_level = t + 10 WHERE id > t * %[3]d %% %[2]d AND id <= t * %[3]d %% %[2]d + %[3]d;
				INSERT INTO order_detail SELECT %[5]s FROM (SELECT t * %[4]d + i AS n FROM bench.hundred) ids;
				COMMIT;
				SET t = t + 1;
			END WHILE;
		END;`, database, buyers, usersPerTransaction, ordersPerTransaction, orderValues)
	for _, d := range smallDimensions {
		columns := strings.Split(d.columns, ",")
		for i := range columns {
			columns[i] += [...]string{" bigint PRIMARY KEY", " varchar(200)", " bigint"}[i]
		}
		var rows []string
		for id := 1; id <= d.rows; id++ {
			rows = append(rows, "("+strings.Join(d.values(id), ",")+")")
		}
		text += fmt.Sprintf("CREATE TABLE %s (%s); INSERT INTO %[1]s VALUES %[3]s;", d.name, strings.Join(columns, ","), strings.Join(rows, ","))
	}
	return text
}

// orderLines is how a program prints orders: the part of a line to check, or nil for another table's, and what that must be.
type orderLines struct {
	part func(line []byte) []byte
	want func(order) []byte
}

var (
	wideLines    = orderLines{bytes.TrimSpace, func(o order) []byte { return o.joined(levelAt(o)) }}
	maxwellLines = orderLines{
		func(line []byte) []byte {
			if head, data, _ := bytes.Cut(line, []byte(`"data":{`)); bytes.Contains(head, []byte("order_detail")) {
				return bytes.TrimRight(data, "}\n")
			}
			return nil
		},
		func(o order) []byte { return []byte(o.members()) },
	}
)

// read keeps only a checksum of the lines, in their order, to leave the cores to the program.
func (l orderLines) read(output io.Reader, orders int) (took time.Duration, check func() error) {
	var first time.Time
	var got uint32
	for lines, n := bufio.NewReaderSize(output, 1<<20), 0; n < orders; {
		line, err := lines.ReadSlice('\n')
		if err != nil {
			return 0, func() error { return fmt.Errorf("wrong output: after %d orders of %d: %w", n, orders, err) }
		}
		if first.IsZero() {
			first = time.Now()
		}
		if part := l.part(line); part != nil {
			got, n = crc32.Update(got, crc32.IEEETable, part), n+1
		}
	}
	return time.Since(first), func() error {
		var want uint32
		for o := order(1); int(o) <= orders; o++ {
			want = crc32.Update(want, crc32.IEEETable, l.want(o))
		}
		if got != want {
			return fmt.Errorf("wrong output: its checksum is %x, not %x", got, want)
		}
		return nil
	}
}

func readOrders(ctx context.Context, orders int, lines orderLines, program string, args ...string) (sample, error) {
	p, err := start(ctx, program, args...)
	if err != nil {
		return sample{}, err
	}
	took, check := lines.read(p.stdout, orders)
	s, err := p.stop(sample{Rows: orders, Seconds: took.Seconds()})
	return s, cmp.Or(err, check())
}
