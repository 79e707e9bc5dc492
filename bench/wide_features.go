package main

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/internal/cli/bench"
	"github.com/unstale/unstale/internal/test/rig"
	"github.com/unstale/unstale/outbox"
)

// hashFields times a backlog of fields, in hashes of several sizes. Each hash has an outbox row.
func (l *lab) hashFields(ctx context.Context) error {
	return l.unstale(ctx, func(ctx context.Context, t *trial) error {
		for _, size := range []struct{ hashes, fields int }{{50_000, 1}, {200, 1000}, {2000, 1000}, {20, 100_000}} {
			took, lost, err := t.drainFields(ctx, t.Keys(size.hashes), rig.Numbered("field:", size.fields))
			if err != nil {
				return err
			}
			report(fmt.Sprintf("%d hashes of %d fields", size.hashes, size.fields),
				"%.0f fields/s, %d hashes left", float64(size.hashes*size.fields)/took.Seconds(), lost)
		}
		return nil
	})
}

// drainFields names every field of the hashes, so that each is gone with its last field.
func (t *trial) drainFields(ctx context.Context, hashes, fields []string) (took time.Duration, lost int, err error) {
	if err := errors.Join(t.warmFields(ctx, hashes, fields), t.Settle(ctx), t.Freeze()); err != nil {
		return 0, 0, err
	}
	record := func(ctx context.Context, tx *sql.Tx, hashes []string) (err error) {
		for _, hash := range hashes {
			err = errors.Join(err, outbox.AddFieldsSQL(ctx, tx, hash, fields...))
		}
		return err
	}
	commitErr := t.Commit(ctx, bench.System{Record: record}, hashes, max(1, 1000/len(fields)))
	start := time.Now()
	if err := errors.Join(commitErr, t.Thaw()); err != nil {
		return 0, 0, err
	}
	end, lost, err := t.AwaitGone(ctx, hashes)
	return end.Sub(start), lost, err
}

func (t *trial) warmFields(ctx context.Context, hashes, fields []string) error {
	client := redis.NewClient(&redis.Options{Addr: t.lab.redis.Addr()})
	defer func() { _ = client.Close() }()
	var pairs []string
	for _, field := range fields {
		pairs = append(pairs, field, "1")
	}
	for chunk := range slices.Chunk(hashes, max(1, 10_000/len(fields))) {
		pipe := client.Pipeline()
		for _, hash := range chunk {
			pipe.HSet(ctx, hash, pairs)
		}
		if _, err := pipe.Exec(ctx); err != nil {
			return err
		}
	}
	return nil
}

// severalCaches gives the keys to the first of several caches. Each of the others must still read every record.
func (l *lab) severalCaches(ctx context.Context) error {
	for _, caches := range []int{3, 16} {
		start := func(ctx context.Context, t *trial) error {
			const line = "  - {group: %s, redis_url: 'redis://%s/%d', prefixes: ['%[1]s:']}\n"
			config := "caches:\n" + fmt.Sprintf(line, t.name, l.redis.Addr(), 0)
			for db := 1; db < caches; db++ {
				config += fmt.Sprintf(line, fmt.Sprint(t.name, "_", db), l.redis.Addr(), db)
			}
			setting, err := t.writeConfig(config)
			if err != nil {
				return err
			}
			return startUnstale("UNSTALE_REDIS_URL=", "UNSTALE_GROUP=", setting)(ctx, t)
		}
		if err := l.try(ctx, l.redis.URL(), start, standardAs(fmt.Sprint(caches, " caches"))); err != nil {
			return err
		}
	}
	return nil
}

var servedAt = regexp.MustCompile(`addr=(\S+)`)

// page times a visit that looks at the servers, and one that shares that look.
func (l *lab) page(ctx context.Context) error {
	for _, partitions := range []int{4, 40, 200} {
		measure := func(ctx context.Context, t *trial) error {
			url := "http://" + servedAt.FindStringSubmatch(t.consumer.Log())[1] + "/"
			first, firstErr := timeVisit(ctx, url)
			next, nextErr := timeVisit(ctx, url)
			report(fmt.Sprintf("the page, with %d partitions", partitions), "%.1f ms, and then %.1f ms", ms(first), ms(next))
			return errors.Join(firstErr, nextErr)
		}
		if err := l.unstale(ctx, measure, fmt.Sprint("UNSTALE_PARTITIONS=", partitions)); err != nil {
			return err
		}
	}
	return nil
}

func timeVisit(ctx context.Context, url string) (time.Duration, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return 0, err
	}
	start := time.Now()
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, err
	}
	defer func() { _ = res.Body.Close() }()
	if res.StatusCode != http.StatusOK {
		return 0, fmt.Errorf("the page answers %s", res.Status)
	}
	_, err = io.Copy(io.Discard, res.Body)
	return time.Since(start), err
}
