package machine

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/fifo"
	"github.com/settle/settle/workflow"
)

// claim is a node's, or the workflow's, wish for a set of locks.
type claim struct {
	// node is nil for the workflow.
	node   *node
	line   *line
	waiter activity
	err    error

	held, refused, dropped bool
}

func (c *claim) id() string {
	if c.node == nil {
		return ""
	}
	return c.node.ID
}

// line is the run's claims that wait for one set of locks. Only the first asks, so a grant costs
// the same however long the line is.
type line struct {
	name   string
	locks  []Lock
	claims fifo.Queue[*claim]
	// busy says that the line is due to ask, has asked, or was refused.
	busy bool
	// selfBlocked says that only this run stood in the way at the last refusal.
	selfBlocked bool
}

type lockQueues struct {
	lines   map[string]*line
	due     fifo.Queue[*line]
	asked   map[string]*claim
	refused []*line
}

func (l *line) first() *claim {
	for l.claims.Len() > 0 {
		if c := l.claims.Peek(); !c.dropped && !c.held && c.err == nil {
			return c
		}
		l.claims.Pop()
	}
	return nil
}

// waiting returns the IDs of the nodes that are in line.
func (q *lockQueues) waiting() (ids []string) {
	for _, name := range sortedKeys(q.lines) {
		for _, c := range q.lines[name].claims.All() {
			if c.node != nil && !c.dropped && !c.held {
				ids = append(ids, c.node.ID)
			}
		}
	}
	return ids
}

// retry has the lines that were refused ask again.
func (q *lockQueues) retry() {
	for _, l := range q.refused {
		q.due.Push(l)
	}
	q.refused = nil
}

func (m *Machine) locksOf(declared *workflow.Synchronization, in *scope) ([]Lock, error) {
	if declared == nil {
		return nil, nil
	}
	sync, err := renderFields(m, declared, in)
	if err != nil {
		return nil, fmt.Errorf("synchronization: %w", err)
	}
	var locks []Lock
	for _, mutex := range sync.Mutexes {
		locks = append(locks, Lock{Namespace: cmp.Or(mutex.Namespace, m.wf.Namespace), Name: mutex.Name})
	}
	for _, semaphore := range sync.Semaphores {
		if ref := semaphore.ConfigMapKeyRef; ref != nil {
			locks = append(locks, Lock{cmp.Or(semaphore.Namespace, m.wf.Namespace), ref.Name, ref.Key})
		}
	}
	slices.SortFunc(locks, func(a, b Lock) int { return cmp.Compare(a.String(), b.String()) })
	return slices.Compact(locks), nil
}

// claimLocks joins the line, unless the locks are held already.
func (m *Machine) claimLocks(n *node, locks []Lock, waiter activity) *claim {
	c := &claim{node: n, waiter: waiter}
	if note := m.work.Locks[c.id()]; note != nil && note.Held {
		c.held = true
		return c
	}
	names := make([]string, len(locks))
	for i, lock := range locks {
		names[i] = lock.String()
	}
	name := strings.Join(names, ", ")
	if c.line = m.locks.lines[name]; c.line == nil {
		c.line = &line{name: name, locks: locks}
		put(&m.locks.lines, name, c.line)
	}
	c.line.claims.Push(c)
	if !c.line.busy {
		c.line.busy = true
		m.locks.due.Push(c.line)
	}
	if n != nil && n.SynchronizationStatus == nil {
		m.edit(n).SynchronizationStatus = &workflow.SynchronizationStatus{Waiting: c.line.name}
		m.update(n, n.Phase, c.line.message(nil))
	}
	return c
}

func (l *line) message(holders []string) string {
	message := "Waiting for " + l.name + " lock"
	if len(holders) > 0 {
		message += ", held by " + strings.Join(holders, ", ")
	}
	return message
}

// askForLocks has one line ask, and reports whether any was due.
func (m *Machine) askForLocks() bool {
	if m.locks.due.Len() == 0 || m.suspended() && m.run.halt == nil {
		return false
	}
	l := m.locks.due.Pop()
	switch c := l.first(); {
	case c == nil:
		l.busy = false
		delete(m.locks.lines, l.name)
	case m.work.Unlocks[c.id()] != nil:
		m.locks.refused = append(m.locks.refused, l)
	default:
		put(&m.locks.asked, c.id(), c)
		m.inquiry.fresh = append(m.inquiry.fresh, Question{Topic: AskLocks, NodeID: c.id(), Locks: l.locks, Held: m.heldAbove(c)})
	}
	return true
}

