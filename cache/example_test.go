package cache_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/unstale/unstale/cache"
)

type Product struct {
	ID      int64
	Name    string
	Version uint64
}

func productKey(id int64) string { return fmt.Sprint("shop:product:", id) }

// loadProduct stands for a query.
func loadProduct(_ context.Context, id int64) (Product, error) {
	if id != 42 {
		return Product{}, cache.ErrNotFound
	}
	return Product{ID: id, Name: "Teapot", Version: 1}, nil
}

func newClient() *cache.Client {
	c, err := cache.New(redis.NewClient(&redis.Options{Addr: "127.0.0.1:6379"}), cache.Config{})
	if err != nil {
		log.Fatal(err)
	}
	return c
}

func ExampleLoader() {
	products := &cache.Loader[int64, Product]{
		Client: newClient(), TTL: time.Hour,
		Key: productKey, Load: loadProduct,
	}
	switch p, err := products.Get(context.Background(), 42); {
	case errors.Is(err, cache.ErrNotFound):
		fmt.Println("no such product")
	case err != nil:
		log.Print(err)
	default:
		fmt.Println(p.Name)
	}
}

// Every page of a category carries its tag, so one invalidation of "shop:category:tea" covers them all.
func ExampleLoader_tags() {
	type page struct {
		category string
		number   int
	}
	pages := &cache.Loader[page, []int64]{
		Client: newClient(), TTL: time.Hour,
		Key:  func(p page) string { return fmt.Sprintf("shop:page:%d:%s", p.number, p.category) },
		Tags: func(p page) []string { return []string{"shop:category:" + p.category} },
		Load: func(context.Context, page) ([]int64, error) { return []int64{42}, nil },
	}
	fmt.Println(pages.Get(context.Background(), page{"tea", 1}))
}

// A mistake in a Loader is the error of its first use.
func ExampleLoader_Get() {
	products := &cache.Loader[int64, Product]{Client: newClient(), TTL: 3600, Key: productKey, Load: loadProduct}
	_, err := products.Get(context.Background(), 42)
	fmt.Println(err)
	// Output: cache: Loader: TTL is 3.6µs: want at least 1ms, such as time.Hour, or cache.Forever
}

// With the bypass on, readers do not touch Redis.
func ExampleClient_SetBypass() {
	c := newClient()
	c.SetBypass(true)
	products := &cache.Loader[int64, Product]{Client: c, TTL: time.Hour, Key: productKey, Load: loadProduct}
	fmt.Println(products.Get(context.Background(), 42))
	fmt.Println(products.GetMany(context.Background(), []int64{42, 43}))
	fmt.Println(products.Stats().Loads, "loads")
	// Output:
	// {42 Teapot 1} <nil>
	// map[42:{42 Teapot 1}] <nil>
	// 3 loads
}

func ExampleLoader_Raise() {
	products := &cache.Loader[int64, Product]{
		Client: newClient(), TTL: time.Hour, Key: productKey,
		Load:    loadProduct, // from a replica
		Version: func(p Product) uint64 { return p.Version },
	}
	// After the commit that gave product 42 its version 2:
	if err := products.Raise(context.Background(), 42, 2); err != nil {
		log.Print(err) // the outbox still invalidates the key
	}
}

func ExampleLoader_Write() {
	products := &cache.Loader[int64, Product]{Client: newClient(), TTL: time.Hour, Key: productKey, Load: loadProduct, Strong: true}
	err := products.Write(context.Background(), func(context.Context) error {
		return nil // begin, change product 42, record its key in the outbox, and commit
	}, 42)
	if err != nil {
		log.Print(err)
	}
}

func ExampleLoader_BuildFilter() {
	products := &cache.Loader[int64, Product]{Client: newClient(), TTL: time.Hour, Key: productKey, Load: loadProduct, Filter: "shop:product:"}
	ctx := context.Background()
	if ready, err := products.FilterReady(ctx); ready || err != nil {
		return
	}
	err := products.BuildFilter(ctx, 1_000_000, func(_ context.Context, add func(int64) error) error {
		return add(42) // for each row of SELECT id FROM products, on the primary
	})
	if err != nil {
		log.Print(err) // reads go on without the filter
	}
}
