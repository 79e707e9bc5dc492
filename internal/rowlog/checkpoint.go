package rowlog

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-mysql-org/go-mysql/mysql"

	"github.com/unstale/unstale/internal/bus"
)

// Checkpoint keeps a position in Kafka, where it adds nothing to the binlog and
// outlives the primary: in the commit metadata of groups without members.
//
// A long GTID set takes several groups, a page in each, and their commits' offset
// is the number of pages. Pages are cut between servers' entries, so a save that is
// interrupted leaves a subset of what is done, which at worst is read again.
type Checkpoint struct {
	Bus   *bus.Bus
	Group string
}

func (c Checkpoint) page(n int) string { return fmt.Sprint(c.Group, ".checkpoint.", n) }

func (c Checkpoint) anchor() bus.Partition { return bus.Partition{Topic: c.Bus.Failed} }

// Save makes one attempt.
func (c Checkpoint) Save(ctx context.Context, p Position) error {
	pages := p.encode(bus.MaxMetadataBytes)
	for n, page := range slices.Backward(pages) {
		if err := c.Bus.Store(ctx, c.page(n), map[bus.Partition]bus.Commit{c.anchor(): {Offset: int64(len(pages)), Metadata: page}}); err != nil {
			return err
		}
	}
	return nil
}

// Load makes one attempt. It returns nil if no position is stored, or none that it understands.
func (c Checkpoint) Load(ctx context.Context) (*Position, error) {
	var pages []string
	for count := int64(1); int64(len(pages)) < count; {
		commits, err := c.Bus.Committed(ctx, c.page(len(pages)), []bus.Partition{c.anchor()})
		commit, ok := commits[c.anchor()]
		if !ok {
			return nil, err
		}
		if pages = append(pages, commit.Metadata); len(pages) == 1 {
			count = commit.Offset
		}
	}
	return decodePosition(pages), nil
}

func (p Position) encode(limit int) []string {
	pages := []string{fmt.Sprint(p.kind, " ", p.Time.UnixMilli(), " ")}
	if p.gtids == nil {
		return []string{fmt.Sprintf("%s%s %s %d", pages[0], p.server, url.PathEscape(p.place.file), p.place.offset)}
	}
	for entry := range strings.SplitSeq(p.gtids.String(), ",") {
		if len(pages[len(pages)-1])+len(entry) >= limit {
			pages = append(pages, "")
		}
		pages[len(pages)-1] += entry + ","
	}
	return pages
}

func decodePosition(pages []string) *Position {
	var p Position
	var millis int64
	text := strings.NewReader(strings.Join(pages, ""))
	_, err := fmt.Fscan(text, &p.kind, &millis)
	switch p.Time = time.UnixMilli(millis); {
	case err != nil:
	case p.kind == byFile:
		if _, err = fmt.Fscan(text, &p.server, &p.place.file, &p.place.offset); err == nil {
			p.place.file, err = url.PathUnescape(p.place.file)
		}
	default:
		var set string
		if _, err = fmt.Fscan(text, &set); err == nil {
			p.gtids, err = mysql.ParseGTIDSet(p.kind, strings.TrimSuffix(set, ","))
		}
	}
	if err != nil {
		return nil
	}
	return &p
}
