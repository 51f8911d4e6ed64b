package release_test

import (
	"os"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
	"k8s.io/client-go/kubernetes"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
	"github.com/settle/settle/workflow"
)

// deploy stands for your own code, which takes a clientset and runs a workflow with it.
func deploy(t *testing.T, client kubernetes.Interface) *workflow.Workflow {
	data, err := os.ReadFile("release.yaml")
	require.NoError(t, err)
	wf, err := workflow.Parse(data)
	require.NoError(t, err)
	wf.Spec.Entrypoint = "deploy"
	eng, err := engine.New(engine.Config{Executor: k8sexec.New(client, k8sexec.Config{Namespace: "shop"})})
	require.NoError(t, err)
	done, err := eng.Run(t.Context(), wf, engine.WithParameter("region", "eu"), engine.WithParameter("image", "shop:2.0"))
	require.NoError(t, err)
	return done
}

func TestDeploySurvivesABadDay(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster := fake.NewCluster(fake.Config{})
		cluster.On(fake.Template("deploy").WithAttempt(0), fake.Outcome{Fate: fake.Evicted})
		cluster.Inject(fake.QuotaConflict().Times(5))

		done := deploy(t, cluster.Client())
		require.Equal(t, workflow.Succeeded, done.Status.Phase)
		require.Len(t, cluster.Pods(fake.Template("deploy")), 2)
		require.NoError(t, cluster.Verify())
	})
}
