package outbox

// Table is the outbox table's name.
const Table = "unstale_outbox"

// The values of the table's kind column.
const (
	KindKey    = "key"    // cache_key is one key
	KindPrefix = "prefix" // cache_key is one literal prefix
	KindEvent  = "event"  // cache_key is an event in its JSON form
)

// Schema creates the outbox table. `unstale migrate` runs it.
//
// The columns accept anything, and the relay parks what is wrong: an ENUM, a
// CHECK or a narrow type would let a lax SQL mode or INSERT IGNORE drop or
// shorten an invalidation in silence.
const Schema = `CREATE TABLE IF NOT EXISTS ` + Table + ` (
  id         BIGINT UNSIGNED NOT NULL AUTO_INCREMENT PRIMARY KEY,
  created_at DATETIME(6)     NOT NULL DEFAULT (UTC_TIMESTAMP(6)),
  kind       VARBINARY(64)   NOT NULL DEFAULT '` + KindKey + `',
  cache_key  LONGBLOB        NOT NULL
) ENGINE=InnoDB`
