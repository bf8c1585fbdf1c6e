package kafkacdc_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/maxwell"
)

func TestTextForms(t *testing.T) {
	for _, text := range []string{"earliest", "latest", "2024-05-06T07:08:09.5+08:00"} {
		var s kafkacdc.Startup
		require.NoError(t, s.UnmarshalText([]byte(text)))
		back, err := s.MarshalText()
		require.NoError(t, err)
		require.Equal(t, text, string(back))
	}
	require.ErrorContains(t, new(kafkacdc.Startup).UnmarshalText([]byte("2024-05-06 07:08:09")), "a time such as")

	var p kafkacdc.Partitioning
	require.NoError(t, p.UnmarshalText([]byte("Table")))
	require.Equal(t, kafkacdc.ByTable, p)
	require.ErrorContains(t, p.UnmarshalText([]byte("random")), "key, table or database")
}

func TestConfigsNameTheBadField(t *testing.T) {
	brokers := []string{"broker.invalid:9092"} // No constructor connects.
	for want, change := range map[string]tweak{
		"SourceConfig.Brokers":   func(c *kafkacdc.SourceConfig) { c.Brokers = nil },
		"SourceConfig.Topic":     func(c *kafkacdc.SourceConfig) { c.Topic = "a,b" },
		"SourceConfig.Decoder":   func(c *kafkacdc.SourceConfig) { c.Decoder = nil },
		"Brokers or Options":     options(kgo.SessionTimeout(time.Nanosecond)),
		"kgo.ServerSideBalancer": options(kgo.ServerSideBalancer()),
	} {
		config := kafkacdc.SourceConfig{Brokers: brokers, Topic: "t", Group: "g", Decoder: newDecoder()}
		change(&config)
		_, err := kafkacdc.NewSource(config)
		require.ErrorContains(t, err, want)
	}
	_, err := kafkacdc.NewSink(kafkacdc.SinkConfig{Brokers: brokers, Topic: "t"})
	require.ErrorContains(t, err, "SinkConfig.Encoder")
	_, err = kafkacdc.NewSink(kafkacdc.SinkConfig{Brokers: brokers, Topic: "t", Encoder: maxwell.NewEncoder(maxwell.EncoderConfig{}), PartitionBy: 9})
	require.ErrorContains(t, err, "SinkConfig.PartitionBy")
	_, err = kafkacdc.NewSink(kafkacdc.SinkConfig{Brokers: brokers, Topic: "t", Encoder: cdc.EncoderFunc(nil), Tombstones: true})
	require.ErrorContains(t, err, "SinkConfig.Tombstones")
	_, err = kafkacdc.NewDeadLetters(kafkacdc.DeadLettersConfig{Brokers: brokers})
	require.ErrorContains(t, err, "DeadLettersConfig.Topic")
}
