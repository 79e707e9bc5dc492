package bench

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/unstale/unstale/consumer"
	"github.com/unstale/unstale/producer"
)

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %+v, want %+v", what, got, want)
	}
}

func TestPercentileIsAlwaysOneOfTheValues(t *testing.T) {
	for _, c := range []struct {
		values  []int
		p, want int
	}{
		{nil, 50, 0},
		{[]int{7}, 99, 7},
		{[]int{3, 1, 2}, 0, 1},
		{[]int{3, 1, 2}, 50, 2},
		{[]int{4, 1, 3, 2}, 50, 3},
		{[]int{3, 1, 2}, 100, 3},
	} {
		equal(t, fmt.Sprint(c), Percentile(c.values, c.p), c.want)
	}
}

func TestMediansKeepEveryLoss(t *testing.T) {
	equal(t, "latency", medianLatency([]Latency{
		{P50: 1, P99: 30, Commit: 200, CommitP99: 1000, Rate: 30, Lost: 1},
		{P50: 2, P99: 10, Commit: 900, CommitP99: 9000, Rate: 30},
		{P50: 9, P99: 20, Commit: 100, CommitP99: 2000, Rate: 90, Lost: 4},
	}), Latency{P50: 2, P99: 20, Commit: 200, CommitP99: 2000, Rate: 50, Lost: 5})
	equal(t, "drain", MedianDrain([]Drain{{9, 1}, {1, 0}, {2, 2}}), Drain{KeysPerSecond: 2, Lost: 3})
}

func TestLatencyLeavesOutTheLeadInAndTheLostKeys(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		now := time.Now()
		l := load{
			keys:    []string{"waking", "quick", "slow", "lost"},
			slot:    leadIn,
			sent:    []time.Time{now, now, now, now},
			commits: []time.Duration{4, 3, 2, 1},
			took:    2 * time.Second,
		}
		seen := &sightings{at: map[string]time.Time{}}
		seen.add([]string{"quick"}, now.Add(10))
		seen.add([]string{"slow"}, now.Add(20))
		seen.add([]string{"waking", "quick"}, now.Add(900)) // and the second delete of another
		sighted := l.awaitSightings(t.Context(), seen, time.Minute)
		equal(t, "latency", l.latency(seen, sighted), Latency{P50: 20, P99: 20, Commit: 3, CommitP99: 4, Rate: 2, Lost: 1})
	})
}

func TestSuiteRunsInOrderAndStopsAtTheFirstError(t *testing.T) {
	all := strings.Fields("70/1000 2000 1000 1000 200 200 30/1 30/1 70/1000 70/1000")
	broken := errors.New("broken")
	for failing := 1; failing <= len(all)+1; failing++ {
		var ran []string
		steps := 0
		round := func(what string) error {
			ran = append(ran, what)
			if len(ran) == failing {
				return broken
			}
			return nil
		}
		s := suite{
			Plan:    Plan{Rounds: 2, Backlog: 30, Bulk: 70},
			step:    func(string) { steps++ },
			latency: func(rate int) (Latency, error) { return Latency{Lost: 1}, round(fmt.Sprint(rate)) },
			drain:   func(n, each int) (Drain, error) { return Drain{Lost: 1}, round(fmt.Sprint(n, "/", each)) },
		}
		result, err := s.run()
		equal(t, "rounds", fmt.Sprint(ran), fmt.Sprint(all[:min(failing, len(all))]))
		equal(t, "failed", errors.Is(err, broken), failing <= len(all))
		equal(t, "lost", result.Lost(), len(ran))
		if err == nil {
			equal(t, "steps", steps, s.Steps())
		}
	}
}

func TestLongKeysShortenAPipeline(t *testing.T) {
	for keyBytes, want := range map[int]int{0: 5000, 838: 5000, 839: 4999, 1 << 20: 4, 8 << 20: 1} {
		equal(t, fmt.Sprint(keyBytes), (&Rig{KeyBytes: keyBytes}).pipelineLength(), want)
	}
}

func TestATrialNeverUsesTheUsersTopicsOrGroup(t *testing.T) {
	topics := producer.Kafka{TopicPrefix: "live", DeletesTopic: "a", DelayedTopic: "b", FailedTopic: "c"}
	own := &ownQueue{config: ownTopics(topics, "own")}
	cfg := (&trial{name: "own", queue: own, on: Servers{Consumer: consumer.Config{Kafka: topics, Group: "live"}}}).consumerConfig()
	equal(t, "group and prefix", cfg.Group+" "+cfg.Kafka.TopicPrefix, "own own")
	equal(t, "topics", cfg.Kafka.DeletesTopic+cfg.Kafka.DelayedTopic+cfg.Kafka.FailedTopic, "")
}
