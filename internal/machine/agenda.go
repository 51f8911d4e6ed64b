package machine

import (
	"container/heap"
	"time"

	"github.com/settle/settle/internal/fifo"
)

// activity is a part of the run that can move. Its advance looks at how things stand, so calling
// it once too often does no harm.
type activity interface {
	advance()
	entry() *appointment
}

// appointment is an activity's place on the agenda.
type appointment struct {
	poked, parked bool
	// alarm is in Unix microseconds, and zero for none.
	alarm int64
}

func (a *appointment) entry() *appointment { return a }

// agenda is the work list. An event costs only the activities that it puts here.
type agenda struct {
	poked  fifo.Queue[activity]
	parked []activity
	alarms alarms

	// launches and bodies have work to admit.
	launches fifo.Queue[*attempt]
	bodies   []*body
}

// poke has the activity advanced in this step, or the next if none is under way.
func (g *agenda) poke(a activity) {
	if e := a.entry(); !e.poked {
		e.poked = true
		g.poked.Push(a)
	}
}

// park has the activity advanced after the next call of reopen.
func (g *agenda) park(a activity) {
	if e := a.entry(); !e.parked {
		e.parked = true
		g.parked = append(g.parked, a)
	}
}

func (g *agenda) reopen() {
	for _, a := range g.parked {
		a.entry().parked = false
		g.poke(a)
	}
	g.parked = nil
}

func (g *agenda) settleOne() bool {
	if g.poked.Len() == 0 {
		return false
	}
	a := g.poked.Pop()
	a.entry().poked = false
	a.advance()
	return true
}

// wake has the activity advanced at that time, in place of any time set before. Zero is never.
func (g *agenda) wake(a activity, at time.Time) {
	e := a.entry()
	switch {
	case at.IsZero():
		e.alarm = 0
	case at.UnixMicro() != e.alarm:
		e.alarm = at.UnixMicro()
		heap.Push(&g.alarms, alarm{e.alarm, a})
	}
}

// ring pokes the activities whose time has come.
func (g *agenda) ring(now time.Time) {
	for at := g.nextAlarm(); !at.IsZero() && !at.After(now); at = g.nextAlarm() {
		due := g.alarms[0].activity
		due.entry().alarm = 0
		g.poke(due)
	}
}

func (g *agenda) nextAlarm() time.Time {
	for len(g.alarms) > 0 {
		if first := g.alarms[0]; first.at == first.activity.entry().alarm {
			return time.UnixMicro(first.at).UTC()
		}
		heap.Pop(&g.alarms)
	}
	return time.Time{}
}

type alarm struct {
	at       int64
	activity activity
}

// alarms is a heap, in which an alarm that was replaced stays until it comes to the top.
type alarms []alarm

func (h *alarms) Len() int           { return len(*h) }
func (h *alarms) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }
func (h *alarms) Swap(i, j int)      { (*h)[i], (*h)[j] = (*h)[j], (*h)[i] }
func (h *alarms) Push(x any)         { *h = append(*h, x.(alarm)) }
func (h *alarms) Pop() any {
	*h = (*h)[:len(*h)-1]
	return nil
}

// Earliest returns the first of the times that are not zero.
func Earliest(times ...time.Time) (first time.Time) {
	for _, t := range times {
		if !t.IsZero() && (first.IsZero() || t.Before(first)) {
			first = t
		}
	}
	return first
}

// passed reports whether a time that may be zero has come. Times count in whole microseconds, as
// alarms do.
func (m *Machine) passed(t time.Time) bool {
	return !t.IsZero() && t.UnixMicro() <= m.now.UnixMicro()
}
