//go:build cluster

package k8sexec_test

import (
	"testing"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/enginetest"
	"github.com/settle/settle/internal/clustertest"
	"github.com/settle/settle/k8sexec"
)

func TestRecordsOnCluster(t *testing.T) {
	t.Parallel()
	enginetest.TestRecords(t, func(t *testing.T) (engine.Records, string, string) {
		c := clustertest.New(t)
		return k8sexec.NewRecords(c.Client), c.Namespace, clustertest.New(t).Namespace
	})
}
