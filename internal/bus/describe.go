package bus

import (
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"

	"github.com/segmentio/kafka-go"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ErrNoTopic is the error for one of the three topics being absent.
var ErrNoTopic = errors.New("run `unstale migrate` to create it, or check the topic settings")

// maxMetadataBytes keeps another protocol's greeting from being read as a length.
const maxMetadataBytes = 16 << 20

// Cluster is what a broker says of itself and of the deployment's topics.
type Cluster struct {
	ID      string
	Brokers int
	Topics  map[string]Topic // without those that do not exist
}

// Topic describes one topic.
type Topic struct {
	// ID tells a topic from an earlier one of the same name.
	ID         string
	Partitions []Partition
	// Replicas is the least number of copies that any partition has.
	Replicas int
}

// Need returns an error unless all the topics exist.
func (c Cluster) Need(topics ...string) error {
	for _, topic := range topics {
		if _, ok := c.Topics[topic]; !ok {
			return fmt.Errorf("the Kafka topic %s does not exist: %w", topic, ErrNoTopic)
		}
	}
	return nil
}

// Describe asks a broker, never a cache. kafka-go cannot ask for topic ids, so
// the request is encoded by kmsg and sent on a connection that kafka-go has
// authenticated.
func (b *Bus) Describe(ctx context.Context) (Cluster, error) {
	b.metaMu.Lock()
	defer b.metaMu.Unlock()
	var err error
	for range len(b.cfg.Brokers) + 1 { // one more, for a connection that went stale
		var res *kmsg.MetadataResponse
		broker, reused := b.brokers()[0], b.metaConn != nil
		if res, err = b.metadata(ctx, broker); err == nil {
			return clusterOf(res)
		}
		err = fmt.Errorf("reach the Kafka broker %s: %w", broker, err)
		b.broker.Add(1)
		if ctx.Err() != nil || !reused && len(b.cfg.Brokers) == 1 {
			break
		}
	}
	return Cluster{}, err
}

func (b *Bus) metadata(ctx context.Context, broker string) (res *kmsg.MetadataResponse, err error) {
	ctx, cancel := context.WithTimeout(ctx, dialTimeout)
	defer cancel()
	keep := func() bool { return true }
	use := func(conn net.Conn) {
		b.metaConn, keep = conn, context.AfterFunc(ctx, func() { _ = conn.Close() })
	}
	defer func() {
		if (!keep() || err != nil) && b.metaConn != nil {
			_ = b.metaConn.Close()
			b.metaConn = nil
		}
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("no answer: %w", ctx.Err())
		}
	}()
	if b.metaConn != nil {
		use(b.metaConn)
	} else if err := b.authenticate(ctx, broker, use); err != nil {
		return nil, err
	}

	req := kmsg.MetadataRequest{Version: 10}
	for _, topic := range b.All() {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &topic})
	}
	if _, err := b.metaConn.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, &req, 0)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(b.metaConn, binary.BigEndian, &size); err != nil {
		return nil, fmt.Errorf("it hung up, as it does when it wants TLS or SASL: %w", err)
	}
	if size > maxMetadataBytes {
		return nil, errors.New("its answer is not Kafka's; check the port and whether it wants TLS")
	}
	body := kbin.Reader{Src: make([]byte, size)}
	if _, err := io.ReadFull(b.metaConn, body.Src); err != nil {
		return nil, err
	}
	body.Int32() // the correlation id
	kmsg.SkipTags(&body)
	res = &kmsg.MetadataResponse{Version: req.Version}
	return res, res.ReadFrom(body.Src)
}

// authenticate dials broker, hands the connection to use, and logs in on it.
func (b *Bus) authenticate(ctx context.Context, broker string, use func(net.Conn)) error {
	dialer := kafka.Dialer{ClientID: clientID, SASLMechanism: b.cfg.SASL}
	dialer.DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := b.sockets.dial(ctx, network, addr)
		if err != nil {
			return nil, err
		}
		if cfg := b.cfg.TLS.Clone(); cfg != nil {
			if cfg.ServerName == "" {
				cfg.ServerName, _, _ = net.SplitHostPort(addr)
			}
			conn = tls.Client(conn, cfg)
		}
		use(conn)
		return conn, nil
	}
	_, err := dialer.DialContext(ctx, "tcp", broker)
	return err
}

func clusterOf(res *kmsg.MetadataResponse) (Cluster, error) {
	c := Cluster{Brokers: len(res.Brokers), Topics: map[string]Topic{}}
	if res.ClusterID != nil {
		c.ID = *res.ClusterID
	}
	for _, t := range res.Topics {
		if t.Topic == nil || kafka.Error(t.ErrorCode) == kafka.UnknownTopicOrPartition {
			continue
		}
		if t.ErrorCode != 0 {
			return c, fmt.Errorf("describe the Kafka topic %s: %w", *t.Topic, kafka.Error(t.ErrorCode))
		}
		topic := Topic{ID: base64.RawURLEncoding.EncodeToString(t.TopicID[:])}
		for i, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions, Partition{*t.Topic, i})
			if i == 0 || len(p.Replicas) < topic.Replicas {
				topic.Replicas = len(p.Replicas)
			}
		}
		c.Topics[*t.Topic] = topic
	}
	return c, nil
}
