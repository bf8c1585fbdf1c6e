package open

import (
	"context"
	"errors"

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

func (o *Opener) jobFactRules(ctx context.Context, at Addresses, config *dimjob.Config) (err error) {
	if at.Facts != "" && Scheme(at.Source) == "mysql" && o.State == "" && o.MySQL.Checkpoints == nil {
		return invalid("state", " is needed to send facts from MySQL: with no checkpoint, what happens while the job is down would never be sent")
	}
	if at.FactRules != "" {
		config.FactRules, err = o.FactRules(ctx, at.FactRules)
	}
	return err
}

// jobFacts opens the Kafka that takes the facts, once the source is open.
func (o *Opener) jobFacts(at Addresses, config *dimjob.Config) (err error) {
	if at.Facts == "" {
		return nil
	}
	a, _ := parseFacts(at.Facts) // It has been checked.
	source, _ := config.Source.(*kafkacdc.Source)
	facts, err := kafkacdc.NewFacts(kafkacdc.FactsConfig{Brokers: a.brokers, Options: a.options, Source: source, Retry: o.Retry, Logger: o.Logger})
	config.Facts, err = own(o, facts, err)
	return err
}
