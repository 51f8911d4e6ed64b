package engine

import (
	"math/rand/v2"
	"sync"
	"time"
)

// dice is a source of randomness for many goroutines.
type dice struct {
	mu   sync.Mutex
	rand *rand.Rand
}

// name returns n characters that are valid anywhere in a Kubernetes name, and spell no word.
func (d *dice) name(n int) string {
	const alphabet = "bcdfghjklmnpqrstvwxz2456789"
	d.mu.Lock()
	defer d.mu.Unlock()
	name := make([]byte, n)
	for i := range name {
		name[i] = alphabet[d.rand.IntN(len(alphabet))]
	}
	return string(name)
}

// id returns a name of about 95 random bits.
func (d *dice) id() string { return d.name(20) }

// backoff is the pause after that many failures in a row. It doubles up to limit, and is then
// shortened at random by up to a half.
func (d *dice) backoff(failures int, limit time.Duration) time.Duration {
	const first = 50 * time.Millisecond
	pause := min(first<<min(max(failures-1, 0), 20), limit)
	d.mu.Lock()
	defer d.mu.Unlock()
	return pause - time.Duration(d.rand.Int64N(int64(pause/2)+1))
}
