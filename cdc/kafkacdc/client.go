package kafkacdc

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"regexp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/dimflow/dimflow/cdc"
)

const (
	requestTimeout = 10 * time.Second
	closeTimeout   = 3 * time.Second

	// How long a topic may seem to be missing.
	newTopicPatience     = 3 * time.Second  // it may have been created a moment ago
	orderedTopicPatience = 10 * time.Second // the broker may be creating it
	knownTopicPatience   = 30 * time.Second // it was there, and a broker may be starting
)

const topicNameRule = "must be 1 to 249 letters, digits, dots, hyphens and underscores"

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)

// endpoint is what the configs have in common.
type endpoint struct {
	brokers []string
	topic   string
	options []kgo.Opt
	retry   cdc.RetryPolicy
	logger  *slog.Logger
}

func (e *endpoint) init(config string) error {
	if err := e.initBrokers(config); err != nil {
		return err
	}
	if e.logger = e.logger.With("topic", e.topic); !topicName.MatchString(e.topic) {
		return fmt.Errorf("kafkacdc: %s.Topic %s", config, topicNameRule)
	}
	return nil
}

func (e *endpoint) initBrokers(config string) error {
	e.brokers, e.options = slices.Clone(e.brokers), slices.Clone(e.options)
	e.logger = cmp.Or(e.logger, slog.New(slog.DiscardHandler))
	if len(e.brokers) == 0 || slices.Contains(e.brokers, "") {
		return fmt.Errorf("kafkacdc: %s.Brokers must list at least one host:port, and no empty one", config)
	}
	return nil
}

// client is a franz-go client that closes promptly even in an outage.
type client struct {
	*kgo.Client
	abort context.CancelFunc
}

// newClient lets the user's options replace the defaults, but not the fixed ones.
func (e *endpoint) newClient(defaults, fixed []kgo.Opt) (*client, error) {
	ctx, abort := context.WithCancel(context.Background())
	common := []kgo.Opt{
		kgo.ClientID("dimflow"),
		kgo.DisableClientMetrics(),
		kgo.MetadataMinAge(250 * time.Millisecond),
		kgo.MetadataMaxAge(30 * time.Second),
		kgo.RetryBackoffFn(func(fails int) time.Duration { return time.Duration(min(max(fails, 1), 10)) * 100 * time.Millisecond }),
		kgo.AlwaysRetryEOF(), // A load balancer accepts and hangs up while its broker is down.
		kgo.RetryTimeoutFn(retryTimeout),
	}
	c, err := kgo.NewClient(slices.Concat(common, defaults, e.options, fixed, []kgo.Opt{kgo.SeedBrokers(e.brokers...), kgo.WithContext(ctx)})...)
	if err != nil {
		abort()
		return nil, fmt.Errorf("kafkacdc: Brokers or Options: %w", err)
	}
	return &client{Client: c, abort: abort}, nil
}

// retryTimeout is how long franz-go retries in silence, before the retry policy
// takes over. To give up on the group's requests would cost a rebalance.
func retryTimeout(request int16) time.Duration {
	switch kmsg.Key(request) {
	case kmsg.Heartbeat, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.OffsetFetch:
		return 15 * time.Second
	default:
		return time.Second
	}
}

func (c *client) close() {
	defer time.AfterFunc(closeTimeout, c.abort).Stop()
	c.Close()
	c.abort()
}

// request runs f under the retry policy, with a deadline on each attempt. f
// marks the errors that may pass, usually by classify.
func (e *endpoint) request(ctx context.Context, what string, f func(context.Context) error) error {
	return e.retry.Do(ctx, e.logger, what, func() error {
		ctx, cancel := context.WithTimeout(ctx, requestTimeout)
		defer cancel()
		return f(ctx)
	})
}

// classify marks a request's error as retryable unless it is known to last.
func classify(err error) error {
	if refusal, ok := errors.AsType[*kerr.Error](err); ok && !refusal.Retriable && !isMembership(err) {
		return err
	}
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	_, notTLS := errors.AsType[tls.RecordHeaderError](err)
	if untrusted || notTLS {
		return err
	}
	return cdc.Retryable(err)
}

// isMembership reports whether err passes once the group has settled.
func isMembership(err error) bool { return isExpelled(err) || errors.Is(err, kerr.RebalanceInProgress) }

func isExpelled(err error) bool {
	return errors.Is(err, kerr.UnknownMemberID) || errors.Is(err, kerr.IllegalGeneration)
}

// unknownTopicError says which of several topics a broker does not know.
type unknownTopicError string

func (e unknownTopicError) Error() string { return "the broker does not know topic " + string(e) }
func (unknownTopicError) Unwrap() error   { return kerr.UnknownTopicOrPartition }

// missingTopic tells a topic that is missing from one that a broker has yet to hear of.
type missingTopic struct {
	patience time.Duration
	since    time.Time
}

// classify is the package's classify, but ends the retries for a missing topic.
func (a *missingTopic) classify(topic string, err error) error {
	if !errors.Is(err, kerr.UnknownTopicOrPartition) {
		if a.since = (time.Time{}); err == nil {
			a.patience = knownTopicPatience
		}
		return classify(err)
	}
	if a.since.IsZero() {
		a.since = time.Now()
	}
	if unknown, named := errors.AsType[unknownTopicError](err); named {
		topic = string(unknown)
	}
	err = fmt.Errorf("topic %s does not exist: check its name, or create it", topic)
	if time.Since(a.since) < a.patience {
		return cdc.Retryable(err)
	}
	return err
}
