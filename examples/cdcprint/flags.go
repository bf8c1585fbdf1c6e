package main

import (
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/examples/internal/cli"
	"github.com/dimflow/dimflow/maxwell"
)

const usage = `cdcprint prints MySQL's rows and changes as JSON, in place of Flink CDC or Maxwell.

  cdcprint -source mysql://root@localhost:3306 -tables 'app_db.*,edu.user_info'

  cdcprint -source mysql://root@localhost:3306/edu -format maxwell \
    -to kafka://localhost:9092/topic_db -state state`

type program struct {
	app *cli.App

	output   kafkacdc.SinkConfig
	debezium debezium.EncoderConfig
	maxwell  maxwell.EncoderConfig

	format, to               string
	schemaChanges, truncates bool
}

func newProgram() *program {
	p := &program{app: cli.New("cdcprint", usage)}
	p.app.TableFlags()

	f := p.app.Flags
	f.StringVar(&p.to, "to", "-", "the `address` to write: a file to append to, - or kafka://")
	f.TextVar(&p.output.PartitionBy, "partition-by", kafkacdc.ByKey, "`what` picks a Kafka partition: key, table or database")
	f.BoolVar(&p.output.Tombstones, "tombstones", false, "debezium, maxwell: follow each delete in a Kafka topic with a record of its key and no value")

	f.StringVar(&p.format, "format", "debezium", "the `format`: debezium, maxwell or flat")
	f.BoolVar(&p.schemaChanges, "schema-changes", false, "also print DDL")
	f.BoolVar(&p.truncates, "truncates", false, "debezium, maxwell: print TRUNCATE as a message that dimsink applies")
	f.BoolVar(&p.app.Open.MySQL.RowQueries, "output-row-query", false, "debezium, maxwell: add each row's statement as query; MySQL needs binlog_rows_query_log_events=ON")
	f.BoolVar(&p.debezium.Schema, "with-schema", false, "debezium: put the schema in each message")
	f.BoolVar(&p.debezium.ColumnTypes, "column-types", false, "debezium: add MySQL's types to that schema")
	f.TextVar(&p.debezium.Decimals, "decimals", debezium.DecimalPrecise, "debezium: the `mode` of a DECIMAL: precise, string, double or numeric")
	f.BoolVar(&p.maxwell.BinlogPosition, "output-binlog-position", false, "maxwell: add position")
	f.BoolVar(&p.maxwell.GTID, "output-gtid", false, "maxwell: add gtid")
	f.BoolVar(&p.maxwell.ServerID, "output-server-id", false, "maxwell: add server_id")
	f.BoolVar(&p.maxwell.ThreadID, "output-thread-id", false, "maxwell: add thread_id")
	f.BoolVar(&p.maxwell.PrimaryKeys, "output-primary-keys", false, "maxwell: add primary_key")
	f.BoolVar(&p.maxwell.PrimaryKeyColumns, "output-primary-key-columns", false, "maxwell: add primary_key_columns")
	return p
}
