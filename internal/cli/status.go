package cli

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/unstale/unstale/internal/bus"
	"github.com/unstale/unstale/internal/config"
	"github.com/unstale/unstale/internal/rules"
	"github.com/unstale/unstale/internal/status"
)

func (a *app) statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show what waits at each stage, and what blocks it",
		Long: "Show the stages that the MySQL and Kafka settings lead to. It exits nonzero while there is a gap, an alarm,\n" +
			"a server that does not answer, or work that is due and has not moved for 10 s.",
	}
	asJSON := cmd.Flags().Bool("json", false, "Print JSON")
	parts := config.MySQL | config.Binlog | config.Replicas | config.Kafka | config.Group | config.SecondDelete
	return a.command(cmd, parts, func(ctx context.Context, _ []string) error { return a.status(ctx, *asJSON) })
}

func (a *app) status(ctx context.Context, asJSON bool) (err error) {
	s := a.settings
	if err := s.NeedOne(config.MySQLDSN, config.KafkaBrokers); err != nil {
		return err
	}
	cfg := status.Config{Databases: s.Databases, Group: s.Consumer.Group, Delay: s.Consumer.SecondDeleteDelay}
	for _, rule := range s.Rules {
		cfg.Rules = append(cfg.Rules, rules.Spec(rule))
	}
	if s.Has(config.KafkaBrokers) {
		if cfg.Bus, err = bus.Open(bus.Config(s.Kafka)); err != nil {
			return err
		}
		defer cfg.Bus.Close()
	}
	report := status.Look(ctx, cfg)
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case asJSON:
		err = writeJSON(a.Stdout, report)
	default:
		err = writeTable(a.Stdout, statusRows(report))
	}
	if err != nil || report.OK {
		return err
	}
	var faults []string
	for _, stage := range report.Stages {
		if stage.State.Fails() {
			faults = append(faults, fmt.Sprintf("%s (%s)", stage.Stage, stage.State))
		}
	}
	return errors.New("needs attention: " + strings.Join(faults, ", "))
}

func statusRows(report status.Report) [][]string {
	rows := [][]string{{"STAGE", "NAME", "STATE", "WAITING", "OLDEST", "NOTES"}}
	for _, s := range report.Stages {
		waiting, oldest := strconv.FormatInt(s.Waiting, 10), "-"
		if s.AtLeast {
			waiting += "+"
		}
		if s.Waiting > 0 {
			oldest = time.Duration(s.OldestSeconds * float64(time.Second)).Round(100 * time.Millisecond).String()
		} else if s.State == status.Unreachable || s.Stage == "replica" {
			waiting = "-"
		}
		row := []string{s.Stage, s.Name, string(s.State), waiting, oldest, ""}
		for i, note := range s.Notes {
			if i > 0 {
				rows, row = append(rows, row), make([]string, len(row))
			}
			row[len(row)-1] = note
		}
		rows = append(rows, row)
	}
	return rows
}
