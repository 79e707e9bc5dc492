package bus

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func TestABatchThatUnpacksPastTheLimitIsRefused(t *testing.T) {
	var packed bytes.Buffer
	w := compress.Zstd.Codec().NewWriter(&packed)
	_, err := w.Write(make([]byte, 1<<20))
	if err := errors.Join(err, w.Close()); err != nil {
		t.Fatal(err)
	}
	batch := kmsg.RecordBatch{Attributes: int16(compress.Zstd), Records: bytes.Repeat(packed.Bytes(), 10_000)}
	if err := new(Page).addRecords(&batch); err == nil || !strings.Contains(err.Error(), "more than 100 MiB") {
		t.Fatalf("got %v", err)
	}
}
