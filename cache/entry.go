package cache

import (
	"encoding/binary"
	"math/rand/v2"
	"time"
)

// What a key holds, with integers in big-endian order:
//
//	0   the format, 0xC1, which begins no UTF-8 text
//	1   the kind
//	2   a random token; with the two bytes before it, the head that writes compare
//	10  a time in Unix milliseconds: when a lease was taken, or until when a value is fresh (0 is for ever)
//	18  a hash of the tags' tokens
//	26  the value, from the codec
const (
	format      = 0xC1
	headBytes   = 10
	headerBytes = 26
)

type kind byte

const (
	nothing kind = 0
	lease   kind = 'L'
	present kind = 'V'
	absent  kind = 'A'
)

type entry struct {
	kind    kind
	at      int64
	stamp   uint64
	payload []byte
}

// encode gives the entry a new token.
func (e entry) encode() []byte {
	data := append(make([]byte, 0, headerBytes+len(e.payload)), format, byte(e.kind))
	for _, n := range [...]uint64{rand.Uint64(), uint64(e.at), e.stamp} {
		data = binary.BigEndian.AppendUint64(data, n)
	}
	return append(data, e.payload...)
}

// parseEntry returns an entry of no kind for bytes that are not one.
func parseEntry(data []byte) entry {
	if len(data) < headerBytes || data[0] != format {
		return entry{}
	}
	k := kind(data[1])
	if k != lease && k != present && k != absent {
		return entry{}
	}
	return entry{k, int64(binary.BigEndian.Uint64(data[headBytes:])), binary.BigEndian.Uint64(data[headBytes+8:]), data[headerBytes:]}
}

func headOf(data []byte) []byte { return data[:min(len(data), headBytes)] }

// freshFor is how much longer a value needs no refresh.
func (e entry) freshFor() time.Duration {
	if e.at == 0 {
		return Forever
	}
	return time.Until(time.UnixMilli(e.at))
}
