package fake

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
	dynamicfake "k8s.io/client-go/dynamic/fake"
	clienttesting "k8s.io/client-go/testing"
	"sigs.k8s.io/yaml"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec/fake/internal/apiserver"
	"github.com/settle/settle/k8sexec/internal/resource"
)

// objects is what resource templates act on.
type objects struct {
	cluster *Cluster
	server  *apiserver.Server
	// kinds knows every kind of which an object has been created.
	kinds *meta.DefaultRESTMapper
}

func newObjects(c *Cluster) *objects {
	o := &objects{cluster: c, kinds: meta.NewDefaultRESTMapper(nil)}
	o.server = apiserver.New(apiserver.Hooks{
		Admit: o.admit,
		Delete: func(key apiserver.Key, object apiserver.Object, _ metav1.DeleteOptions) {
			o.server.Remove(key, apiserver.Copy(object))
		},
		Changed: func(apiserver.Event) {},
		Deliver: c.deliver,
	})
	return o
}

// Dynamic returns a client for the objects of resource templates. Every kind exists. These objects
// are kept apart from those of [Cluster.Client], and no controller acts on them: script their
// [Outcome.Status].
func (c *Cluster) Dynamic() dynamic.Interface { return dynamicClient{objects: c.objects} }

// Resources returns the real executor of resource templates, acting on [Cluster.Dynamic]. Give it
// to k8sexec.Config.
func (c *Cluster) Resources() engine.Executor {
	return resource.New(resource.Config{
		Mapper: anyKind{builtinKinds(), c.objects},
		Client: func(attempt *engine.Attempt) (dynamic.Interface, error) {
			c.mu.Lock()
			defer c.mu.Unlock()
			return dynamicClient{c.objects, c.outcomeOf(attempt, Outcome.fitsResource)}, nil
		},
	})
}

func (o Outcome) fitsResource() error {
	if !reflect.DeepEqual(o, Outcome{Status: o.Status, Duration: o.Duration}) {
		return errors.New("is for a resource template, which takes only Status and Duration")
	}
	_, err := o.statusPatch()
	return err
}

func (o Outcome) statusPatch() ([]byte, error) {
	status, err := yaml.YAMLToJSON([]byte(o.Status))
	if err != nil {
		return nil, fmt.Errorf("has a Status that cannot be read: %w", err)
	}
	return fmt.Appendf(nil, `{"status":%s}`, status), nil
}

// dynamicClient gives what is written through it the outcome's status.
type dynamicClient struct {
	*objects
	outcome Outcome
}

// Resource makes a fake client for just that resource, as one must know its resources beforehand.
func (d dynamicClient) Resource(kind schema.GroupVersionResource) dynamic.NamespaceableResourceInterface {
	client := dynamicfake.NewSimpleDynamicClientWithCustomListKinds(runtime.NewScheme(), map[schema.GroupVersionResource]string{kind: "ObjectList"})
	d.cluster.serve(&client.Fake, d.server, func(action clienttesting.Action) (runtime.Object, error) {
		answer, err := d.server.Answer(action, true)
		if written, ok := answer.(apiserver.Object); ok && action.GetVerb() != "get" && d.outcome.Status != "" {
			key := apiserver.Scope(action)
			key.Name = written.GetName()
			d.cluster.after(cmp.Or(d.outcome.Duration, d.cluster.config.Duration), func() { d.setStatus(key) })
		}
		return answer, err
	})
	return client.Resource(kind)
}

func (d dynamicClient) setStatus(key apiserver.Key) {
	patch, err := d.outcome.statusPatch()
	object := d.server.Get(key)
	if object == nil || err != nil { // Verify reports the error.
		return
	}
	if patched, err := apiserver.Patched(object, types.MergePatchType, patch); err == nil {
		d.server.Put(key, patched)
	}
}
