package kafkacdc

import (
	"context"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// feedbackGuard keeps records out of a source's own topics, where they would stop every
// reader. A cluster goes by many addresses, so it is told by its id. The zero value allows all.
type feedbackGuard struct {
	source endpoint
	read   topics
}

func newFeedbackGuard(source *Source) feedbackGuard {
	if source == nil {
		return feedbackGuard{}
	}
	return feedbackGuard{source.endpoint, source.topics}
}

func (g *feedbackGuard) check(ctx context.Context, target *endpoint, topic string) error {
	if !slices.Contains(g.read, topic) {
		return nil
	}
	from, err := g.source.clusterID(ctx)
	if err != nil {
		return err
	}
	if to, err := target.clusterID(ctx); err != nil || to != from {
		return err
	}
	return fmt.Errorf("a fact rule writes topic %s, which the job reads: give it another sink_table", topic)
}

func (e *endpoint) clusterID(ctx context.Context) (id string, err error) {
	c, err := e.newClient(nil, nil)
	if err != nil {
		return "", err
	}
	defer c.close()
	err = e.request(ctx, "reach Kafka", func(ctx context.Context) error {
		metadata, err := kadm.NewClient(c.Client).BrokerMetadata(ctx)
		id = metadata.Cluster
		return classify(err)
	})
	return id, err
}
