package open

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/cdc/kafkacdc"
	"github.com/dimflow/dimflow/internal/testenv"
	"github.com/dimflow/dimflow/maxwell"
)

func TestKafkaWithTLSAndSASL(t *testing.T) {
	testenv.Long(t)
	file := testenv.Certificate(t)
	const jaas = `listener.name.plaintext.%.sasl.jaas.config=org.apache.kafka.common.security.`
	login := func(mechanism, module string) string {
		return strings.Replace(jaas, "%", mechanism, 1) + strings.ReplaceAll(module, " ", `\u0020`)
	}
	host := testenv.Private(t, "KAFKA_PROPERTIES="+strings.Join([]string{
		"listener.security.protocol.map=PLAINTEXT:SASL_SSL,CONTROLLER:PLAINTEXT", "inter.broker.listener.name=PLAINTEXT",
		"sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512", "sasl.mechanism.inter.broker.protocol=PLAIN",
		"ssl.keystore.type=PEM", "ssl.keystore.location=" + file, "ssl.truststore.type=PEM", "ssl.truststore.location=" + file,
		login("plain", `plain.PlainLoginModule required username="u" password="hunter2" user_u="hunter2";`),
		login("scram-sha-512", "scram.ScramLoginModule required;"),
	}, " ")).Start("kafka").URL("kafka").Host
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	parse := func(password, query string) kafkaAddress {
		a, err := parseKafka("source", "kafka://u:"+password+"@"+host+"/letters?group=g&"+query)
		require.NoError(t, err)
		return a
	}
	put := func(a kafkaAddress) error {
		letters, err := kafkacdc.NewDeadLetters(kafkacdc.DeadLettersConfig{Brokers: a.brokers, Topic: a.topic, Options: a.options})
		require.NoError(t, err)
		defer letters.Close()
		return letters.Put(ctx, []*cdc.Reject{{Record: []byte(`{"database":"d","table":"t","type":"insert","data":{"id":1}}`), Err: errors.New("refused")}})
	}
	count := func(a kafkaAddress) (int64, error) {
		source, err := kafkacdc.NewSource(kafkacdc.SourceConfig{
			Brokers: a.brokers, Topic: a.topic, Group: a.group, Options: a.options, Once: true,
			Decoder: jsonl.DeadLetterDecoder(maxwell.NewDecoder(maxwell.DecoderConfig{})),
		})
		require.NoError(t, err)
		defer source.Close()
		err = cdc.Run(ctx, source, cdc.SinkFunc(func(context.Context, []cdc.Change) error { return nil }), cdc.RunConfig{})
		return source.Stats().Changes, err
	}

	plain := parse("hunter2", "sasl=plain&tls-ca="+file)
	client, err := kgo.NewClient(append(plain.options, kgo.SeedBrokers(host))...)
	require.NoError(t, err)
	defer client.Close()
	_, err = kadm.NewClient(client).AlterUserSCRAMs(ctx, nil, []kadm.UpsertSCRAM{{User: "u", Password: "hunter2", Mechanism: kadm.ScramSha512, Iterations: 4096}})
	require.NoError(t, err)
	require.NoError(t, put(plain))
	changes, err := count(parse("hunter2", "sasl=scram-sha-512&tls-ca="+file+"&tls-cert="+file+"&tls-key="+file))
	require.NoError(t, err)
	require.EqualValues(t, 1, changes)

	// None of these is retried.
	for want, a := range map[string]kafkaAddress{
		"SASL_AUTHENTICATION_FAILED": parse("hunter3", "sasl=scram-sha-512&tls-ca="+file),
		"UNSUPPORTED_SASL_MECHANISM": parse("hunter2", "sasl=scram-sha-256&tls-ca="+file),
		"unknown authority":          parse("hunter2", "sasl=plain&tls=true"),
	} {
		_, readErr := count(a)
		for _, err := range []error{readErr, put(a)} {
			require.ErrorContains(t, err, want)
			require.NotContains(t, err.Error(), "hunter")
			require.NoError(t, ctx.Err())
		}
	}
}
