package k8sexec_test

import (
	"testing"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/enginetest"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
)

func TestRecordsOnFake(t *testing.T) {
	enginetest.TestRecords(t, func(*testing.T) (engine.Records, string, string) {
		return k8sexec.NewRecords(fake.NewCluster(fake.Config{}).Client()), "team", "other"
	})
}
