package producer_test

import (
	"context"
	"log"
	"os"
	"os/signal"

	"github.com/unstale/unstale/event"
	"github.com/unstale/unstale/producer"
)

func ExampleRelay() {
	relay, err := producer.NewRelay(producer.Config{
		DSN:   "app:secret@tcp(127.0.0.1:3306)/shop",
		Kafka: producer.Kafka{Brokers: []string{"127.0.0.1:9092"}},
	})
	if err != nil {
		log.Fatal(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := relay.Run(ctx); err != nil { // a wrong set-up; outages are waited out
		log.Print(err)
	}
}

func ExamplePublisher() {
	publisher, err := producer.NewPublisher(producer.PublisherConfig{Kafka: producer.Kafka{Brokers: []string{"127.0.0.1:9092"}}})
	if err != nil {
		log.Fatal(err)
	}
	defer publisher.Close()

	// After the change has been made:
	if err := publisher.Publish(context.Background(), event.Event{Keys: []string{"shop:rates:eur"}}); err != nil {
		log.Print(err) // publish again; a repeat does no harm
	}
}
