package bench

import (
	"context"
	"time"
)

// The standard workloads. Rates are in transactions a second.
const (
	lightRate   = 200
	busyRate    = 1000
	warmingRate = 2000
	// bulkRows is the number of rows in each transaction of the bulk workload.
	bulkRows = 1000
	// workloadCount is how many of them each round has.
	workloadCount = 4
)

// Plan sizes the four standard workloads.
type Plan struct {
	Rounds int
	// Length is that of each latency round.
	Length time.Duration
	// Backlog is a number of one-row transactions, and Bulk a number of rows, 1,000 in each transaction.
	Backlog, Bulk int
}

// Result is the median of each figure over the rounds, and all the keys that never went.
type Result struct {
	Light, Busy   Latency // at 200 and 1,000 transactions a second
	Backlog, Bulk Drain
	lostWarming   int
}

// Lost is the number of keys that were never deleted.
func (r Result) Lost() int {
	return r.lostWarming + r.Light.Lost + r.Busy.Lost + r.Backlog.Lost + r.Bulk.Lost
}

// Steps is how many times [Rig.Run] calls step.
func (p Plan) Steps() int { return workloadCount*p.Rounds + 1 }

// Run warms the system up and runs the plan. It names each step as it begins, and stops at the first error.
func (r *Rig) Run(ctx context.Context, s System, p Plan, step func(name string)) (Result, error) {
	latency := func(rate int) (Latency, error) { return r.Latency(ctx, s, rate, p.Length) }
	drain := func(n, perTransaction int) (Drain, error) { return r.Drain(ctx, s, n, perTransaction) }
	return suite{
		Plan:    p,
		step:    step,
		latency: latency,
		drain:   drain,
	}.run()
}

// suite is a plan, and the ways to measure one round of it.
type suite struct {
	Plan
	step    func(name string)
	latency func(rate int) (Latency, error)
	drain   func(n, perTransaction int) (Drain, error)
}

func (s suite) run() (result Result, err error) {
	result.lostWarming, err = s.warmUp()
	if err != nil {
		return result, err
	}
	result.Busy, err = s.latencyRounds("latency at 1,000 tx/s", busyRate)
	if err != nil {
		return result, err
	}
	result.Light, err = s.latencyRounds("latency at 200 tx/s", lightRate)
	if err != nil {
		return result, err
	}
	result.Backlog, err = s.drainRounds("backlog", s.Backlog, 1)
	if err != nil {
		return result, err
	}
	result.Bulk, err = s.drainRounds("bulk", s.Bulk, bulkRows)
	return result, err
}

func (s suite) warmUp() (lost int, err error) {
	s.step("warming up")
	drained, err := s.drain(s.Bulk, bulkRows)
	if err != nil {
		return drained.Lost, err
	}
	steady, err := s.latency(warmingRate)
	return drained.Lost + steady.Lost, err
}

func (s suite) latencyRounds(name string, rate int) (Latency, error) {
	rounds, err := repeat(s.Rounds, func() (Latency, error) {
		s.step(name)
		return s.latency(rate)
	})
	return medianLatency(rounds), err
}

func (s suite) drainRounds(name string, n, perTransaction int) (Drain, error) {
	rounds, err := repeat(s.Rounds, func() (Drain, error) {
		s.step(name)
		return s.drain(n, perTransaction)
	})
	return MedianDrain(rounds), err
}

// repeat runs n rounds, or up to the first that fails. That round's result is returned too.
func repeat[T any](n int, round func() (T, error)) ([]T, error) {
	var results []T
	for range n {
		result, err := round()
		results = append(results, result)
		if err != nil {
			return results, err
		}
	}
	return results, nil
}
