package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"
	"gorm.io/gorm"

	"github.com/unstale/unstale/cache"
	"github.com/unstale/unstale/outbox"
)

const pageSize = 20

// Product is a row. Its category is binary so that MySQL, like Redis, tells "tea" from "Tea".
type Product struct {
	ID       int64  `json:"id"`
	Category string `json:"category" gorm:"type:varbinary(64);index"`
	Name     string `json:"name"`
	Cents    int64  `json:"cents"`
}

// CacheKeys is all that writers need. The plugin calls it on a row as it was and
// as it is, so a product that moves invalidates the pages of both categories.
func (p Product) CacheKeys() []string { return []string{productKey(p.ID), categoryTag(p.Category)} }

func productKey(id int64) string         { return fmt.Sprint("shop:product:", id) }
func categoryTag(category string) string { return "shop:category:" + category }

// page is one page of a category, from 1.
type page struct {
	category string
	number   int
}

type shop struct {
	db       *gorm.DB
	products *cache.Loader[int64, Product]
	pages    *cache.Loader[page, []Product]
}

func newShop(db *gorm.DB, rdb redis.UniversalClient) (*shop, error) {
	c, err := cache.New(rdb, cache.Config{})
	if err != nil {
		return nil, err
	}
	s := &shop{db: db}
	s.products = &cache.Loader[int64, Product]{
		Client: c, TTL: time.Hour, LocalTTL: 5 * time.Minute,
		Key: productKey, Load: s.loadProduct,
	}
	s.pages = &cache.Loader[page, []Product]{
		Client: c, TTL: time.Hour, LocalTTL: 5 * time.Minute,
		Key:  func(p page) string { return fmt.Sprintf("shop:page:%d:%s", p.number, p.category) },
		Tags: func(p page) []string { return []string{categoryTag(p.category)} },
		Load: s.loadPage,
	}
	return s, errors.Join(db.AutoMigrate(&Product{}), db.Use(outbox.Plugin{AfterCommit: c.Delete}))
}

func (s *shop) loadProduct(ctx context.Context, id int64) (p Product, err error) {
	if err = s.db.WithContext(ctx).Take(&p, id).Error; errors.Is(err, gorm.ErrRecordNotFound) {
		err = cache.ErrNotFound
	}
	return p, err
}

func (s *shop) loadPage(ctx context.Context, p page) (products []Product, err error) {
	err = s.db.WithContext(ctx).Where("category = ?", p.category).Order("id").Offset((p.number - 1) * pageSize).Limit(pageSize).Find(&products).Error
	return products, err
}
