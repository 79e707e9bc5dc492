package database

import (
	"context"
	"fmt"
	"strings"

	"github.com/unstale/unstale/internal/bus"
)

// routeSuffix follows a role in the name of its route.
const routeSuffix = ":topics"

// Route is where a database's leading relay, or binlog reader, publishes. It is zero until one has led.
type Route struct {
	bus.Topics
	Cluster string
}

func (r Route) String() string {
	return fmt.Sprintf("%s, %s and %s on Kafka cluster %s", r.Deletes, r.Delayed, r.Failed, r.Cluster)
}

// Route returns what [DB.SetRoute] stored.
func (db *DB) Route(ctx context.Context, role string) (r Route, err error) {
	text, err := db.State(ctx, role+routeSuffix)
	_, _ = fmt.Sscanf(strings.Replace(text, ",", "", 1), "%s %s and %s on Kafka cluster %s", &r.Deletes, &r.Delayed, &r.Failed, &r.Cluster) // the rest stays empty
	return r, err
}

// SetRoute says where a role's leader publishes.
func (db *DB) SetRoute(ctx context.Context, role string, r Route) error {
	return db.SetState(ctx, role+routeSuffix, r.String())
}
