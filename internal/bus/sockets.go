package bus

import (
	"context"
	"net"
)

// sockets dials connections that can all be ended at once. kafka-go has no
// way to abandon a request to a broker that does not answer.
type sockets struct {
	open  context.Context
	close context.CancelFunc
}

func newSockets() *sockets {
	ctx, cancel := context.WithCancel(context.Background())
	return &sockets{ctx, cancel}
}

func (s *sockets) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	if s.open.Err() != nil {
		return nil, net.ErrClosed
	}
	conn, err := (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	return &socket{conn, context.AfterFunc(s.open, func() { _ = conn.Close() })}, nil
}

type socket struct {
	net.Conn
	forget func() bool
}

func (s *socket) Close() error {
	s.forget()
	return s.Conn.Close()
}
