package main

import (
	"errors"
	"strings"

	"github.com/dimflow/dimflow/cdc/sqlsink"
	"github.com/dimflow/dimflow/examples/internal/cli"
)

const usage = `mysql2mysql keeps a copy of tables. A snapshot replaces all the rows of a copy.

  mysql2mysql -source mysql://root@a:3306 -tables 'shop.*' \
    -target mysql://root@b:3306/copy -state state

  mysql2mysql -source mysql://root@a:3306/shop -tables orders \
    -target mysql://root@a:3306/shop -rename orders=orders_copy`

type program struct {
	app *cli.App

	mirror sqlsink.MirrorConfig
	target string
}

func newProgram() *program {
	p := &program{app: cli.New("mysql2mysql", usage)}
	p.app.TableFlags()
	p.mirror.Rename, p.mirror.Keys = map[string]string{}, map[string][]string{}

	f := p.app.Flags
	f.StringVar(&p.target, "target", "", "the mysql:// `address` of the database to write")
	f.Func("rename", "`old=new` names the copy of a table; repeat it, or separate several by commas", p.addRenames)
	f.Func("key", "`table=columns` gives a key to the copy of a table that has none; columns are comma-separated, and it may be repeated", p.addKeys)
	f.StringVar(&p.app.At.DeadLetters, "dead-letters", "", "a file or kafka:// `address` for the rows that the target refuses (default stop)")
	f.DurationVar(&p.mirror.Timeout, "write-timeout", 0, "the longest that one transaction may take (default 1m)")
	return p
}

func (p *program) addRenames(text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		table, name, _ := strings.Cut(strings.TrimSpace(pair), "=")
		if table == "" || name == "" {
			return errors.New("want old=new")
		}
		p.mirror.Rename[table] = name
	}
	return nil
}

// addKeys takes "a=x,y" and also "a=x,y,b=z", which one environment variable can hold.
func (p *program) addKeys(text string) error {
	var table string
	for item := range strings.SplitSeq(text, ",") {
		item = strings.TrimSpace(item)
		if name, column, ok := strings.Cut(item, "="); ok {
			table, item, p.mirror.Keys[name] = name, column, nil
		}
		if table == "" || item == "" {
			return errors.New("want table=column,column")
		}
		p.mirror.Keys[table] = append(p.mirror.Keys[table], item)
	}
	return nil
}
