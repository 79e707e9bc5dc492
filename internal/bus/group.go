package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/segmentio/kafka-go"
)

const (
	sessionTimeout = 6 * time.Second // the least that a broker allows by default
	leaveTimeout   = 2 * time.Second
)

// Generation is a member's share of the deletes and delayed topics, until the next rebalance.
type Generation struct {
	Member     string
	Partitions []Partition

	bus *Bus
	gen *kafka.Generation
}

// Commit stores offsets. It still works for a moment after the generation's context has ended.
func (g Generation) Commit(ctx context.Context, commits map[Partition]Commit) error {
	return g.bus.commit(ctx, kafka.OffsetCommitRequest{GroupID: g.gen.GroupID, GenerationID: int(g.gen.ID), MemberID: g.Member}, commits)
}

// Join takes part in group until ctx ends, joining fails or work returns an
// error. It calls work for each generation; when work returns nil early, the
// group rebalances. Each time it joins, it tells the other members announce's result.
func (b *Bus) Join(ctx context.Context, group string, announce func() []byte, work func(context.Context, Generation) error) error {
	sockets := newSockets(b.cfg.TLS)
	defer sockets.close()
	cg, err := kafka.NewConsumerGroup(kafka.ConsumerGroupConfig{
		ID:                group,
		Brokers:           b.brokers(),
		Dialer:            &kafka.Dialer{ClientID: clientID, DialFunc: sockets.dial, Timeout: dialTimeout, SASLMechanism: b.cfg.SASL},
		Topics:            []string{b.Deletes, b.Delayed},
		GroupBalancers:    []kafka.GroupBalancer{balancer{announce: announce}},
		HeartbeatInterval: 500 * time.Millisecond,
		SessionTimeout:    sessionTimeout,
		RebalanceTimeout:  sessionTimeout,
		JoinGroupBackoff:  time.Second,
		Timeout:           3 * time.Second,
	})
	if err != nil {
		return err
	}
	defer func() {
		defer time.AfterFunc(leaveTimeout, sockets.close).Stop()
		_ = cg.Close() // it never fails
	}()
	for {
		gen, err := cg.Next(ctx)
		if errors.Is(err, kafka.RebalanceInProgress) {
			continue
		}
		if err != nil {
			b.broker.Add(1) // kafka-go would keep asking the first broker, even a frozen one
			return fmt.Errorf("join group %s: %w", group, err)
		}
		if err := b.generation(ctx, gen, work); err != nil {
			return err
		}
	}
}

func (b *Bus) generation(ctx context.Context, gen *kafka.Generation, work func(context.Context, Generation) error) error {
	g := Generation{Member: gen.MemberID, bus: b, gen: gen}
	for topic, assignments := range gen.Assignments {
		for _, a := range assignments {
			g.Partitions = append(g.Partitions, Partition{topic, a.ID})
		}
	}
	done := make(chan error, 1)
	gen.Start(func(genCtx context.Context) {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		defer context.AfterFunc(genCtx, cancel)()
		done <- work(ctx, g)
	})
	return <-done
}

type balancer struct {
	kafka.RoundRobinGroupBalancer
	announce func() []byte
}

func (b balancer) UserData() ([]byte, error) { return b.announce(), nil }

// Member is a live member of a group.
type Member struct {
	ID, Host   string
	Announced  []byte
	Partitions []Partition
}

// ErrRebalancing is the error for a group whose members are not settled.
var ErrRebalancing = errors.New("the group is rebalancing")

// Members lists the members of group.
func (b *Bus) Members(ctx context.Context, group string) ([]Member, error) {
	res, err := b.client.DescribeGroups(ctx, &kafka.DescribeGroupsRequest{GroupIDs: []string{group}})
	if err != nil {
		return nil, fmt.Errorf("describe group %s: %w", group, err)
	}
	var members []Member
	for _, g := range res.Groups {
		if g.GroupState == "PreparingRebalance" || g.GroupState == "CompletingRebalance" {
			return nil, ErrRebalancing
		}
		if g.Error != nil {
			return nil, fmt.Errorf("describe group %s: %w", group, g.Error)
		}
		for _, m := range g.Members {
			member := Member{ID: m.MemberID, Host: m.ClientHost, Announced: m.MemberMetadata.UserData}
			for _, t := range m.MemberAssignments.Topics {
				for _, id := range t.Partitions {
					member.Partitions = append(member.Partitions, Partition{t.Topic, id})
				}
			}
			members = append(members, member)
		}
	}
	return members, nil
}
