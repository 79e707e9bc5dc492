package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/unstale/unstale/internal/cli/config"
	"github.com/unstale/unstale/internal/inspect/verify"
	"github.com/unstale/unstale/internal/inspect/verify/tables"
	"github.com/unstale/unstale/internal/mysql"
)

const defaultVerifyInterval = 30 * time.Second

type verifyOptions struct {
	verify.Config
	json, printRules, watch bool
	interval                time.Duration
}

func (a *app) verifyCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "verify",
		Short: "Measure how stale the cache is, and write the rules that it lacks",
		Long: "Group the keys in Redis into families, find the table of each, and compare the values with their rows.\n" +
			"It needs only MySQL and Redis, and changes nothing without --fix. It prints no value.\n" +
			"It exits nonzero if any key is stale, and also if it could check none.",
		Example: "  unstale verify\n" +
			"  unstale verify --all --list --prefix shop:user:\n" +
			"  unstale verify --print-rules > rules.yaml",
	}
	o := verifyOptions{Config: verify.Config{Settle: verify.DefaultSettle}, interval: defaultVerifyInterval}
	flags := cmd.Flags()
	flags.BoolVar(&o.All, "all", false, "Check every key, and not a sample")
	flags.StringArrayVar(&o.Prefixes, "prefix", nil, "Only the keys under this `prefix`, which --fix may then delete; may be repeated")
	flags.Func("settle", "A key is stale once it has disagreed with its row for this `duration`, both unchanged (default 5s)",
		setDuration(&o.Settle, 0))
	flags.IntVar(&o.Rate, "rate", verify.DefaultRate, "Read at most so many `keys` a second; 0 is no limit")
	flags.BoolVar(&o.List, "list", false, "Name the stale keys")
	flags.BoolVar(&o.Fix, "fix", false, "Delete the stale keys that a rule names, or that are under --prefix")
	flags.BoolVar(&o.printRules, "print-rules", false, "Print a YAML file with rules for the families that have none")
	flags.BoolVar(&o.json, "json", false, "Print JSON; with --watch, one object a line")
	flags.BoolVarP(&o.watch, "watch", "w", false, "Check again and again, and serve metrics, until interrupted")
	flags.Func("interval", "With --watch, the `duration` between two rounds (default 30s)",
		setDuration(&o.interval, minWatchInterval))
	parts := config.MySQL | config.Binlog | config.Redis | config.HTTP
	return a.command(cmd, parts, func(ctx context.Context, _ []string) error {
		if err := o.check(flags); err != nil {
			return err
		}
		return a.verify(ctx, o)
	})
}

func (o verifyOptions) check(flags *pflag.FlagSet) error {
	switch {
	case slices.Contains(o.Prefixes, ""):
		return errors.New("--prefix is empty, which would cover every key")
	case o.Rate < 0:
		return errors.New("--rate: want a number of keys a second, or 0 for no limit")
	case o.printRules && (o.json || o.watch):
		return errors.New("--print-rules prints one YAML file, so it goes with neither --json nor --watch")
	case flags.Changed("interval") && !o.watch:
		return errors.New("--interval needs --watch")
	}
	return nil
}

func (a *app) verify(ctx context.Context, o verifyOptions) (err error) {
	if err := a.settings.Need(config.MySQLDSN, config.RedisURL); err != nil {
		return err
	}
	o.Rules = a.settings.Rules
	if o.Caches, err = a.cachesToVerify(); err != nil {
		return err
	}
	for _, d := range a.settings.Databases {
		server, err := mysql.Parse(d.DSN)
		if err != nil {
			return err
		}
		db := server.Open()
		defer db.Close()
		o.Databases = append(o.Databases, tables.OfMySQL(db))
	}
	if o.watch {
		return a.watchCaches(ctx, o)
	}
	return a.verifyOnce(ctx, o)
}

// cachesToVerify has all of each cache's keys checked: those outside its prefixes are the likeliest to be stale.
func (a *app) cachesToVerify() (caches []verify.Cache, err error) {
	for _, cache := range a.caches() {
		deployment, err := cache.cacheRedis()
		if err != nil {
			return nil, err
		}
		s := cache.settings
		caches = append(caches, verify.Cache{Name: s.CacheName, Redis: deployment, AllowPrefixes: s.DeletablePrefixes()})
	}
	return caches, nil
}

func (a *app) verifyOnce(ctx context.Context, o verifyOptions) error {
	bar := newProgressBar(a.Stderr, "keys")
	o.Progress = bar.update
	report, err := verify.Run(ctx, o.Config)
	bar.clear()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if err != nil {
		return err
	}
	switch {
	case o.json:
		err = writeJSON(a.Stdout, report)
	case o.printRules:
		err = errors.Join(writeVerified(a.Stderr, report, o), writeRules(a.Stdout, report))
	default:
		err = writeVerified(a.Stdout, report, o)
	}
	if err != nil {
		return err
	}
	return staleness(report)
}

// staleness says why a report is not OK.
func staleness(report verify.Report) error {
	total := report.Total()
	switch {
	case report.OK:
		return nil
	case total.Checked == 0:
		return errors.New("no key could be checked")
	case total.Fixed > 0:
		return fmt.Errorf("found %s, and deleted %d", counted(total.Stale, "stale key"), total.Fixed)
	}
	return errors.New("found " + counted(total.Stale, "stale key"))
}
