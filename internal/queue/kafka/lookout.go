package kafka

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/unstale/unstale/internal/queue"
)

const (
	// maxAlone covers both topics at twice their usual number of partitions.
	maxAlone = 16
	// roundWait is the longest round. A reader's own fetch waits as long, which covers the time until its first round.
	roundWait = 250 * time.Millisecond
	// forgetAfter ends the watch on a place that nobody asks for.
	forgetAfter = 3 * fetchWait
)

// lookout watches the ends of quiet partitions, in rounds of one fetch for each broker and isolation.
// It hands over no records. When there are some, their reader fetches them itself.
type lookout struct {
	client *Client

	mu      sync.Mutex
	watches map[reading]*watch
	// running has the routes whose rounds are being made, each by a goroutine of rounds.
	running map[route]bool
	rounds  sync.WaitGroup
}

// route is what the places of one round have in common.
type route struct {
	leader    int
	isolation isolation
}

// watch is on one place. The lookout's mu guards it.
type watch struct {
	place
	route route
	// begun is true from its first round.
	begun bool
	asked time.Time
	// empty is the last answer that showed nothing to read, and confirmed is when that came.
	empty     *kmsg.FetchResponseTopicPartition
	confirmed time.Time
	// over is closed when the reader must fetch for itself. Err is then set if the round failed.
	over  chan struct{}
	ended bool
	err   error
}

func (w *watch) end(err error) {
	w.ended = true
	w.err = err
	close(w.over)
}

func newLookout(c *Client) *lookout {
	return &lookout{client: c, watches: map[reading]*watch{}, running: map[route]bool{}}
}

func (l *lookout) closed() bool { return l.client.sockets.open.Err() != nil }

// awaitRounds waits for the last rounds, once the client's sockets are closed.
func (l *lookout) awaitRounds() {
	l.mu.Lock()
	clear(l.watches) // the lock also waits for an add that saw the sockets open
	l.mu.Unlock()
	l.rounds.Wait()
}

// add has a place watched from the next round on, if its leader is known.
func (l *lookout) add(ctx context.Context, at place) {
	leader, known := l.client.leaderOf(ctx, at.Partition)
	l.mu.Lock()
	defer l.mu.Unlock()
	old := l.watches[at.reading]
	if !known || l.closed() || (old != nil && old.place == at) {
		return
	}
	r := route{leader: leader, isolation: at.isolation}
	l.watches[at.reading] = &watch{place: at, route: r, asked: time.Now(), over: make(chan struct{})}
	if !l.running[r] {
		l.running[r] = true
		l.rounds.Go(func() { l.makeRounds(r) })
	}
}

// wait returns an empty answer if the place was watched for a while, and nothing came.
// If it has no outcome, the caller must fetch for itself.
func (l *lookout) wait(ctx context.Context, at place) (_ *kmsg.FetchResponseTopicPartition, hasOutcome bool, _ error) {
	w := l.find(at)
	if w == nil {
		return nil, false, nil
	}
	select {
	case <-w.over:
	case <-time.After(fetchWait):
	case <-ctx.Done():
		return nil, true, ctx.Err()
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	if !w.ended && time.Since(w.confirmed) < fetchWait {
		return w.empty, true, nil
	}
	if l.watches[at.reading] == w {
		delete(l.watches, at.reading)
	}
	if w.err != nil {
		return nil, true, failure("fetch "+at.String(), w.err)
	}
	return nil, false, nil
}

// find returns nil unless a round has had the place.
func (l *lookout) find(at place) *watch {
	l.mu.Lock()
	defer l.mu.Unlock()
	w := l.watches[at.reading]
	if w == nil || w.place != at || !w.begun {
		return nil
	}
	w.asked = time.Now()
	return w
}

// makeRounds goes on until the route has nothing to watch.
func (l *lookout) makeRounds(r route) {
	for {
		watches := l.beginRound(r)
		if len(watches) == 0 {
			return
		}
		places := make([]place, len(watches))
		for i, w := range watches {
			places[i] = w.place
		}
		req := fetchRequest(roundWait, 1, places...)
		res, err := l.client.fetchOnce(l.client.sockets.open, places[0].Partition, req, wholeAnswer)
		l.endRound(watches, res, err)
	}
}

// beginRound returns the route's watches, by topic. With none, its rounds are over.
func (l *lookout) beginRound(r route) (watches []*watch) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for key, w := range l.watches {
		switch {
		case time.Since(w.asked) > forgetAfter:
			delete(l.watches, key)
		case w.route == r && !w.ended:
			w.begun = true
			watches = append(watches, w)
		}
	}
	l.running[r] = len(watches) > 0
	slices.SortFunc(watches, func(a, b *watch) int { return cmp.Compare(a.Topic, b.Topic) })
	return watches
}

// endRound ends each watch, unless the answer shows that its place still has nothing to read.
func (l *lookout) endRound(watches []*watch, res *kmsg.FetchResponse, err error) {
	answers := map[queue.Partition]kmsg.FetchResponseTopicPartition{}
	if err == nil && res.ErrorCode == 0 {
		for _, topic := range res.Topics {
			for _, answer := range topic.Partitions {
				answers[queue.Partition{Topic: topic.Topic, ID: int(answer.Partition)}] = answer
			}
		}
	}

	l.mu.Lock()
	defer l.mu.Unlock()
	for _, w := range watches {
		answer, answered := answers[w.Partition]
		if !answered || !w.isEndOf(&answer) {
			w.end(err)
			continue
		}
		answer.RecordBatches = nil // it is empty, but shares the memory of another partition's batch
		w.empty = &answer
		w.confirmed = time.Now()
	}
}
