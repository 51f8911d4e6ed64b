package k8sexec_test

import (
	"log"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
)

// A Reconciler for other people's workflows. Their resource templates act as their own service
// accounts, and their templates, locks and memoized results are in the cluster.
func ExampleNewResources() {
	cluster, err := rest.InClusterConfig()
	if err != nil {
		log.Fatal(err)
	}
	resources, err := k8sexec.NewResources(cluster, k8sexec.ResourceConfig{Confine: true})
	if err != nil {
		log.Fatal(err)
	}
	client := kubernetes.NewForConfigOrDie(cluster)
	_, err = engine.NewReconciler(engine.Config{
		Executor: k8sexec.New(client, k8sexec.Config{Resources: resources}),
		Source:   k8sexec.NewSource(client, dynamic.NewForConfigOrDie(cluster)),
		Records:  k8sexec.NewRecords(client),
	})
	if err != nil {
		log.Fatal(err)
	}
}
