package open

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sasl/plain"
	"github.com/twmb/franz-go/pkg/sasl/scram"

	"github.com/dimflow/dimflow/internal/conn/tlsparams"
)

// kafkaAddress is kafka://user:password@host:9092,host2:9092/topic?group=name.
type kafkaAddress struct {
	brokers      []string
	topic, group string
	options      []kgo.Opt
}

var errKafkaForm = errors.New("write it as kafka://host:9092/topic?group=name, and percent-encode any / ? or # in a password")

var kafkaParameters = append([]string{"group", "session-timeout", "rebalance-timeout", "sasl"}, tlsparams.Names()...)

// parseKafka does not use url.Parse, which takes only one host and quotes its
// input. No error quotes the address either: a password with an unescaped
// character may have spilled into any part of it.
func parseKafka(setting, address string) (kafkaAddress, error) {
	a, err := splitKafka(address)
	if a.topic == "" {
		err = errKafkaForm
	}
	if err != nil {
		return kafkaAddress{}, invalid(setting, ": bad Kafka address: %w", err)
	}
	return a, nil
}

func splitKafka(address string) (a kafkaAddress, err error) {
	scheme, rest, _ := strings.Cut(address, "://")
	rest, rawQuery, _ := strings.Cut(rest, "?")
	hosts, topic, _ := strings.Cut(rest, "/")
	a.topic = strings.TrimSuffix(topic, "/")
	if !strings.EqualFold(scheme, "kafka") || strings.ContainsAny(a.topic, "/@#") {
		return a, errKafkaForm
	}
	var credentials string
	if at := strings.LastIndexByte(hosts, '@'); at >= 0 {
		credentials, hosts = hosts[:at], hosts[at+1:]
	}
	if a.brokers, err = kafkaBrokers(hosts); err != nil {
		return a, err
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return a, errors.New("its parameters must be name=value pairs, joined by & and percent-encoded")
	}
	for name, values := range query {
		if !slices.Contains(kafkaParameters, name) || len(values) > 1 || values[0] == "" {
			return a, fmt.Errorf("a parameter is unknown, repeated or empty; they are %s", strings.Join(kafkaParameters, ", "))
		}
	}
	a.group = query.Get("group")
	err = cmp.Or(a.addSASL(credentials, query.Get("sasl")), a.addTLS(query), a.addTimeouts(query))
	return a, err
}

// topics returns those of a source, which may have several.
func (a *kafkaAddress) topics() []string {
	return strings.Split(strings.ReplaceAll(a.topic, " ", ""), ",")
}

func kafkaBrokers(hosts string) (brokers []string, err error) {
	for broker := range strings.SplitSeq(hosts, ",") {
		broker = strings.TrimSpace(broker)
		if !strings.Contains(broker, ":") || strings.HasSuffix(broker, "]") {
			broker += ":9092"
		}
		host, port, _ := net.SplitHostPort(broker)
		if n, err := strconv.ParseUint(port, 10, 16); err != nil || n == 0 || host == "" {
			return nil, fmt.Errorf("broker %d is not host or host:port", len(brokers)+1)
		}
		brokers = append(brokers, broker)
	}
	return brokers, nil
}

func (a *kafkaAddress) addSASL(credentials, mechanism string) error {
	if credentials == "" && mechanism == "" {
		return nil
	}
	rawUser, rawPassword, _ := strings.Cut(credentials, ":")
	user, userErr := url.PathUnescape(rawUser)
	password, passwordErr := url.PathUnescape(rawPassword)
	if userErr != nil || passwordErr != nil || user == "" || password == "" {
		return errors.New("SASL needs user:password@ before the brokers, with any % written as %25")
	}
	// There is no default, as PLAIN would send a password meant for SCRAM in the clear.
	switch strings.ToLower(mechanism) {
	case "plain":
		a.options = append(a.options, kgo.SASL(plain.Auth{User: user, Pass: password}.AsMechanism()))
	case "scram-sha-256":
		a.options = append(a.options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha256Mechanism()))
	case "scram-sha-512":
		a.options = append(a.options, kgo.SASL(scram.Auth{User: user, Pass: password}.AsSha512Mechanism()))
	default:
		return errors.New("with a user, add sasl=plain, sasl=scram-sha-256 or sasl=scram-sha-512")
	}
	return nil
}

func (a *kafkaAddress) addTLS(query url.Values) error {
	config, err := tlsparams.Config(query)
	if config != nil {
		a.options = append(a.options, kgo.DialTLSConfig(config))
	}
	return err
}

func (a *kafkaAddress) addTimeouts(query url.Values) error {
	for name, option := range map[string]func(time.Duration) kgo.GroupOpt{
		"session-timeout": kgo.SessionTimeout, "rebalance-timeout": kgo.RebalanceTimeout,
	} {
		if !query.Has(name) {
			continue
		}
		timeout, err := time.ParseDuration(query.Get(name))
		if err != nil || timeout <= 0 {
			return fmt.Errorf("%s must be a duration, such as 10s", name)
		}
		a.options = append(a.options, option(timeout))
	}
	return nil
}
