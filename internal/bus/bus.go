// Package bus is unstale's connection to Kafka. It wraps kafka-go so that
// every write is acknowledged by all replicas, every broker error is an error,
// and no offset is ever skipped in silence.
package bus

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"regexp"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/sasl"

	"github.com/unstale/unstale/internal/secure"
	"github.com/unstale/unstale/retry"
)

const (
	requestTimeout = 5 * time.Second
	// dialTimeout also bounds what a frozen broker costs a client that picks it first.
	dialTimeout = 2 * time.Second
	clientID    = "unstale"
)

var topicName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// Config has the fields of producer.Kafka, which documents them and converts to it.
type Config struct {
	Brokers      []string
	TopicPrefix  string
	DeletesTopic string
	DelayedTopic string
	FailedTopic  string
	TLS          *tls.Config
	SASL         sasl.Mechanism
}

// Topics are the names of a deployment's topics.
type Topics struct{ Deletes, Delayed, Failed string }

// All lists the three topics.
func (t Topics) All() []string { return []string{t.Deletes, t.Delayed, t.Failed} }

// Resolve validates the settings and returns the topics that they name.
func (c Config) Resolve() (Topics, error) {
	if len(c.Brokers) == 0 {
		return Topics{}, errors.New("no Kafka brokers are given")
	}
	for i, broker := range c.Brokers {
		if !IsHostPort(broker) {
			// The text is not repeated: a URL in this place may hold a password.
			return Topics{}, fmt.Errorf("broker %d of the Kafka brokers is not host:port, such as 127.0.0.1:9092", i+1)
		}
	}
	return c.Topics()
}

// Topics validates and returns the topics' names.
func (c Config) Topics() (Topics, error) {
	name := func(given, suffix string) string {
		switch {
		case given != "":
			return given
		case c.TopicPrefix != "":
			return c.TopicPrefix + suffix
		}
		return "unstale" + suffix
	}
	t := Topics{name(c.DeletesTopic, ".deletes"), name(c.DelayedTopic, ".delayed"), name(c.FailedTopic, ".failed")}
	for i, topic := range t.All() {
		if len(topic) > 249 || !topicName.MatchString(topic) {
			return t, fmt.Errorf("the topic name %q must be 1 to 249 letters, digits, dots, dashes or underscores", topic)
		}
		if slices.Contains(t.All()[:i], topic) {
			return t, fmt.Errorf("the deletes, delayed and failed topics must differ, but two are named %q", topic)
		}
	}
	return t, nil
}

// IsHostPort reports whether addr is a host and a port number.
func IsHostPort(addr string) bool {
	_, port, err := net.SplitHostPort(addr)
	if err == nil {
		_, err = strconv.ParseUint(port, 10, 16)
	}
	return err == nil
}

// Partition is one partition of a topic.
type Partition struct {
	Topic string
	ID    int
}

func (p Partition) String() string { return p.Topic + "/" + strconv.Itoa(p.ID) }

// Bus is a Kafka client for one deployment's topics. It is safe for concurrent
// use. Its methods make one attempt each; callers retry.
type Bus struct {
	Topics
	cfg       Config
	client    *kafka.Client
	transport *kafka.Transport
	sockets   *sockets
	turns     map[string]*atomic.Uint32 // by topic: the partition to write to next
	broker    atomic.Uint32             // the broker to dial first
}

// Open validates cfg. It connects on first use.
func Open(cfg Config) (*Bus, error) {
	topics, err := cfg.Resolve()
	if err != nil {
		return nil, err
	}
	b := &Bus{Topics: topics, cfg: cfg, sockets: newSockets(cfg.TLS), turns: map[string]*atomic.Uint32{}}
	for _, topic := range topics.All() {
		b.turns[topic] = new(atomic.Uint32)
	}
	b.transport = &kafka.Transport{
		Dial:           b.sockets.dial,
		DialTimeout:    dialTimeout,
		MetadataTTL:    2 * time.Second, // only this timer, never an error, makes kafka-go look for a new leader
		MetadataTopics: topics.All(),
		ClientID:       clientID,
		SASL:           cfg.SASL,
	}
	b.client = &kafka.Client{Addr: kafka.TCP(cfg.Brokers...), Timeout: requestTimeout, Transport: b.transport}
	return b, nil
}

// Close ends every connection, busy ones too.
func (b *Bus) Close() {
	b.transport.CloseIdleConnections()
	b.sockets.close()
}

// brokers lists the bootstrap brokers, starting after the last that failed.
func (b *Bus) brokers() []string {
	first := int(b.broker.Load()) % len(b.cfg.Brokers)
	return slices.Concat(b.cfg.Brokers[first:], b.cfg.Brokers[:first])
}

// Refused marks the errors that mean a wrong setting as permanent, and adds their cure.
// It is for start-up: later on, the same errors may be a rotation of credentials.
func Refused(err error) error {
	switch fix := fix(err); {
	case retry.IsPermanent(err):
	case fix != "":
		return retry.Permanent(fmt.Errorf("%w: %s", err, fix))
	case errors.Is(err, ErrNoTopic):
		return retry.Permanent(err)
	}
	return err
}

// fix says how to cure an error that comes of a wrong login, ACL or TLS setting, and is empty for any other.
func fix(err error) string {
	is := func(codes ...kafka.Error) bool {
		return slices.ContainsFunc(codes, func(code kafka.Error) bool { return errors.Is(err, code) })
	}
	switch {
	case is(kafka.SASLAuthenticationFailed):
		return "check the SASL user, password and mechanism"
	case is(kafka.UnsupportedSASLMechanism):
		return "choose a SASL mechanism that the brokers have enabled"
	case is(kafka.IllegalSASLState):
		return "this port of the broker takes no SASL"
	case is(kafka.TopicAuthorizationFailed, kafka.GroupAuthorizationFailed, kafka.ClusterAuthorizationFailed):
		return "add the ACLs that `unstale migrate --print kafka` lists; migrate itself also needs Create and AlterConfigs on the topics"
	}
	return secure.Fix(err)
}

// explain finds the real cause of a "topic not found", which kafka-go also says of a dead broker or a wrong password.
func (b *Bus) explain(ctx context.Context, topic string, err error) error {
	if !errors.Is(err, protocol.ErrNoTopic) && !errors.Is(err, kafka.UnknownTopicOrPartition) {
		return err
	}
	cluster, cause := b.Describe(ctx)
	if cause == nil {
		cause = cluster.Need(topic)
	}
	return cmp.Or(cause, err)
}
