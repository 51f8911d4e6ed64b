package engine

import (
	"sync"

	"github.com/settle/settle/internal/fifo"
)

// pool runs jobs in order, on at most limit goroutines that it starts as they are needed.
type pool struct {
	limit int

	mu            sync.Mutex
	ready         sync.Cond
	jobs          fifo.Queue[func()]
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
	p.jobs.Push(job)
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
	for p.jobs.Len() == 0 {
		if p.closed {
			return nil
		}
		p.idle++
		p.ready.Wait()
	}
	return p.jobs.Pop()
}

// close waits for the jobs that were added.
func (p *pool) close() {
	p.mu.Lock()
	p.closed = true
	p.ready.Broadcast()
	p.mu.Unlock()
	p.running.Wait()
}
