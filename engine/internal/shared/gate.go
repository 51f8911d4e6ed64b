package shared

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/settle/settle/internal/machine"
	"github.com/settle/settle/workflow"
)

// Run identifies one generation of a run, and gives its place in a queue.
type Run struct {
	Namespace  string    `json:"namespace"`
	Name       string    `json:"name"`
	ID         string    `json:"id"`
	Generation int       `json:"generation,omitempty"`
	Priority   int32     `json:"priority,omitempty"`
	Created    time.Time `json:"created,omitzero"`
}

// RunOf describes a run that has begun.
func RunOf(wf *workflow.Workflow) Run {
	run := Run{
		Namespace: wf.Namespace, Name: wf.Name, Created: wf.CreationTimestamp.UTC(),
		ID: wf.Status.Settle.RunID, Generation: wf.Status.Settle.Generation,
	}
	if priority := cmp.Or(wf.Status.StoredSpec, &wf.Spec).Priority; priority != nil {
		run.Priority = *priority
	}
	return run
}

// compareRuns orders every queue the same way, so that no two runs wait behind each other.
func compareRuns(a, b Run) int {
	if a.Priority != b.Priority {
		return cmp.Compare(b.Priority, a.Priority)
	}
	return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Name, b.Name), cmp.Compare(a.ID, b.ID))
}

// party is who holds or waits: a node of a run or, if Node is empty, the run itself.
type party struct {
	Run
	Node string `json:"node,omitempty"`
	// Quota is that of a run's admission.
	Quota Quota `json:"quota,omitzero"`
}

type partyID struct {
	run        string
	generation int
	node       string
}

func (p party) id() partyID { return partyID{p.ID, p.Generation, p.Node} }

func compareParties(a, b party) int {
	return cmp.Or(compareRuns(a.Run, b.Run), cmp.Compare(a.Generation, b.Generation), cmp.Compare(a.Node, b.Node))
}

type holder struct {
	party
	// Stamp changes whenever the party asks again. Whoever removes a holder on the strength of
	// something that it learned earlier first checks that the stamp is the same.
	Stamp string `json:"stamp,omitempty"`
	// Checked is when the party was last known to need its place.
	Checked time.Time `json:"checked"`
}

type waiter struct {
	party
	// Several says that the party wants other locks too, so it may be unable to take this one.
	Several bool `json:"several,omitempty"`
	// Held are the locks that stay held for as long as the party waits.
	Held []held `json:"held,omitempty"`
	// Present says that the party has asked since the gate fell idle.
	Present bool `json:"present,omitempty"`
}

// held is a lock, and the node of a waiter's run that holds it.
type held struct {
	Lock machine.Lock `json:"lock"`
	Node string       `json:"node,omitempty"`
}

// gate is the record of a mutex, a semaphore or a limit on runs.
type gate struct {
	Limit int `json:"limit"`
	// Admission marks a limit on runs.
	Admission bool     `json:"admission,omitempty"`
	Holders   []holder `json:"holders,omitempty"`
	// Queue has the first waiters of each process, in order. See [line] for the rest.
	Queue []waiter `json:"queue,omitempty"`
	// Idle is since when a place has been free for a waiter, and nobody has taken it.
	Idle time.Time `json:"idle,omitzero"`
	// Turns orders the quota keys by their latest admission.
	Turns map[string]int64 `json:"turns,omitempty"`
}

func (g *gate) free() int { return max(g.Limit-len(g.Holders), 0) }

func (g *gate) holder(id partyID) *holder {
	if i := slices.IndexFunc(g.Holders, func(h holder) bool { return h.id() == id }); i >= 0 {
		return &g.Holders[i]
	}
	return nil
}

// unchanged returns the holder, unless it has asked again or been checked since it was read.
func (g *gate) unchanged(was holder) *holder {
	if h := g.holder(was.id()); h != nil && h.Stamp == was.Stamp && h.Checked.Equal(was.Checked) {
		return h
	}
	return nil
}

