package engine_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

// fleet is three engines on one store and one cluster, and the rules that they must keep.
type fleet struct {
	t       *testing.T
	store   engine.Store
	cluster *world
	healsAt time.Time

	mu       sync.Mutex
	dice     *rand.Rand
	replicas [3]*replica
	// faultRate is the percentage of remote calls that fail during the storm.
	faultRate int
	tenants   map[engine.Key]string
	launched  map[string]bool
	// verdicts has each ending that was stored, and announced those that OnComplete was told of.
	verdicts, announced map[string]workflow.Phase
}

func newFleet(t *testing.T, seed uint64) *fleet {
	f := &fleet{
		t: t, store: engine.NewMemoryStore(), cluster: newWorld(), healsAt: time.Now().Add(storm), dice: rand.New(rand.NewPCG(seed, 99)),
		tenants: map[engine.Key]string{}, launched: map[string]bool{}, verdicts: map[string]workflow.Phase{}, announced: map[string]workflow.Phase{},
	}
	f.faultRate, f.cluster.quota = []int{0, 2, 10}[f.dice.IntN(3)], []int{0, 3}[f.dice.IntN(2)]
	f.cluster.onCreate = f.checkLaunch
	for slot := range f.replicas {
		f.boot(slot)
	}
	return f
}

func upTo(dice *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(dice.Int64N(int64(limit)))
}

func (f *fleet) engine(slot int) *engine.Engine {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.replicas[slot].engine
}

func (f *fleet) boot(slot int) *replica {
	r := &replica{fleet: f}
	r.engine, r.stop = started(f.t, engine.Config{
		Store: remoteStore{f.store, r}, Records: remoteRecords{recordsOf(f.store), r}, Executor: remoteCluster{watched{f.cluster}, r},
		Funcs: work(slowly(2 * time.Second)), RunLimit: f.tenantOf, OnComplete: r.announce,
	})
	f.mu.Lock()
	defer f.mu.Unlock()
	f.replicas[slot] = r
	return r
}

// harass redeploys, kills and cuts off the replica in a slot, until the storm is over.
func (f *fleet) harass(slot int, dice *rand.Rand) {
	for r := f.replicas[slot]; time.Now().Before(f.healsAt); {
		time.Sleep(upTo(dice, time.Minute))
		switch dice.IntN(3) {
		case 0:
			r.cutOff.Store(true)
			time.Sleep(upTo(dice, time.Minute))
			r.cutOff.Store(false)
		case 1:
			r.dead.Store(true)
			fallthrough
		default:
			r.stop()
			r = f.boot(slot)
		}
	}
}

func (f *fleet) tenantOf(wf *workflow.Workflow) (string, int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.tenants[engine.KeyOf(wf)] = wf.Labels["tenant"]
	return wf.Labels["tenant"], runsPerTenant
}

func endingName(wf *workflow.Workflow) string {
	return fmt.Sprint(wf.Name, "/", wf.Status.Settle.Generation)
}

func (f *fleet) checkSave(wf *workflow.Workflow) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if verdict, ended := f.verdicts[endingName(wf)]; ended {
		assert.Equal(f.t, verdict, wf.Status.Phase, "the verdict of %s changed", endingName(wf))
	} else if wf.Status.Phase.Final() {
		f.verdicts[endingName(wf)] = wf.Status.Phase
	}
}

// checkLaunch is called with the cluster's lock, as a pod is created.
func (f *fleet) checkLaunch(a *engine.Attempt, running []*engine.Attempt) {
	f.mu.Lock()
	defer f.mu.Unlock()
	assert.False(f.t, f.launched[a.IdempotencyKey()], "%s has a second pod", a.NodeName)
	f.launched[a.IdempotencyKey()] = true
	runs := map[engine.Key]bool{a.Run.Key: true}
	for _, other := range running {
		assert.False(f.t, a.Template.Name == "locked" && other.Template.Name == "locked", "%s and %s share the mutex", a.NodeName, other.NodeName)
		if f.tenants[other.Run.Key] == f.tenants[a.Run.Key] {
			runs[other.Run.Key] = true
		}
	}
	assert.LessOrEqual(f.t, len(runs), runsPerTenant, "a tenant has pods of %v", runs)
}

