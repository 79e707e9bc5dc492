package config

import (
	"log/slog"
	"slices"
	"time"

	"github.com/unstale/unstale/consumer"
	"github.com/unstale/unstale/internal/queue/kafka"
)

// declare lists every setting, in the order of the help and of docs/settings.md.
func (s *Settings) declare() []setting {
	return slices.Concat(
		s.declareServers(),
		s.declareTopics(),
		s.declareRelay(),
		s.declareConsumer(),
		s.declareNewTopics(),
		s.declareMonitoring(),
		s.declareSecurity(),
	)
}

func (s *Settings) declareServers() []setting {
	return []setting{
		{
			name:   MySQLDSN,
			part:   MySQL,
			into:   text("dsn", &s.single.DSN, checkDSN),
			fields: []string{"Databases"},
			secret: true,
			help:   "The primary, as user:password@tcp(host:3306)/database",
		},
		{
			name:   MySQLReplicas,
			part:   Replicas,
			into:   list("dsns", "\n", &s.single.Replicas, checkReplicas),
			secret: true,
			help:   "Replicas that readers refill from, one DSN a line",
		},
		{
			name: KafkaBrokers,
			part: Kafka,
			into: list("list", ",", &s.Kafka.Brokers, kafka.CheckBrokers),
			help: "Brokers as host:port, comma-separated",
		},
		{
			name: DataDir,
			part: Kafka,
			into: text("folder", &s.dataDir, nil),
			help: "A folder for the queue, in place of Kafka",
		},
		{
			name:   RedisURL,
			part:   Redis,
			into:   text("url", &s.Consumer.RedisURL, nil),
			fields: []string{"RedisURL"},
			secret: true,
			help:   "The cache, as a redis://, rediss://, redis+sentinel:// or redis+cluster:// URL",
		},
	}
}

func (s *Settings) declareTopics() []setting {
	return []setting{
		{
			name:    "topic-prefix",
			part:    Kafka | Topics,
			into:    text("name", &s.Kafka.TopicPrefix, checkNotEmpty),
			initial: "unstale",
			help:    "The topics are this followed by .deletes, .delayed and .failed",
		},
		{
			name: "deletes-topic",
			part: Kafka | Topics,
			into: text("name", &s.Kafka.DeletesTopic, nil),
			help: "Names the deletes topic outright",
		},
		{
			name: "delayed-topic",
			part: Kafka | Topics,
			into: text("name", &s.Kafka.DelayedTopic, nil),
			help: "Names the delayed topic outright",
		},
		{
			name: "failed-topic",
			part: Kafka | Topics,
			into: text("name", &s.Kafka.FailedTopic, nil),
			help: "Names the failed topic outright",
		},
	}
}

func (s *Settings) declareRelay() []setting {
	return []setting{
		{
			name:    "poll-interval",
			part:    Relay,
			into:    duration(&s.PollInterval, time.Nanosecond),
			initial: "1ms",
			fields:  []string{"PollInterval"},
			help:    "Least average time between empty polls, for a second after a write; up to 1s",
		},
	}
}

func (s *Settings) declareConsumer() []setting {
	return []setting{
		{
			name:    GroupName,
			part:    Group,
			into:    text("name", &s.Consumer.Group, checkNotEmpty),
			initial: consumer.DefaultGroup,
			fields:  []string{"Group"},
			help:    "The consumer group; one for each Redis deployment",
		},
		{
			name:    "second-delete-delay",
			part:    SecondDelete,
			into:    duration(&s.Consumer.SecondDeleteDelay, 0),
			initial: "1s",
			fields:  []string{"SecondDeleteDelay", "NoSecondDelete"},
			help:    "Time until the second delete, up to 1h; 0 turns it off",
		},
		{
			name:    "max-attempts",
			part:    Consume,
			into:    count(&s.Consumer.MaxAttempts, 0),
			initial: "0",
			fields:  []string{"MaxAttempts"},
			help:    "Attempts at a transient failure before the keys are parked; 0 is no limit",
		},
		{
			name:   "allow-prefixes",
			part:   Redis | AllowedPrefixes,
			into:   list("list", ",", &s.Consumer.AllowPrefixes, nil),
			fields: []string{"AllowPrefixes"},
			help:   "If set, keys with none of these comma-separated prefixes are parked, not deleted",
		},
		{
			name:   purgeOnGap,
			part:   Consume,
			into:   list("list", ",", &s.Consumer.PurgeOnGap, nil),
			fields: []string{"PurgeOnGap"},
			help:   "Comma-separated prefixes that hold only cache, to purge when invalidations may be lost",
		},
	}
}

func (s *Settings) declareNewTopics() []setting {
	return []setting{
		{
			name:    "partitions",
			part:    NewTopics,
			into:    count(&s.NewTopics.Partitions, 1),
			initial: "4",
			help:    "Partitions of a new deletes or delayed topic",
		},
		{
			name:    "replication-factor",
			part:    NewTopics,
			into:    count(&s.NewTopics.Replicas, 0),
			initial: "0",
			help:    "Copies of a new topic; 0 is three, or every broker of a smaller cluster",
		},
		{
			name:    Retention,
			part:    NewTopics,
			into:    duration(&s.NewTopics.Retention, time.Second),
			initial: "7d",
			help:    "How long a new deletes or delayed topic keeps records; a folder keeps them for 1d unless this is set",
		},
	}
}

func (s *Settings) declareMonitoring() []setting {
	levels := map[string]slog.Level{
		"debug": slog.LevelDebug,
		"info":  slog.LevelInfo,
		"warn":  slog.LevelWarn,
		"error": slog.LevelError,
	}
	return []setting{
		{
			name:    "canary-interval",
			part:    Canary,
			into:    duration(&s.CanaryInterval, 0),
			initial: "1m",
			help:    "Time between a worker's canaries; 0 turns them off",
		},
		{
			name:        HTTPAddr,
			part:        HTTP,
			into:        text("addr", &s.HTTPAddr, checkAddr),
			initial:     "127.0.0.1:9464",
			emptyCounts: true,
			help:        "Where to serve the page, /metrics, /healthz and /readyz; empty turns it off",
		},
		{
			name:    "log-level",
			part:    Log,
			into:    choice("level", &s.LogLevel, levels),
			initial: "info",
			help:    "One of debug, info, warn and error",
		},
		{
			name:    "log-format",
			part:    Log,
			into:    choice("format", &s.LogJSON, map[string]bool{"text": false, "json": true}),
			initial: "text",
			help:    "Either text or json",
		},
	}
}
