package bus

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"strconv"
	"time"

	"github.com/segmentio/kafka-go/compress"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/unstale/unstale/event"
)

// Places and flags in Kafka's record batch.
const (
	batchLengthEnd  = 12 // the length counts the bytes after it
	batchCRCEnd     = 21 // and so does the checksum
	attrCompression = 0x07
	attrAppendTime  = 0x08
	attrControl     = 0x20 // the end of a producer's transaction
)

// pageBytes ends a page of compressed batches early.
const pageBytes = 16 * fetchBytes

// addBatches decodes the records at and after page.Next. A response begins with
// a whole batch, and may end in the middle of one.
func (page *Page) addBatches(data []byte) error {
	for room := pageBytes; len(data) >= batchLengthEnd && room > 0; {
		size := batchLengthEnd + int(binary.BigEndian.Uint32(data[batchLengthEnd-4:]))
		if size > len(data) {
			break
		}
		var batch kmsg.RecordBatch
		if err := batch.ReadFrom(data[:size]); err != nil {
			return err
		}
		if batch.Magic != 2 || crc32.Checksum(data[batchCRCEnd:size], crc32.MakeTable(crc32.Castagnoli)) != uint32(batch.CRC) {
			return fmt.Errorf("the batch at offset %d is corrupt", batch.FirstOffset)
		}
		if batch.Attributes&attrControl == 0 {
			unpacked, err := page.addRecords(&batch)
			if err != nil {
				return fmt.Errorf("the batch at offset %d: %w", batch.FirstOffset, err)
			}
			room -= unpacked
		}
		page.Next, data = max(page.Next, batch.FirstOffset+int64(batch.LastOffsetDelta)+1), data[size:]
	}
	return nil
}

func (page *Page) addRecords(batch *kmsg.RecordBatch) (unpacked int, err error) {
	data := batch.Records
	if codec := compress.Compression(batch.Attributes & attrCompression).Codec(); codec != nil {
		reader := codec.NewReader(bytes.NewReader(data))
		plain, err := io.ReadAll(io.LimitReader(reader, maxResponseBytes+1))
		if err := errors.Join(err, reader.Close()); err != nil {
			return 0, err
		}
		if data = plain; len(data) > maxResponseBytes {
			// Its keys are unknown, and it must not hold up the records behind it.
			gap := event.Event{Gap: fmt.Sprintf("the Kafka batch at offset %d was skipped: it unpacks to more than %d MiB", batch.FirstOffset, maxResponseBytes>>20)}
			page.Records = append(page.Records, Record{Offset: max(page.Next, batch.FirstOffset), Time: time.UnixMilli(batch.MaxTimestamp)}.Holding(gap)...)
			return len(data), nil
		}
	}
	unpacked = len(data)
	var r kmsg.Record
	for range batch.NumRecords {
		length, n := binary.Varint(data)
		if n <= 0 || length < 0 || length > int64(len(data)-n) {
			return 0, io.ErrUnexpectedEOF
		}
		if err := r.UnsafeReadFrom(data[:n+int(length)]); err != nil {
			return 0, err
		}
		data = data[n+int(length):]
		record := Record{Value: r.Value, Offset: batch.FirstOffset + int64(r.OffsetDelta), Time: time.UnixMilli(batch.FirstTimestamp + r.TimestampDelta64)}
		if record.Offset < page.Next {
			continue
		}
		if batch.Attributes&attrAppendTime != 0 {
			record.Time = time.UnixMilli(batch.MaxTimestamp)
		}
		for _, h := range r.Headers {
			switch h.Key {
			case headerWritten:
				if micros, err := strconv.ParseInt(string(h.Value), 10, 64); err == nil {
					record.Written = time.UnixMicro(micros)
				}
			case headerGroup:
				record.Group = string(h.Value)
			}
		}
		page.Records = append(page.Records, record)
	}
	return unpacked, nil
}
