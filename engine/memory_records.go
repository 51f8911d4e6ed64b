package engine

import (
	"bytes"
	"context"
	"fmt"
	"strconv"
	"sync"
)

// NewMemoryRecords returns records that last as long as the process.
func NewMemoryRecords() Records {
	return &memoryRecords{records: map[Key]Record{}}
}

type memoryRecords struct {
	mu      sync.Mutex
	version int64
	records map[Key]Record
}

func (m *memoryRecords) Get(_ context.Context, key Key) (Record, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	record, ok := m.records[key]
	if !ok {
		return Record{}, fmt.Errorf("record %s: %w", key, ErrNotFound)
	}
	return Record{bytes.Clone(record.Value), record.Version}, nil
}

func (m *memoryRecords) Swap(_ context.Context, key Key, record Record) (string, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.records[key].Version != record.Version {
		return "", fmt.Errorf("record %s: %w", key, ErrConflict)
	}
	m.version++
	version := strconv.FormatInt(m.version, 10)
	m.records[key] = Record{bytes.Clone(record.Value), version}
	return version, nil
}

func (m *memoryRecords) Delete(_ context.Context, key Key, version string) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	switch record, ok := m.records[key]; {
	case !ok:
		return fmt.Errorf("record %s: %w", key, ErrNotFound)
	case record.Version != version:
		return fmt.Errorf("record %s: %w", key, ErrConflict)
	}
	delete(m.records, key)
	return nil
}