func (f *fleet) checkNothingIsLeft() {
	page, err := f.store.List(f.t.Context(), engine.Query{})
	require.NoError(f.t, err)
	for _, entry := range page.Entries {
		assert.Nil(f.t, entry.Workflow.DeletionTimestamp, "%s is not deleted", entry.Workflow.Name)
		assert.Empty(f.t, entry.Owner, "%s is still owned", entry.Workflow.Name)
	}
	assert.Zero(f.t, f.cluster.running())
	f.mu.Lock()
	defer f.mu.Unlock()
	assert.Equal(f.t, f.verdicts, f.announced)
}

// replica is one life of an engine. One that is cut off from the store still reaches the cluster.
type replica struct {
	*fleet
	engine       *engine.Engine
	stop         func()
	cutOff, dead atomic.Bool
}

// travel is one way of a remote call. It takes a while, and may fail.
func (r *replica) travel(toStore bool) error {
	r.mu.Lock()
	delay, lost := upTo(r.dice, 20*time.Millisecond), r.dice.IntN(100) < r.faultRate && time.Now().Before(r.healsAt)
	r.mu.Unlock()
	time.Sleep(delay)
	if lost || r.dead.Load() || toStore && r.cutOff.Load() {
		return &engine.WaitError{Err: errDown}
	}
	return nil
}

// remotely makes a call that may fail before it takes effect, or after.
func remotely[T any](r *replica, toStore bool, call func() (T, error)) (none T, err error) {
	if err := r.travel(toStore); err != nil {
		return none, err
	}
	result, err := call()
	if lost := r.travel(toStore); lost != nil {
		return none, lost
	}
	return result, err
}

func (r *replica) send(toStore bool, call func() error) error {
	_, err := remotely(r, toStore, func() (struct{}, error) { return struct{}{}, call() })
	return err
}

func (r *replica) announce(_ context.Context, wf *workflow.Workflow) error {
	return r.send(false, func() error {
		r.mu.Lock()
		defer r.mu.Unlock()
		r.announced[endingName(wf)] = wf.Status.Phase
		return nil
	})
}

type remoteStore struct {
	store engine.Store
	*replica
}

func (s remoteStore) Create(ctx context.Context, entry engine.Entry) (int64, error) {
	return remotely(s.replica, true, func() (int64, error) { return s.store.Create(ctx, entry) })
}

func (s remoteStore) Get(ctx context.Context, key engine.Key) (engine.Entry, error) {
	return remotely(s.replica, true, func() (engine.Entry, error) { return s.store.Get(ctx, key) })
}

func (s remoteStore) List(ctx context.Context, query engine.Query) (engine.Page, error) {
	return remotely(s.replica, true, func() (engine.Page, error) { return s.store.List(ctx, query) })
}

func (s remoteStore) Update(ctx context.Context, update engine.Update) (int64, error) {
	return remotely(s.replica, true, func() (int64, error) {
		version, err := s.store.Update(ctx, update)
		if err == nil {
			s.checkSave(update.Workflow)
		}
		return version, err
	})
}

func (s remoteStore) Delete(ctx context.Context, key engine.Key, version int64) error {
	return s.send(true, func() error { return s.store.Delete(ctx, key, version) })
}

type remoteRecords struct {
	records engine.Records
	*replica
}

func (r remoteRecords) Get(ctx context.Context, key engine.Key) (engine.Record, error) {
	return remotely(r.replica, true, func() (engine.Record, error) { return r.records.Get(ctx, key) })
}

func (r remoteRecords) Swap(ctx context.Context, key engine.Key, record engine.Record) (string, error) {
	return remotely(r.replica, true, func() (string, error) { return r.records.Swap(ctx, key, record) })
}

func (r remoteRecords) Delete(ctx context.Context, key engine.Key, version string) error {
	return r.send(true, func() error { return r.records.Delete(ctx, key, version) })
}

type remoteCluster struct {
	watched
	replica *replica
}

func (c remoteCluster) Start(ctx context.Context, a *engine.Attempt) error {
	return c.replica.send(false, func() error { return c.watched.Start(ctx, a) })
}

func (c remoteCluster) Stop(ctx context.Context, a *engine.Attempt) error {
	return c.replica.send(false, func() error { return c.watched.Stop(ctx, a) })
}

func (c remoteCluster) Release(ctx context.Context, release engine.Release) error {
	return c.replica.send(false, func() error { return c.watched.Release(ctx, release) })
}
