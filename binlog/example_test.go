package binlog_test

import (
	"context"
	"fmt"
	"log"

	"github.com/unstale/unstale/binlog"
	"github.com/unstale/unstale/producer"
)

func Example() {
	reader, err := binlog.New(binlog.Config{
		DSN:   "unstale:secret@tcp(127.0.0.1:3306)/shop",
		Kafka: producer.Kafka{Brokers: []string{"127.0.0.1:9092"}},
		Rules: []binlog.Rule{{Table: "users", Keys: []string{"shop:user:{id}"}, Purge: []string{"shop:user:"}}},
	})
	if err == nil {
		err = reader.Run(context.Background())
	}
	if err != nil {
		log.Fatal(err)
	}
}

func ExampleNew() {
	_, err := binlog.New(binlog.Config{
		DSN:   "unstale:secret@tcp(127.0.0.1:3306)/shop",
		Rules: []binlog.Rule{{Table: "users", Keys: []string{"shop:user:{id"}}},
	})
	fmt.Println(err)
	// Output: binlog: Rules: rule 1: keys: "shop:user:{id", character 11: this { is not closed; write {{ for a brace
}
