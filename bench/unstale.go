package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"

	"github.com/redis/go-redis/v9"
	gormmysql "gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/unstale/unstale/cache"
	"github.com/unstale/unstale/internal/cli/bench"
	"github.com/unstale/unstale/internal/test/rig"
	"github.com/unstale/unstale/outbox"
)

// startUnstale runs a relay and a consumer on default settings, but for env.
func startUnstale(env ...string) step {
	return func(_ context.Context, t *trial) error {
		t.Record = bench.Rows(outbox.Table)
		t.Settle = bench.Emptied(t.DB, outbox.Table)
		return t.startWorkers("relay", env...)
	}
}

// startLocal runs one `unstale run` on default settings, with its queue in a folder on the servers' disk.
func startLocal(_ context.Context, t *trial) (err error) {
	t.Record = bench.Rows(outbox.Table)
	t.Settle = bench.Emptied(t.DB, outbox.Table)
	folder := filepath.Join(t.lab.dir, t.name)
	if err := t.migrate("UNSTALE_KAFKA_BROKERS=", "UNSTALE_DATA_DIR="+folder); err != nil {
		return err
	}
	t.reader, err = t.unstale.Start("run")
	t.consumer = t.reader
	return err
}

// writeConfig returns the variable that names the YAML file.
func (t *trial) writeConfig(yaml string) (setting string, err error) {
	file := filepath.Join(t.lab.dir, t.name+".yaml")
	return "UNSTALE_CONFIG=" + file, os.WriteFile(file, []byte(yaml), 0o600)
}

// startWorkers migrates, and starts a consumer and the command that reads MySQL.
func (t *trial) startWorkers(reader string, env ...string) (err error) {
	if err := t.migrate(env...); err != nil {
		return err
	}
	t.reader, err = t.unstale.Start(reader)
	if err != nil {
		return err
	}
	t.consumer, err = t.unstale.Start("consume")
	return err
}

// migrate also decides the command's settings, which env overrides.
func (t *trial) migrate(env ...string) error {
	settings := rig.Settings{
		DSN:         t.dsn,
		Brokers:     t.lab.kafka.Brokers(),
		RedisURL:    t.redisURL,
		TopicPrefix: t.name,
		Group:       t.name,
	}
	// Metrics are served, as they are by default, so that their cost is measured.
	env = append(settings.Env("UNSTALE_HTTP_ADDR=127.0.0.1:0"), env...)
	t.unstale = rig.Command{Binary: t.lab.binary, Env: env}
	return t.unstale.Run("migrate")
}

// startAfterCommit is startUnstale with writers that also delete right after their commit.
func startAfterCommit(ctx context.Context, t *trial) error {
	c, err := cache.New(redis.NewClient(&redis.Options{Addr: t.lab.redis.Addr()}), cache.Config{})
	if err != nil {
		return err
	}
	db, err := gorm.Open(gormmysql.New(gormmysql.Config{Conn: t.DB}))
	if err != nil {
		return err
	}
	t.Transact = func(ctx context.Context, update, key string, committing func()) error {
		return db.WithContext(ctx).Transaction(func(tx *gorm.DB) error {
			defer committing()
			return errors.Join(tx.Exec(update).Error, outbox.Add(tx, key))
		})
	}
	return errors.Join(db.Use(outbox.Plugin{AfterCommit: c.Delete}), startUnstale()(ctx, t))
}
