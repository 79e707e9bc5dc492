package producer_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log"
	"os"
	"os/signal"

	"github.com/segmentio/kafka-go/sasl/scram"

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

func ExampleRelay_secured() {
	authority, err := os.ReadFile("ca.pem")
	secure := &tls.Config{RootCAs: x509.NewCertPool()}
	if !secure.RootCAs.AppendCertsFromPEM(authority) {
		log.Fatal("no certificate in ca.pem: ", err)
	}
	login, err := scram.Mechanism(scram.SHA512, "unstale", os.Getenv("KAFKA_PASSWORD"))
	if err != nil {
		log.Fatal("SCRAM forbids a character in the password") // err repeats the password
	}
	relay, err := producer.NewRelay(producer.Config{
		DSN: os.Getenv("MYSQL_DSN"), MySQLTLS: secure,
		Kafka: producer.Kafka{Brokers: []string{"kafka:9093"}, TLS: secure, SASL: login},
	})
	if err != nil {
		log.Fatal(err)
	}
	log.Print(relay.Run(context.Background()))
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
