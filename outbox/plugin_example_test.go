package outbox_test

import (
	"context"
	"fmt"
	"log"

	"gorm.io/gorm"

	"github.com/unstale/unstale/outbox"
)

type Product struct {
	ID    int64
	SKU   string
	Price int
}

func (p Product) CacheKeys() []string {
	return []string{fmt.Sprint("shop:product:", p.ID), "shop:product:sku:" + p.SKU}
}

func ExamplePlugin() {
	var db *gorm.DB // the application's

	if err := db.Use(outbox.Plugin{}); err != nil {
		log.Fatal(err)
	}
	// This records the product's id key, and the keys of the old and the new SKU.
	if err := db.Model(&Product{}).Where("sku = ?", "A-1").Update("sku", "B-1").Error; err != nil {
		log.Print(err)
	}
}

func ExamplePlugin_afterCommit() {
	var (
		db     *gorm.DB                                        // the application's
		remove func(ctx context.Context, keys ...string) error // such as a cache.Client's Delete
	)
	if err := db.Use(outbox.Plugin{AfterCommit: remove}); err != nil {
		log.Fatal(err)
	}
	// remove has been called by the time that Transaction returns.
	err := db.Transaction(func(tx *gorm.DB) error {
		if err := tx.Create(&Product{SKU: "A-1"}).Error; err != nil {
			return err
		}
		return outbox.Add(tx, "shop:products:newest")
	})
	if err != nil {
		log.Print(err)
	}
}
