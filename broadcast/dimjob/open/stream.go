package open

import (
	"cmp"
	"os"
	"strings"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/canaljson"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/maxwell"
)

// Decoder returns the decoder of Format. Upstream, which may be nil, tells the
// types of Debezium's messages that have no schema.
func (o *Opener) Decoder(upstream dim.Upstream) (cdc.Decoder, error) {
	switch strings.ToLower(o.Format) {
	case "maxwell", "":
		return maxwell.NewDecoder(maxwell.DecoderConfig{}), nil
	case "debezium":
		if o.ValuesAsWritten {
			return debezium.NewDecoder(debezium.DecoderConfig{}), nil
		}
		return debezium.NewDecoder(debezium.DecoderConfig{Upstream: upstream, RequireTypes: true, Retry: o.Retry, Logger: o.Logger}), nil
	case "canal":
		return canaljson.NewDecoder(canaljson.DecoderConfig{}), nil
	default:
		return nil, invalid("format", " must be maxwell, debezium or canal")
	}
}

// Messages reads a file, "-" or a kafka:// address.
func (o *Opener) Messages(address string, decoder cdc.Decoder) (cdc.Source, error) {
	var startup kafkacdc.Startup
	if err := startup.UnmarshalText([]byte(cmp.Or(o.Startup, "earliest"))); err != nil {
		return nil, invalid("startup", ": %w", err)
	}
	if Scheme(address) == "kafka" {
		a, err := parseKafka("source", address)
		if err != nil {
			return nil, err
		}
		topics := a.topics()
		source, err := kafkacdc.NewSource(kafkacdc.SourceConfig{
			Brokers: a.brokers, Topic: topics[0], MoreTopics: topics[1:], Group: a.group, Options: a.options,
			Decoder: decoder, Startup: startup, Once: o.Once, Retry: o.Retry, Logger: o.Logger,
		})
		return own(o, source, err)
	}
	if err := messageForms.check(address); err != nil {
		return nil, err
	}
	in, name := os.Stdin, "standard input"
	if address != "-" {
		file, err := os.Open(address)
		if err != nil {
			return nil, failed("source", err)
		}
		in, name = file, address
		o.closers = append(o.closers, func() error { _ = file.Close(); return nil })
	}
	source, err := jsonl.NewSource(in, jsonl.SourceConfig{Name: name, Decoder: decoder})
	return own(o, source, err)
}

// Output opens a file to append to, "-" or a kafka:// address. Of config,
// Encoder counts for all three, and the rest for Kafka.
func (o *Opener) Output(address string, config kafkacdc.SinkConfig) (cdc.Sink, error) {
	if Scheme(address) == "kafka" {
		a, err := parseKafka("output", address)
		if err != nil {
			return nil, err
		}
		config.Brokers, config.Topic, config.Options = a.brokers, a.topic, append(a.options, config.Options...)
		config.Retry, config.Logger = o.Retry, o.Logger
		sink, err := kafkacdc.NewSink(config)
		return own(o, sink, err)
	}
	if err := outputForms.check(address); err != nil {
		return nil, err
	}
	out := os.Stdout
	if address == "-" {
		widenPipe(out)
	} else {
		file, err := os.OpenFile(address, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
		if out, err = own(o, file, err); err != nil {
			return nil, failed("output", err)
		}
		if err = endLastLine(out); err != nil {
			return nil, failed("output", err)
		}
	}
	return jsonl.NewSink(out, jsonl.SinkConfig{Encoder: config.Encoder})
}

// endLastLine keeps the part of a line that a kill may have left from spoiling the next one.
func endLastLine(out *os.File) error {
	info, err := out.Stat()
	if err != nil || !info.Mode().IsRegular() || info.Size() == 0 {
		return err
	}
	in, err := os.Open(out.Name())
	if err != nil {
		return nil //nolint:nilerr // A file that may only be written is taken as it is.
	}
	defer in.Close()
	var last [1]byte
	if _, err = in.ReadAt(last[:], info.Size()-1); err == nil && last[0] != '\n' {
		_, err = out.WriteString("\n")
	}
	return err
}

// DeadLetters opens a file or a kafka:// address to put them in. It returns nil for "".
func (o *Opener) DeadLetters(address string) (cdc.DeadLetters, error) {
	switch {
	case address == "":
		return nil, nil
	case address == "-":
		return nil, letterForms.refusal("")
	case Scheme(address) == "kafka":
		a, err := parseKafka("dead-letters", address)
		if err != nil {
			return nil, err
		}
		letters, err := kafkacdc.NewDeadLetters(kafkacdc.DeadLettersConfig{
			Brokers: a.brokers, Topic: a.topic, Options: a.options, Retry: o.Retry, Logger: o.Logger,
		})
		return own(o, letters, err)
	}
	if err := letterForms.check(address); err != nil {
		return nil, err
	}
	letters, err := jsonl.OpenDeadLetters(address)
	return own(o, letters, failed("dead-letters", err))
}