// heldAbove lists the locks that cannot be given back until the claim is granted: those of the
// workflow, and of the templates around the node.
func (m *Machine) heldAbove(c *claim) (held []Holder) {
	ids := []string{""}
	if asker, ok := c.waiter.(*call); ok {
		for b := asker.body; b != nil; b = b.try.call.body {
			ids = append(ids, b.try.call.node.ID)
		}
	}
	for _, id := range ids {
		if m.holds(id) {
			for _, lock := range m.work.Locks[id].Locks {
				held = append(held, Holder{Lock: lock, RunID: m.state.RunID, Run: m.wf.Name, NodeID: id})
			}
		}
	}
	return held
}

func (m *Machine) answerLocks(q Question, answer Answer) {
	c := m.locks.asked[q.NodeID]
	if c == nil {
		return
	}
	delete(m.locks.asked, q.NodeID)
	if m.work.Locks[q.NodeID] == nil {
		put(&m.work.Locks, q.NodeID, &lockNote{Locks: q.Locks})
		m.out.save = true
	}
	m.agenda.poke(c.waiter)
	switch {
	case c.dropped:
		m.unlock(q.NodeID, q.Locks, nil)
	case answer.Err != nil:
		c.err = fmt.Errorf("lock %s: %w", c.line.name, answer.Err)
	case answer.Wait != "":
		m.refuse(c, answer)
		return
	default:
		c.held, m.out.save = true, true
		m.work.Locks[q.NodeID] = &lockNote{Locks: q.Locks, Held: true}
	}
	m.locks.due.Push(c.line)
}

func (m *Machine) refuse(c *claim, answer Answer) {
	c.refused = true
	m.locks.refused = append(m.locks.refused, c.line)
	c.line.selfBlocked = len(answer.Holders) > 0
	var holders []string
	for _, holder := range answer.Holders {
		name := holder.Run
		if holder.RunID != m.state.RunID {
			c.line.selfBlocked = false
		} else if n := m.nodes[holder.NodeID]; !m.disown(holder) && n != nil {
			name = n.Name
		}
		holders = append(holders, name)
	}
	if note := m.work.Locks[c.id()]; !slices.Equal(note.Holders, holders) {
		note.Holders, m.out.save = holders, true
	}
	message := c.line.message(holders)
	if len(holders) == 0 {
		message += ": " + answer.Wait
	}
	if c.node != nil {
		m.update(c.node, c.node.Phase, message)
	} else if m.wf.Status.Message != message {
		m.wf.Status.Message, m.out.save = message, true
	}
}

// disown gives up a hold that was taken for this run and never saved, and reports whether it did.
func (m *Machine) disown(holder Holder) bool {
	if note := m.work.Locks[holder.NodeID]; note != nil && note.Held {
		return false
	}
	if pending := m.work.Unlocks[holder.NodeID]; pending == nil && m.locks.asked[holder.NodeID] == nil {
		m.owe(holder.NodeID, &unlockNote{Locks: []Lock{holder.Lock}})
	}
	return true
}

// dropClaim leaves the line, or gives the locks back after storing memo, which may be nil.
func (m *Machine) dropClaim(c *claim, memo *Memo) {
	c.dropped = true
	if note := m.work.Locks[c.id()]; note != nil {
		m.unlock(c.id(), note.Locks, memo)
	}
	if c.refused && !c.held {
		m.locks.retry()
	}
}

func (m *Machine) unlock(id string, locks []Lock, memo *Memo) {
	delete(m.work.Locks, id)
	m.owe(id, &unlockNote{Locks: locks, Memo: memo})
}

func (m *Machine) owe(id string, note *unlockNote) {
	put(&m.work.Unlocks, id, note)
	m.out.save = true
	m.out.commands = append(m.out.commands, Command{Verb: Unlock, NodeID: id, Locks: note.Locks, Memo: note.Memo})
}

// Unlocked confirms an Unlock command.
func (m *Machine) Unlocked(nodeID string) {
	if m.work.Unlocks[nodeID] == nil {
		return
	}
	delete(m.work.Unlocks, nodeID)
	m.out.save = m.out.save || m.Phase().Final()
	m.locks.retry()
}

func (m *Machine) holds(id string) bool {
	note := m.work.Locks[id]
	return note != nil && note.Held
}

// HoldsLock reports whether the stored run holds or waits for locks under that node ID, which is
// empty for the workflow itself.
func HoldsLock(wf *workflow.Workflow, nodeID string) bool {
	if wf.Status.Settle == nil || wf.Status.Phase.Final() {
		return false
	}
	w, err := decodeWork(wf.Status.Settle)
	return err != nil || w.Locks[nodeID] != nil
}
