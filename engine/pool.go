package engine

import "sync"

// fifo is a queue. Its zero value is empty.
type fifo[T any] struct {
	items []T
	head  int
}

func (q *fifo[T]) len() int    { return len(q.items) - q.head }
func (q *fifo[T]) all() []T    { return q.items[q.head:] }
func (q *fifo[T]) peek() T     { return q.items[q.head] }
func (q *fifo[T]) push(item T) { q.items = append(q.items, item) }

func (q *fifo[T]) pop() T {
	item := q.items[q.head]
	clear(q.items[q.head : q.head+1])
	q.head++
	if q.head*2 >= len(q.items) {
		// Start afresh, so that a burst's memory is given back.
		const keep = 64
		if rest := q.all(); cap(q.items) > keep {
			q.items = append([]T(nil), rest...)
		} else {
			q.items = q.items[:copy(q.items, rest)]
			clear(rest)
		}
		q.head = 0
	}
	return item
}

// pool runs jobs in order, on at most limit goroutines that it starts as they are needed.
type pool struct {
	limit int

	mu            sync.Mutex
	ready         sync.Cond
	jobs          fifo[func()]
	workers, idle int
	closed        bool
	running       sync.WaitGroup
}

func newPool(limit int) *pool {
	p := &pool{limit: limit}
	p.ready.L = &p.mu
	return p
}

// add does not block. A pool that is closed drops the job.
func (p *pool) add(job func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.closed {
		return
	}
	p.jobs.push(job)
	if p.idle > 0 {
		p.idle--
		p.ready.Signal()
	} else if p.workers < p.limit {
		p.workers++
		p.running.Go(p.work)
	}
}

func (p *pool) work() {
	for job := p.next(); job != nil; job = p.next() {
		job()
	}
}

func (p *pool) next() func() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for p.jobs.len() == 0 {
		if p.closed {
			return nil
		}
		p.idle++
		p.ready.Wait()
	}
	return p.jobs.pop()
}

// close waits for the jobs that were added.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.ready.Broadcast()
	p.mu.Unlock()
	p.running.Wait()
}
