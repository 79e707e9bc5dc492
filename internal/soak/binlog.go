package soak

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/unstale/unstale/internal/database"
	"github.com/unstale/unstale/internal/leader"
	"github.com/unstale/unstale/internal/rowlog"
)

// source is the command, and the lease, of the workers that read MySQL.
func (r *rig) source() string {
	if r.Binlog {
		return database.BinlogLease
	}
	return database.RelayLease
}

// addRules gives the rule no purge, which would hide a loss.
func (r *rig) addRules() error {
	if !r.Binlog {
		return nil
	}
	file := filepath.Join(filepath.Dir(r.binary), "rules.yaml")
	r.env = append(r.env, "UNSTALE_CONFIG="+file)
	return os.WriteFile(file, []byte(`binlog: {rules: [{table: items, keys: ["`+keyPrefix+`{block}:{id}"]}]}`), 0o600)
}

// awaitCheckpoint waits until the binlog readers claim to have published all that is committed now.
func (r *rig) awaitCheckpoint(ctx context.Context) error {
	if !r.Binlog {
		return nil
	}
	server, err := database.Parse(r.mysql.primary.DSN())
	if err != nil {
		return err
	}
	db := server.Open()
	defer db.Close()
	head, err := rowlog.Head(ctx, db)
	if err != nil {
		return err
	}
	return await(ctx, "the binlog checkpoint", func() error {
		id, err := db.KnownID(ctx)
		at, loadErr := rowlog.Checkpoint{Bus: r.bus, Group: leader.Group(r.bus, r.source(), id)}.Load(ctx)
		if at == nil || !at.Includes(head) {
			err = errors.Join(err, loadErr, fmt.Errorf("it is at %v, and the binlog at %v", at, head))
		}
		return errors.Join(r.relays.alive(), err)
	})
}
