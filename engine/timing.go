package engine

import (
	"context"
	"time"
)

// sleep reports whether ctx outlasted the pause.
func sleep(ctx context.Context, pause time.Duration) bool {
	timer := time.NewTimer(pause)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}

// signal does not block. The channel has room for one.
func signal(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// every calls f after each interval, until ctx ends.
func every(ctx context.Context, interval time.Duration, f func(context.Context)) {
	for sleep(ctx, interval) {
		f(ctx)
	}
}

func latest(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}

// reached reports whether t is set, and not after now.
func reached(t, now time.Time) bool {
	return !t.IsZero() && !t.After(now)
}

// chanLock is a mutex for which a context can stop waiting, and which may be held across I/O.
type chanLock chan struct{}

func newChanLock() chanLock { return make(chanLock, 1) }
func (l chanLock) lock()    { l <- struct{}{} }
func (l chanLock) unlock()  { <-l }

func (l chanLock) lockUnless(ctx context.Context) error {
	select {
	case l <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
