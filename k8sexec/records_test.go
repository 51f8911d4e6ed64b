package k8sexec_test

import (
	"testing"

	"github.com/settle/settle/engine/enginetest"
	"github.com/settle/settle/k8sexec"
	"github.com/settle/settle/k8sexec/fake"
)

func TestRecordsOnFake(t *testing.T) {
	enginetest.TestRecords(t, func(*testing.T) enginetest.RecordsSetup {
		return enginetest.RecordsSetup{Records: k8sexec.NewRecords(fake.NewCluster(fake.Config{}).Client())}
	})
}