func (g *gate) dropHolder(id partyID) {
	g.Holders = slices.DeleteFunc(g.Holders, func(h holder) bool { return h.id() == id })
}

func (g *gate) dropWaiter(id partyID) {
	g.Queue = slices.DeleteFunc(g.Queue, func(w waiter) bool { return w.id() == id })
}

// enqueue adds a waiter, or replaces it.
func (g *gate) enqueue(w waiter) {
	g.dropWaiter(w.id())
	i, _ := slices.BinarySearchFunc(g.Queue, w, compareWaiters)
	g.Queue = slices.Insert(g.Queue, i, w)
}

func compareWaiters(a, b waiter) int { return compareParties(a.party, b.party) }

// supersede drops what earlier generations of the run left behind: they have ended.
func (g *gate) supersede(run Run) {
	older := func(p party) bool { return p.ID == run.ID && p.Generation < run.Generation }
	g.Holders = slices.DeleteFunc(g.Holders, func(h holder) bool { return older(h.party) })
	g.Queue = slices.DeleteFunc(g.Queue, func(w waiter) bool { return older(w.party) })
}

// take gives the waiter a place if it has one already or it is its turn. Otherwise it queues.
func (g *gate) take(w waiter, stamp string, now time.Time) bool {
	if h := g.holder(w.id()); h != nil {
		g.dropWaiter(w.id())
		h.Stamp, h.Checked = stamp, now
		return true
	}
	g.enqueue(w)
	if !slices.ContainsFunc(g.next(), func(next waiter) bool { return next.id() == w.id() }) {
		return false
	}
	g.dropWaiter(w.id())
	g.Holders = append(g.Holders, holder{w.party, stamp, now})
	if w.Quota.Key != "" {
		g.Turns = withTurn(g.Turns, w.Quota.Key)
	}
	// A party that wants several locks may yet give this one back, which would be no progress.
	if !w.Several {
		g.resetIdle()
	}
	return true
}

// next returns the waiters that may take a place now.
func (g *gate) next() []waiter {
	if g.free() == 0 || len(g.Queue) == 0 {
		return nil
	}
	if g.Admission {
		return g.nextAdmitted()
	}
	// The head keeps a free lock while it waits for its others, or it would starve. But those may be
	// held by a party that waits here, so parties that hold locks may pass it.
	var next []waiter
	passable := false
	for _, w := range g.Queue {
		if first := w.ID == g.Queue[0].ID; first || passable && len(w.Held) > 0 {
			next, passable = append(next, w), passable || w.Several
		}
	}
	return next
}

// passOver keeps a waiter that no longer asks from blocking those behind it. Once a place has been
// free for the whole of patience, those who have not asked meanwhile leave the queue. Any that asks
// again gets its old rank back. It reports whether it dropped any.
func (g *gate) passOver(now time.Time, patience time.Duration) bool {
	before := len(g.Queue)
	if !g.Idle.IsZero() && now.Sub(g.Idle) >= patience {
		shares := g.shares()
		g.Queue = slices.DeleteFunc(g.Queue, func(w waiter) bool { return !w.Present && !shares.full(w.Quota) })
		g.resetIdle()
	}
	return len(g.Queue) < before
}

// noteIdle starts or stops the clock of passOver.
func (g *gate) noteIdle(now time.Time) {
	switch {
	case len(g.next()) == 0:
		g.resetIdle()
	case g.Idle.IsZero():
		g.Idle = now
	}
}

func (g *gate) resetIdle() {
	g.Idle = time.Time{}
	for i := range g.Queue {
		g.Queue[i].Present = false
	}
}

// forgetTurns bounds Turns, at the cost of the keys that were admitted longest ago, which then rank
// as if they never had been.
func (g *gate) forgetTurns() {
	const remembered = 256
	if len(g.Turns) > remembered {
		oldest := slices.Min(slices.Collect(maps.Values(g.Turns)))
		maps.DeleteFunc(g.Turns, func(_ string, turn int64) bool { return turn == oldest })
	}
}
