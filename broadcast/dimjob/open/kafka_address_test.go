package open

import (
	"crypto/tls"
	"net/url"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/dimflow/dimflow/internal/testenv"
)

func TestKafkaAddress(t *testing.T) {
	a, err := parseKafka("source", "kafka://one:9093,two,[::1],[::1]:9094/topic_db/?group=dim%20app")
	require.NoError(t, err)
	require.Equal(t, kafkaAddress{brokers: []string{"one:9093", "two:9092", "[::1]:9092", "[::1]:9094"}, topic: "topic_db", group: "dim app"}, a)
}

func TestKafkaAddressOptions(t *testing.T) {
	ca := testenv.Certificate(t)
	option := func(query string, name any) any {
		a, err := parseKafka("source", "kafka://us%40er:p@ss%2F:+@host/t?"+query)
		require.NoError(t, err)
		client, err := kgo.NewClient(a.options...) // It connects to nothing until it is used.
		require.NoError(t, err)
		defer client.Close()
		return client.OptValue(name)
	}

	_, login, err := option("sasl=plain", kgo.SASL).([]sasl.Mechanism)[0].Authenticate(t.Context(), "")
	require.NoError(t, err)
	require.Equal(t, "\x00us@er\x00p@ss/:+", string(login))
	for _, name := range []string{"SCRAM-SHA-256", "SCRAM-SHA-512"} {
		require.Equal(t, name, option("sasl="+name, kgo.SASL).([]sasl.Mechanism)[0].Name())
	}
	require.Nil(t, option("sasl=plain&tls=false", kgo.DialTLSConfig))
	require.Nil(t, option("sasl=plain&tls=true", kgo.DialTLSConfig).(*tls.Config).RootCAs)
	require.NotNil(t, option("sasl=plain&tls-ca="+url.QueryEscape(ca), kgo.DialTLSConfig).(*tls.Config).RootCAs)
	require.Equal(t, 6*time.Second, option("sasl=plain&session-timeout=6s", kgo.SessionTimeout))
}

func TestKafkaAddressErrors(t *testing.T) {
	for address, want := range map[string]string{
		"kafka://host":                         "kafka://host:9092/topic",
		"kafka:host/t":                         "kafka://host:9092/topic",
		"kafka://u:hunter2/x@host/t":           "percent-encode",
		"kafka://u:hunter2?x@host/t":           "percent-encode",
		"kafka://u:hunter2/x?y@host/t":         "broker 1",
		"kafka://u:hunter2%@host/t?sasl=plain": "%25",
		"kafka://u:hunter2@host/t":             "sasl=plain",
		"kafka://host/t?sasl=plain":            "user:password@",
		"kafka://host,/t":                      "broker 2",
		"kafka://host:99999/t":                 "broker 1",
		"kafka://host/t?password=hunter2":      "unknown",
		"kafka://host/t?group=a&group=b":       "repeated",
		"kafka://host/t?group=":                "empty",
		"kafka://host/t?hunter2%":              "name=value",
		"kafka://host/t?tls=maybe":             "tls must be",
		"kafka://host/t?tls-ca=missing.pem":    "tls-ca",
		"kafka://host/t?session-timeout=6000":  "such as 10s",
	} {
		_, err := parseKafka("source", address)
		require.ErrorContains(t, err, want, address)
		require.NotContains(t, err.Error(), "hunter2")
	}
}
