package engine_test

import (
	"testing"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/enginetest"
)

func TestMemoryStore(t *testing.T) {
	enginetest.TestStore(t, func(*testing.T) engine.Store { return engine.NewMemoryStore() })
}

func TestMemoryRecords(t *testing.T) {
	enginetest.TestRecords(t, func(*testing.T) enginetest.RecordsSetup {
		return enginetest.RecordsSetup{Records: engine.NewMemoryRecords()}
	})
}
