package open

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/dimflow/dimflow/broadcast/dimjob"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
)

// FactRules opens a CSV file, or a table in MySQL, whose rows are all fact rules.
func (o *Opener) FactRules(ctx context.Context, address string) (tableprocess.Feed, error) {
	feed, err := o.rules(ctx, factRuleForms, "table_process_dwd", address)
	if err != nil {
		return nil, err
	}
	return tableprocess.AsFacts(feed), nil
}

func parseFacts(address string) (kafkaAddress, error) {
	a, err := splitKafka(address)
	switch {
	case errors.Is(err, errKafkaForm), err == nil && a.topic+a.group != "":
		return a, invalid("facts", " must be kafka://host:9092, with no topic or group, as the fact rules name the topics; percent-encode any / ? or # in a password")
	case err != nil:
		return a, invalid("facts", ": bad Kafka address: %w", err)
	}
	return a, nil
}

// jobFacts opens the fact rules, and the Kafka that takes the facts.
func (o *Opener) jobFacts(ctx context.Context, at Addresses, config *dimjob.Config) (err error) {
	if at.Facts != "" && Scheme(at.Source) == "mysql" && o.State == "" && o.MySQL.Checkpoints == nil {
		return invalid("state", " is needed to send facts from MySQL: with no checkpoint, what happens while the job is down would never be sent")
	}
	if at.FactRules != "" {
		if config.FactRules, err = o.FactRules(ctx, at.FactRules); err != nil {
			return err
		}
	}
	if at.Facts == "" {
		return nil
	}
	a, _ := parseFacts(at.Facts) // It has been checked.
	facts, err := kafkacdc.NewFacts(kafkacdc.FactsConfig{Brokers: a.brokers, Options: a.options, Retry: o.Retry, Logger: o.Logger})
	if config.Facts, err = own(o, facts, err); err != nil {
		return err
	}
	source, err := splitKafka(at.Source)
	if err == nil && slices.ContainsFunc(source.brokers, func(broker string) bool { return slices.Contains(a.brokers, broker) }) {
		config.Facts = factsBeside{facts, source.topics()}
	}
	return nil
}

// factsBeside keeps facts out of the topics that the job reads, where they would stop every reader.
type factsBeside struct {
	*kafkacdc.Facts
	read []string
}

func (f factsBeside) Add(ctx context.Context, topic string, row, message []byte) error {
	if slices.Contains(f.read, topic) {
		f.Discard()
		return fmt.Errorf("a fact rule writes topic %s, which the job reads: give it another sink_table", topic)
	}
	return f.Facts.Add(ctx, topic, row, message)
}
