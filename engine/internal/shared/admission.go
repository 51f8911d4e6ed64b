package shared

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"
)

// Quota caps the runs that share a key.
type Quota struct {
	Key string `json:"key,omitempty"`
	// Limit is how many are admitted at once, or zero for any number.
	Limit int `json:"limit,omitempty"`
}

// admission returns the gate that admits runs under the quota. Its limit is zero if none does.
// Keys compete only for the places of Parallelism, so without it each has a gate of its own.
func (t *Table) admission(quota Quota) (Key, gate) {
	if limit := t.options.Parallelism; limit > 0 {
		return Key{t.options.Namespace, "admission"}, gate{Limit: limit, Admission: true}
	}
	return recordKey(t.options.Namespace, "admission", quota.Key), gate{Limit: quota.Limit, Admission: true}
}

// Admit lets a run start, or queues it. A free place goes to the key that has the fewest runs, then
// to the highest priority, then to the key that was served longest ago, then to the oldest run.
func (t *Table) Admit(ctx context.Context, now time.Time, run Run, quota Quota) (Outcome, error) {
	key, settings := t.admission(quota)
	if settings.Limit <= 0 {
		return Outcome{}, nil
	}
	v, admitted, err := t.ask(ctx, now, key, settings, waiter{party: party{Run: run, Quota: quota}, Present: true})
	if err != nil {
		return Outcome{}, err
	}
	if admitted != nil {
		return Outcome{Wake: tidy(v.wake(), run.ID)}, nil
	}
	outcome := Outcome{Wake: tidy(v.wakeAfterRefusal(), run.ID)}
	if t.options.Parallelism <= 0 || v.gate.shares().full(quota) {
		outcome.Answer.Wait = fmt.Sprintf("Waiting for one of the %d places for runs of %q", quota.Limit, quota.Key)
	} else {
		outcome.Answer.Wait = fmt.Sprintf("Waiting for one of the %d places for runs", settings.Limit)
	}
	return outcome, nil
}

// Leave frees a run's place, or takes it out of the queue, and returns the runs to wake.
func (t *Table) Leave(ctx context.Context, now time.Time, run Run, quota Quota) ([]Run, error) {
	key, settings := t.admission(quota)
	if settings.Limit <= 0 {
		return nil, nil
	}
	wake, err := t.leave(ctx, now, key, party{Run: run}.id())
	return tidy(wake, run.ID), err
}

// shares says how the places of a gate are shared among quota keys.
type shares struct {
	running map[string]int
	turns   map[string]int64
}

func (g *gate) shares() shares {
	s := shares{turns: g.Turns}
	if g.Admission {
		s.running = map[string]int{}
		for _, h := range g.Holders {
			s.running[h.Quota.Key]++
		}
	}
	return s
}

func (s shares) full(q Quota) bool { return q.Limit > 0 && s.running[q.Key] >= q.Limit }

// compare puts first the party that should be admitted first.
func (s shares) compare(a, b party) int {
	if full := s.full(a.Quota); full != s.full(b.Quota) {
		if full {
			return 1
		}
		return -1
	}
	if order := cmp.Or(
		cmp.Compare(s.running[a.Quota.Key], s.running[b.Quota.Key]),
		cmp.Compare(b.Priority, a.Priority),
		cmp.Compare(s.turns[a.Quota.Key], s.turns[b.Quota.Key]),
	); order != 0 {
		return order
	}
	return compareParties(a, b)
}

// nextAdmitted deals out all the free places at once. If only the head could take one, each
// admission would wait for a poll whenever the next run is another process's.
func (g *gate) nextAdmitted() []waiter {
	s, waiting := g.shares(), slices.Clone(g.Queue)
	s.turns = maps.Clone(s.turns)
	var next []waiter
	for len(next) < g.free() && len(waiting) > 0 {
		first := slices.MinFunc(waiting, func(a, b waiter) int { return s.compare(a.party, b.party) })
		if s.full(first.Quota) {
			break
		}
		next = append(next, first)
		waiting = slices.DeleteFunc(waiting, func(w waiter) bool { return w.id() == first.id() })
		s.running[first.Quota.Key]++
		s.turns = withTurn(s.turns, first.Quota.Key)
	}
	return next
}

// withTurn makes key the one that was served last.
func withTurn(turns map[string]int64, key string) map[string]int64 {
	if turns == nil {
		turns = map[string]int64{}
	}
	var last int64
	for _, turn := range turns {
		last = max(last, turn)
	}
	turns[key] = last + 1
	return turns
}
