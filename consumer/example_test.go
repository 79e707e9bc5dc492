package consumer_test

import (
	"context"
	"fmt"
	"log"
	"os"
	"os/signal"
	"time"

	"github.com/unstale/unstale/consumer"
	"github.com/unstale/unstale/producer"
)

func ExampleConsumer() {
	c, err := consumer.New(consumer.Config{
		Kafka:    producer.Kafka{Brokers: []string{"127.0.0.1:9092"}},
		RedisURL: "redis://127.0.0.1:6379/0",
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := c.Run(ctx); err != nil { // a wrong set-up; outages are waited out
		log.Print(err)
	}
}

// New checks the settings without connecting.
func ExampleNew() {
	_, err := consumer.New(consumer.Config{
		Kafka:             producer.Kafka{Brokers: []string{"127.0.0.1:9092"}},
		RedisURL:          "redis://127.0.0.1:6379/0",
		SecondDeleteDelay: 2 * time.Hour,
	})
	fmt.Println(err)
	// Output: consumer: SecondDeleteDelay: 2h0m0s is not between 0 and 1h
}

func ExampleReplay() {
	cfg := consumer.Config{Kafka: producer.Kafka{Brokers: []string{"127.0.0.1:9092"}}, RedisURL: "redis://127.0.0.1:6379/0"}
	result, err := consumer.Replay(context.Background(), cfg, consumer.ReplayOptions{Causes: []string{"forbidden"}})
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(result.Settled, "settled; still failing:", result.Failed)
}
