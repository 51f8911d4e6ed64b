package k8sexec_test

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	restfake "k8s.io/client-go/rest/fake"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

// slowLogs is a client that takes its time over each pod's log.
type slowLogs struct {
	kubernetes.Interface
	delay func(pod string) time.Duration
}

type slowCore struct {
	typedcorev1.CoreV1Interface
	delay func(pod string) time.Duration
}

type slowPods struct {
	typedcorev1.PodInterface
	delay func(pod string) time.Duration
}

func (c slowLogs) CoreV1() typedcorev1.CoreV1Interface {
	return slowCore{c.Interface.CoreV1(), c.delay}
}

func (c slowCore) Pods(namespace string) typedcorev1.PodInterface {
	return slowPods{c.CoreV1Interface.Pods(namespace), c.delay}
}

func (c slowPods) GetLogs(name string, options *corev1.PodLogOptions) *rest.Request {
	client := restfake.RESTClient{Client: restfake.CreateHTTPClient(func(request *http.Request) (*http.Response, error) {
		select {
		case <-request.Context().Done():
		case <-time.After(c.delay(name)):
		}
		if err := request.Context().Err(); err != nil {
			return nil, err
		}
		log, err := c.PodInterface.GetLogs(name, options).Stream(request.Context())
		return &http.Response{StatusCode: http.StatusOK, Body: log}, err
	})}
	return client.Request()
}

// readResults runs that many tasks, which end together and have their results in their logs. It
// counts them by phase.
func readResults(t *testing.T, tasks int, delay func(first bool) time.Duration) map[workflow.Phase]int {
	cluster := fake.NewCluster(fake.Config{Duration: time.Minute})
	client := slowLogs{cluster.Client(), func(pod string) time.Duration {
		first := pod
		for _, other := range cluster.Pods(fake.Selector{}) {
			first = min(first, other.Name)
		}
		return delay(pod == first)
	}}
	wf, err := workflow.Parse(fmt.Appendf(nil, `
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: w}
spec:
  entrypoint: main
  templates:
  - {name: main, steps: [[{name: each, template: work, withSequence: {count: %d}}]]}
  - {name: work, container: {image: i}, outputs: {result: ""}}`, tasks))
	require.NoError(t, err)
	eng, err := engine.New(engine.Config{Executor: k8sexec.New(client, k8sexec.Config{})})
	require.NoError(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
	defer cancel()
	done, err := eng.Run(ctx, wf)
	require.NoError(t, err)
	phases := map[workflow.Phase]int{}
	for _, item := range done.Status.Task("each").Items() {
		phases[item.Phase]++
	}
	return phases
}

func TestALogThatNeverComesCostsNoOtherTaskItsOutputs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		phases := readResults(t, 20, func(first bool) time.Duration {
			if first {
				return time.Hour
			}
			return 0
		})
		assert.Equal(t, map[workflow.Phase]int{workflow.Succeeded: 19, workflow.Error: 1}, phases)
	})
}

func TestOutputsThatWaitForTheirTurnAreNotLost(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		phases := readResults(t, 150, func(bool) time.Duration { return 8 * time.Second })
		assert.Equal(t, map[workflow.Phase]int{workflow.Succeeded: 150}, phases)
	})
}
