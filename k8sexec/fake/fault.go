package fake

import (
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/watch"

	"github.com/settle/settle/k8sexec/fake/internal/apiserver"
)

// Fault is something that goes wrong between a client and the API server. It strikes at every
// chance, unless [Fault.Every] or [Fault.Times] says otherwise.
type Fault struct {
	// A fault of requests has err. An empty verb or resource is any.
	verb, resource string
	err            error
	// applied says that the request is carried out although it fails.
	applied bool
	// A fault of watches has distort.
	distort func(apiserver.Event) []apiserver.Event

	every, times int
}

// Every makes the fault strike at its first chance, and then at every nth.
func (f Fault) Every(n int) Fault {
	f.every = n
	return f
}

// Times makes the fault end once it has struck n times.
func (f Fault) Times(n int) Fault {
	f.times = n
	return f
}

// Failing answers requests with err. The resource is as RBAC has it, such as "pods/log". An empty
// verb or resource is any.
func Failing(verb, resource string, err error) Fault {
	return Fault{verb: verb, resource: resource, err: err}
}

// Forbidden takes a permission away. Access reviews say so too.
func Forbidden(verb, resource string) Fault {
	cause := fmt.Errorf("User %q cannot %s resource %q", "fake", verb, resource) //nolint:staticcheck // The server's wording.
	return Failing(verb, resource, apierrors.NewForbidden(schema.GroupResource{Resource: resource}, "", cause))
}

// QuotaConflict fails the creation of pods with the 409 of a contended ResourceQuota.
func QuotaConflict() Fault {
	return Failing("create", "pods", apierrors.NewConflict(schema.GroupResource{Resource: "resourcequotas"}, quotaName, apiserver.ErrModified))
}

// Throttled fails any request with 429.
func Throttled() Fault {
	return Failing("", "", apierrors.NewTooManyRequests("Too many requests, please try again later.", 1))
}

// LostResponse carries requests out, and answers them with a timeout.
func LostResponse(verb, resource string) Fault {
	f := Failing(verb, resource, apierrors.NewTimeoutError("request did not complete within requested timeout", 0))
	f.applied = true
	return f
}

// DroppedEvents keeps events from watches.
func DroppedEvents() Fault {
	return Fault{distort: func(apiserver.Event) []apiserver.Event { return nil }}
}

// RepeatedEvents sends events twice.
func RepeatedEvents() Fault {
	return Fault{distort: func(e apiserver.Event) []apiserver.Event { return []apiserver.Event{e, e} }}
}

// ReorderedEvents follows an event with the object's previous state.
func ReorderedEvents() Fault {
	return Fault{distort: func(e apiserver.Event) []apiserver.Event {
		if e.Previous == nil {
			return []apiserver.Event{e}
		}
		return []apiserver.Event{e, {Type: watch.Modified, Key: e.Key, Object: e.Previous, Due: e.Due}}
	}}
}

// DelayedEvents makes watches lag, so that caches are stale.
func DelayedEvents(delay time.Duration) Fault {
	return Fault{distort: func(e apiserver.Event) []apiserver.Event {
		e.Due = time.Now().Add(delay)
		return []apiserver.Event{e}
	}}
}

// Injection is a [Fault] in force.
type Injection struct {
	cluster          *Cluster
	fault            Fault
	chances, strikes int
}

// Inject puts a fault in force. It affects clients, and not the cluster's own controllers.
func (c *Cluster) Inject(fault Fault) *Injection {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := &Injection{cluster: c, fault: fault}
	c.injections = append(c.injections, i)
	return i
}

// Strikes counts the requests or events that the fault has struck.
func (i *Injection) Strikes() int {
	i.cluster.mu.Lock()
	defer i.cluster.mu.Unlock()
	return i.strikes
}

// Heal ends the fault.
func (i *Injection) Heal() {
	c := i.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	c.injections = slices.DeleteFunc(c.injections, func(other *Injection) bool { return other == i })
}

func (i *Injection) spent() bool { return i.fault.times > 0 && i.strikes >= i.fault.times }

// strike uses one chance.
func (i *Injection) strike() bool {
	i.chances++
	if i.spent() || (i.chances-1)%max(1, i.fault.every) != 0 {
		return false
	}
	i.strikes++
	return true
}

func (f Fault) covers(r request) bool {
	return f.err != nil && (f.verb == "" || f.verb == r.verb) && (f.resource == "" || f.resource == r.resource)
}

// faultOf returns the fault that strikes a request, or the zero Fault.
func (c *Cluster) faultOf(r request) Fault {
	for _, i := range c.injections {
		if i.fault.covers(r) && i.strike() {
			return i.fault
		}
	}
	return Fault{}
}

func (c *Cluster) allows(r request) bool {
	return !slices.ContainsFunc(c.injections, func(i *Injection) bool {
		return apierrors.IsForbidden(i.fault.err) && i.fault.covers(r) && !i.spent()
	})
}

// deliver passes an event through each fault of watches.
func (c *Cluster) deliver(event apiserver.Event) []apiserver.Event {
	events := []apiserver.Event{event}
	for _, i := range c.injections {
		if i.fault.distort == nil || len(events) == 0 || !i.strike() {
			continue
		}
		var distorted []apiserver.Event
		for _, e := range events {
			distorted = append(distorted, i.fault.distort(e)...)
		}
		events = distorted
	}
	return events
}
