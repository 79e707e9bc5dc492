package why

import (
	"testing"

	"github.com/unstale/unstale/internal/checkpoint"
	"github.com/unstale/unstale/internal/embedded"
	"github.com/unstale/unstale/internal/shards"
)

func TestAbsenceCountsOnlyInARedisKnownToBeTheGroups(t *testing.T) {
	server, err := embedded.StartRedis()
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	deployment, err := shards.Parse(server.URL, nil)
	if err != nil {
		t.Fatal(err)
	}
	clients := deployment.Connect(func() {})
	defer clients.Close()
	at := checkpoint.Checkpoint{Masters: []string{"ours", shards.Blind}, Blocked: string(checkpoint.HeldByPurge)}
	for history, want := range map[string]bool{"ours": true, "theirs": false, shards.Blind: false} {
		layout := shards.Layout{{Addr: server.Client.Options().Addr, History: history}}
		cache := cacheLook{layout, layout.Router(), clients}
		if got := cache.allGone(t.Context(), at, []byte(`{"keys":["a"]}`)); got != want {
			t.Errorf("with the history %q, got %v", history, got)
		}
	}
}
