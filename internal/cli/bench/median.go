package bench

import (
	"slices"
	"time"
)

// Percentile sorts values, and returns the one that p percent of them lie below.
func Percentile[T ~int64 | ~int | ~float64](values []T, p int) T {
	if len(values) == 0 {
		return 0
	}
	slices.Sort(values)
	rank := len(values) * p / 100
	return values[min(rank, len(values)-1)]
}

// medianOf returns the median of one figure of the rounds.
func medianOf[Round any, T time.Duration | float64](rounds []Round, figure func(Round) T) T {
	values := make([]T, len(rounds))
	for i, round := range rounds {
		values[i] = figure(round)
	}
	return Percentile(values, 50)
}

// medianLatency takes the median of each time, the mean rate, and the sum of the losses.
func medianLatency(rounds []Latency) Latency {
	median := Latency{
		P50:       medianOf(rounds, func(l Latency) time.Duration { return l.P50 }),
		P99:       medianOf(rounds, func(l Latency) time.Duration { return l.P99 }),
		Commit:    medianOf(rounds, func(l Latency) time.Duration { return l.Commit }),
		CommitP99: medianOf(rounds, func(l Latency) time.Duration { return l.CommitP99 }),
	}
	for _, round := range rounds {
		median.Rate += round.Rate / float64(len(rounds))
		median.Lost += round.Lost
	}
	return median
}

// MedianDrain takes the median rate, and the sum of the losses.
func MedianDrain(rounds []Drain) Drain {
	median := Drain{KeysPerSecond: medianOf(rounds, func(d Drain) float64 { return d.KeysPerSecond })}
	for _, round := range rounds {
		median.Lost += round.Lost
	}
	return median
}
