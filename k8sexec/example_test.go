package k8sexec_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"
	kubefake "k8s.io/client-go/kubernetes/fake"
	"k8s.io/client-go/rest"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/workflow"
)

func ExampleNew() {
	ctx := context.Background()
	config, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	config.QPS, config.Burst = 200, 400
	clientset, err := kubernetes.NewForConfig(config)
	if err != nil {
		log.Fatal(err)
	}
	executor := k8sexec.New(clientset, k8sexec.Config{Namespace: "jobs"})
	if err := executor.Preflight(ctx, ""); err != nil {
		log.Fatal(err)
	}
	eng, err := engine.New(engine.Config{Executor: executor})
	if err != nil {
		log.Fatal(err)
	}
	log.Print(eng.Start(ctx))
}

func ExampleConfig_Rules() {
	for _, rule := range (k8sexec.Config{}).Rules() {
		fmt.Println(rule.Resources, rule.Verbs)
	}
	// Output:
	// [pods] [create get list watch patch delete]
	// [pods/log] [get]
}

func ExampleConfig_amend() {
	executor := k8sexec.New(kubefake.NewClientset(), k8sexec.Config{
		Amend: func(_ context.Context, _ *engine.Attempt, pod *corev1.Pod) error {
			if !strings.HasPrefix(pod.Spec.Containers[0].Image, "registry.example/") {
				return errors.New("the image is not from our registry")
			}
			pod.Spec.PriorityClassName = "batch"
			return nil
		},
	})
	_, err := executor.Pod(context.Background(), &engine.Attempt{
		Run:      &engine.Run{Key: engine.Key{Namespace: "jobs", Name: "nightly"}},
		Template: &workflow.Template{Container: &corev1.Container{Image: "busybox"}},
	})
	fmt.Println(err)
	// Output: the pod was refused: the image is not from our registry
}
