package dimcache

import (
	"context"
	"errors"
	"fmt"

	"github.com/dimflow/dimflow/cdc"
)

// shards are Redis's primaries. A single server is one.
type shards struct {
	tags   []string              // for each, a hash tag of a slot that it has
	bySlot *[clusterSlots]uint16 // nil for a single server
}

func (s shards) of(slot uint16) uint16 {
	if s.bySlot == nil {
		return 0
	}
	return s.bySlot[slot%clusterSlots]
}

func (s *server) shards(ctx context.Context) (shards, error) {
	if !s.cluster {
		return shards{tags: []string{"0"}}, nil
	}
	ranges, err := s.do(ctx, s.client.B().ClusterSlots().Build())[0].ToArray()
	if err != nil {
		return shards{}, redisError(err)
	}
	found, numbers := shards{bySlot: new([clusterSlots]uint16)}, map[string]uint16{}
	for _, r := range ranges {
		fields, _ := r.ToArray() // the first slot, the last, the primary, its replicas
		if len(fields) < 3 {
			continue
		}
		first, _ := fields[0].AsInt64()
		last, _ := fields[1].AsInt64()
		primary := fields[2].String()
		number, seen := numbers[primary]
		if !seen {
			// A range's ends are the slots that move first.
			number, found.tags = uint16(len(found.tags)), append(found.tags, slotTag(uint16((first+last)/2%clusterSlots)))
			numbers[primary] = number
		}
		for slot := first; slot <= last; slot++ {
			found.bySlot[slot%clusterSlots] = number
		}
	}
	if len(found.tags) == 0 {
		return shards{}, refusal("CLUSTERDOWN")
	}
	return found, nil
}

func (s *server) primaries(ctx context.Context) ([]*server, error) {
	if err := s.usable(); err != nil {
		return nil, err
	}
	if !s.cluster {
		return []*server{s}, nil
	}
	// Only a command with a key makes rueidis learn of a failover.
	shards, err := s.shards(ctx)
	if err != nil {
		return nil, err
	}
	for _, tag := range shards.tags {
		if err := s.exec(ctx, s.client.B().Exists().Key(sideKey(tag)).Build()); err != nil {
			return nil, err
		}
	}
	var nodes []*server
	for _, client := range s.client.Nodes() {
		node := newServer(client, s.timeout)
		hello, err := node.do(ctx, client.B().Hello().Build())[0].AsMap()
		// A dead replica must not stop us; the count below decides.
		if err != nil && errors.Is(redisError(err), refusal("ERR")) {
			return nil, errors.New("a node refused HELLO: a cluster must be Redis 6.2 or later")
		}
		if role := hello["role"]; role.IsString() {
			if name, _ := role.ToString(); name == "master" {
				nodes = append(nodes, node)
			}
		}
	}
	if len(nodes) < len(shards.tags) {
		return nil, cdc.Retryable(fmt.Errorf("only %d of Redis's %d primaries answered", len(nodes), len(shards.tags)))
	}
	return nodes, nil
}
