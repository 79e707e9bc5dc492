package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/event"
)

// item is one argument on its way to an answer.
type item[K comparable, V any] struct {
	arg   K
	key   string
	tags  []string
	watch watch // for the local tier, from before the read

	// What the last read saw. Found is of no kind unless it is valid under the tags.
	reached bool
	head    []byte
	found   entry
	// queued counts the reads in a row that timed out while Redis answered others.
	queued int

	// stamp is what the value may be stored under, if stamped.
	stamp   uint64
	stamped bool
	// mine is the head of the lease or the claim that this item has put in the key.
	mine []byte

	done  bool
	value V
	err   error
	// unstored is true if Redis failed to take what was loaded.
	unstored bool
	// encoded is the value's bytes, if it has any.
	encoded []byte
}

func (l *Loader[K, V]) newItem(arg K) (*item[K, V], error) {
	if l.Valid != nil && !l.Valid(arg) {
		l.counts.turnedAway.Add(1)
		return nil, ErrNotFound
	}
	it := &item[K, V]{arg: arg, key: l.Key(arg)}
	if l.Tags != nil {
		it.tags = l.Tags(arg)
	}
	// What no writer can invalidate must not be stored.
	if err := (event.Event{Keys: []string{it.key}, Prefixes: it.tags}).Validate(); err != nil {
		return nil, fmt.Errorf("cache: Key and Tags must give 1 to %d bytes: %w", event.MaxKeyBytes, event.ErrInvalidKey)
	}
	return it, nil
}

func unfinished[K comparable, V any](items []*item[K, V]) []*item[K, V] {
	return slices.DeleteFunc(items, func(it *item[K, V]) bool { return it.done })
}

// read gets the items' keys and tags in one round trip, and finishes those that hold a valid value.
func (l *Loader[K, V]) read(ctx context.Context, items []*item[K, V]) {
	var replies []*redis.StringCmd
	var tags map[string]*redis.StringCmd
	var err error
	if !l.Client.bypass.Load() {
		if replies, tags, err = l.fetch(ctx, items); err != nil && !errors.Is(ctx.Err(), context.Canceled) {
			l.counts.redisErrors.Add(1)
		}
	}
	queued := errors.Is(err, errQueued)
	for i, it := range items {
		if it.queued++; !queued {
			it.queued = 0
		}
		if it.reached, it.head, it.found = false, nil, (entry{}); replies != nil {
			l.interpret(it, replies[i], tags)
		}
	}
}

func (l *Loader[K, V]) fetch(ctx context.Context, items []*item[K, V]) ([]*redis.StringCmd, map[string]*redis.StringCmd, error) {
	replies := make([]*redis.StringCmd, len(items))
	for i, it := range items {
		replies[i] = redis.NewStringCmd(ctx, "get", it.key)
	}
	var tags map[string]*redis.StringCmd
	if l.Tags != nil {
		tags = map[string]*redis.StringCmd{}
		for _, tag := range tagsOf(items) {
			tags[tag] = redis.NewStringCmd(ctx, "get", tag)
		}
	}
	err := l.Client.redis.call(ctx, len(replies)+len(tags), func(ctx context.Context, rdb redis.UniversalClient) error {
		if len(replies)+len(tags) == 1 {
			return rdb.Process(ctx, replies[0])
		}
		pipe := rdb.Pipeline()
		for _, reply := range replies {
			_ = pipe.Process(ctx, reply) // it only queues
		}
		for _, reply := range tags {
			_ = pipe.Process(ctx, reply)
		}
		_, err := pipe.Exec(ctx)
		return err
	})
	if !answered(err) {
		return nil, nil, err
	}
	return replies, tags, nil
}

func (l *Loader[K, V]) interpret(it *item[K, V], reply *redis.StringCmd, tags map[string]*redis.StringCmd) {
	data, err := reply.Bytes()
	if err != nil {
		if it.reached = errors.Is(err, redis.Nil); redis.HasErrorPrefix(err, "WRONGTYPE") {
			it.reached = true
			l.counts.corrupt.Add(1)
		} else if !it.reached {
			l.counts.redisErrors.Add(1)
		}
		return
	}
	it.reached, it.head = true, headOf(data)
	found := parseEntry(data)
	if found.kind == nothing {
		l.counts.corrupt.Add(1)
		return
	}
	if stamp, known := stampOf(it.tags, func(tag string) string { return tags[tag].Val() }); !known || stamp != found.stamp {
		return
	}
	switch found.kind {
	case absent:
		it.done, it.err = true, ErrNotFound
	case present:
		value, err := l.codec.Decode(found.payload)
		if err != nil {
			l.counts.corrupt.Add(1)
			return
		}
		it.done, it.value, it.encoded = true, value, found.payload
	}
	it.found = found
}
