package relay

import (
	"syscall"
	"time"
)

// nap sleeps in the kernel. Go's timers wake an idle Linux process only in whole milliseconds.
func nap(d time.Duration) {
	for left := syscall.NsecToTimespec(int64(d)); d > 0 && syscall.Nanosleep(&left, &left) != nil; {
		continue // a signal
	}
}
