package shared

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"
)

// Roster is one engine's view of which engines are alive. An engine's lease on all its runs is its
// one heartbeat.
//
// No clock is compared with another: a heartbeat is a counter, and each engine measures for itself
// how long another's has stood still. A mistake costs only a reload, since a run's version fences
// out its former owner.
type Roster struct {
	records Records
	key     Key
	id      string
	lease   time.Duration

	mu       sync.Mutex
	lastBeat time.Time
	peers    map[string]peer
}

// member is an engine's entry in the roster's record.
type member struct {
	Beat  int64         `json:"beat"`
	Lease time.Duration `json:"lease"`
}

// peer is a member, and how long this engine has seen it unchanged.
type peer struct {
	member
	silence time.Duration
}

// term is how long a beat counts: half a lease. That leaves others the second half for seeing the
// last beat and for taking the runs over.
func term(lease time.Duration) time.Duration { return lease / 2 }

func (p peer) gone() bool { return p.silence >= term(p.Lease) }

// forgotten holds long after gone, since an engine that was only paused may yet finish a claim.
func (p peer) forgotten() bool { return p.silence >= 20*p.Lease }

// NewRoster returns the view of the engine with that ID.
func NewRoster(records Records, namespace, id string, lease time.Duration) *Roster {
	return &Roster{records: records, key: Key{namespace, "engines"}, id: id, lease: lease}
}

// Interval is how often to call Beat.
func (r *Roster) Interval() time.Duration { return r.lease / 5 }

// Term is how long after the start of a Beat no other engine takes this one's runs.
func (r *Roster) Term() time.Duration { return term(r.lease) }

// Beat renews this engine's lease, and returns the engines whose runs may be taken over. It goes on
// returning each for twenty leases, or until that engine beats again. Calls must not overlap.
func (r *Roster) Beat(ctx context.Context, now time.Time) (gone []string, err error) {
	r.mu.Lock()
	known := r.peers
	// A long gap means that this engine was paused or the store was down, which says little about
	// the others.
	elapsed := min(max(now.Sub(r.lastBeat), 0), r.lease/4)
	r.mu.Unlock()

	var peers map[string]peer
	err = edit(ctx, r.records, r.key, func(members *map[string]member, _ string) bool {
		if *members == nil {
			*members = map[string]member{}
		}
		(*members)[r.id] = member{Beat: (*members)[r.id].Beat + 1, Lease: r.lease}
		peers = watch(*members, known, elapsed)
		maps.DeleteFunc(*members, func(id string, _ member) bool { return peers[id].forgotten() })
		return true
	})
	if err != nil {
		return nil, err
	}
	r.mu.Lock()
	r.peers, r.lastBeat = peers, now
	r.mu.Unlock()
	return slices.DeleteFunc(slices.Sorted(maps.Keys(peers)), func(id string) bool { return !peers[id].gone() }), nil
}

func watch(members map[string]member, known map[string]peer, elapsed time.Duration) map[string]peer {
	peers := make(map[string]peer, len(members))
	for id, m := range members {
		p := peer{member: m}
		if known[id].member == m {
			p.silence = known[id].silence + elapsed
		}
		peers[id] = p
	}
	return peers
}

// Has reports whether the engine was alive at the last Beat.
func (r *Roster) Has(id string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	p, ok := r.peers[id]
	return ok && !p.gone()
}

// Leave takes this engine off the roster. Call it only once the engine owns no run: nobody looks
// for its runs afterwards.
func (r *Roster) Leave(ctx context.Context) error {
	return edit(ctx, r.records, r.key, func(members *map[string]member, _ string) bool {
		delete(*members, r.id)
		return len(*members) > 0
	})
}
