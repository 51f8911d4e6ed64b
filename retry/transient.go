package retry

import (
	"slices"
	"strings"
)

// transient reports whether a message tells of a network or API server fault that tends to pass.
func transient(message string) bool {
	signs := []string{
		"i/o timeout",
		"connection timed out",
		"connection reset by peer",
		"connect: connection refused",
		"invalid connection",
		"Connection closed by foreign host",
		"net/http: TLS handshake timeout",
		"http2: client connection lost",
		"http2: server sent GOAWAY and closed the connection",
		"request did not complete within requested timeout",
		"etcdserver: leader changed",
		"etcdserver: request timed out",
		"etcdserver: too many requests",
	}
	return slices.ContainsFunc(signs, func(sign string) bool { return strings.Contains(message, sign) })
}
