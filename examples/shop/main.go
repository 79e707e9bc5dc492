// Command shop is a small HTTP service that writes through package outbox and reads through package cache.
//
// With UNSTALE_MYSQL_DSN, UNSTALE_KAFKA_BROKERS and UNSTALE_REDIS_URL set, the last to a standalone Redis:
//
//	unstale migrate && unstale run &
//	go run ./examples/shop &
//	curl -X PUT localhost:8080/products/1 -d '{"category":"tea","name":"Teapot","cents":2450}'
//	curl localhost:8080/products/1
//	curl localhost:8080/categories/tea/1
//	curl -X DELETE localhost:8080/products/1
package main

import (
	"errors"
	"flag"
	"fmt"
	"log"
	"net/http"
	"os"
	"time"

	"github.com/redis/go-redis/v9"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"
)

func main() {
	addr := flag.String("addr", "127.0.0.1:8080", "the `address` to listen on")
	flag.Parse()
	log.Fatal(serve(*addr, os.Getenv("UNSTALE_MYSQL_DSN"), os.Getenv("UNSTALE_REDIS_URL")))
}

func serve(addr, dsn, redisURL string) error {
	options, err := redis.ParseURL(redisURL)
	if err != nil {
		return errors.New("set UNSTALE_REDIS_URL to a URL such as redis://127.0.0.1:6379/0") // err may quote a password
	}
	db, err := gorm.Open(mysql.Open(dsn))
	if err != nil {
		return fmt.Errorf("UNSTALE_MYSQL_DSN: %w", err)
	}
	s, err := newShop(db, redis.NewClient(options))
	if err != nil {
		return err
	}
	return (&http.Server{Addr: addr, Handler: s.routes(), ReadTimeout: 10 * time.Second}).ListenAndServe()
}
