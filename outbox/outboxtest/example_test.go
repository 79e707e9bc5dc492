package outboxtest_test

import (
	"fmt"
	"testing"

	"gorm.io/gorm"

	"github.com/unstale/unstale/outbox/outboxtest"
)

type User struct {
	ID    int64
	Email string
}

func (u User) CacheKeys() []string {
	return []string{fmt.Sprint("user:", u.ID), "user:email:" + u.Email}
}

func Example() {
	var (
		t  *testing.T
		db *gorm.DB // the test's, on MySQL or SQLite, with outbox.Plugin
	)
	box := outboxtest.New(t, db)

	db.Create(&User{ID: 1, Email: "old@example.com"})
	box.Drain() // the fixture's keys are of no interest

	db.Model(&User{ID: 1}).Update("email", "new@example.com")
	box.Expect("user:1", "user:email:old@example.com", "user:email:new@example.com")
}

func ExampleOutbox_Drain() {
	var (
		box    *outboxtest.Outbox
		cached map[string]string // the test's stand-in for Redis
	)
	for _, key := range box.Drain().Keys {
		delete(cached, key)
	}
}
