// Package producer sends invalidations to Kafka: a [Relay] takes them from an
// outbox table, and a [Publisher] straight from the application.
package producer

import (
	"crypto/tls"

	"github.com/segmentio/kafka-go/sasl"
)

// Kafka says where invalidations travel. Relays, publishers and consumers of
// one deployment share it. Only Brokers is required.
type Kafka struct {
	// Brokers are host:port addresses.
	Brokers []string
	// TopicPrefix names the topics <prefix>.deletes, .delayed and .failed. The default is "unstale".
	TopicPrefix string
	// DeletesTopic, DelayedTopic and FailedTopic each name a topic outright.
	DeletesTopic string
	DelayedTopic string
	FailedTopic  string
	// TLS and SASL secure the connections. The default is neither. kafka-go's
	// packages sasl/plain and sasl/scram make the mechanisms.
	TLS  *tls.Config
	SASL sasl.Mechanism
}
