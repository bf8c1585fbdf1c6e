// Package debezium reads and writes the JSON of Debezium's MySQL connector.
//
// An [Encoder] prints changes as Flink CDC's JsonDebeziumDeserializationSchema
// does, so that its consumers keep working. A [Decoder] reads what Flink CDC
// and Debezium on Kafka Connect write, with or without the schema. Without it a
// decimal is base64 and a date is a number, so give the decoder the MySQL that they
// come from, as [DecoderConfig.Upstream].
//
// The file docs/formats.md says how to set up a producer, and lists the differences.
package debezium
