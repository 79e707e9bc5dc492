// Command unstale keeps a Redis cache true to MySQL.
package main

import (
	"os"
	"runtime"

	"github.com/unstale/unstale/internal/cli"
)

// spareHeap is never touched, and so takes no memory. It spaces out the collections of a small
// heap, which would otherwise be a third of the work of catching up. Go has no setting for that.
const spareHeap = 8 << 20

func main() {
	spare := make([]byte, spareHeap)
	code := cli.Main()
	runtime.KeepAlive(spare)
	os.Exit(code)
}
