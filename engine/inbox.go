package engine

import "sync"

// inbox collects what other goroutines learn about a run.
type inbox struct {
	mu sync.Mutex
	mail
	finished []*effect
}

type mail struct {
	changed []string
	// all says that any attempt may have changed, and recheck that a lock or a place may be free.
	all, recheck bool
}

// change notes an attempt, or with an empty ID all of them.
func (in *inbox) change(nodeID string) {
	in.mu.Lock()
	defer in.mu.Unlock()
	// A run that is not being driven must not collect without end.
	const limit = 1 << 20
	if nodeID == "" || len(in.changed) >= limit {
		in.all = true
	} else {
		in.changed = append(in.changed, nodeID)
	}
}

func (in *inbox) changeAll(nodeIDs []string) {
	for _, id := range nodeIDs {
		in.change(id)
	}
}

func (in *inbox) finish(e *effect) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.finished = append(in.finished, e)
}

func (in *inbox) freed() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.recheck = true
}

func (in *inbox) takeFinished() []*effect {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.finished
	in.finished = nil
	return taken
}

func (in *inbox) take() mail {
	in.mu.Lock()
	defer in.mu.Unlock()
	taken := in.mail
	in.mail = mail{}
	return taken
}
