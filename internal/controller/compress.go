package controller

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"io"
	"sync"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

// These bound the memory that one status can claim: gzip packs a thousand bytes into one, and the
// three bytes of an empty JSON object become a whole struct.
const (
	maxNodeBytes   = 32 << 20
	maxNodeObjects = 500_000
)

var compressors = sync.Pool{New: func() any {
	writer, _ := gzip.NewWriterLevel(nil, gzip.BestSpeed) // The level is valid.
	return writer
}}

func checkNodeSize(nodes []byte) error {
	if len(nodes) > maxNodeBytes || bytes.Count(nodes, []byte("{")) > maxNodeObjects {
		return fmt.Errorf("the nodes have over %d MiB or %d objects of JSON: %w", maxNodeBytes>>20, maxNodeObjects, engine.ErrTooLarge)
	}
	return nil
}

// compress refuses what decompressNodes would.
func compress(nodes []byte) ([]byte, error) {
	if err := checkNodeSize(nodes); err != nil {
		return nil, err
	}
	var compressed bytes.Buffer
	writer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	writer.Reset(&compressed)
	if _, err := writer.Write(nodes); err != nil {
		return nil, err
	}
	err := writer.Close()
	return compressed.Bytes(), err
}

func decompressNodes(compressed []byte) (map[string]*workflow.Node, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, fmt.Errorf("compressedNodes: %w", err)
	}
	data, err := io.ReadAll(io.LimitReader(reader, maxNodeBytes+1))
	if err == nil {
		err = checkNodeSize(data)
	}
	var nodes map[string]*workflow.Node
	if err == nil {
		err = json.Unmarshal(data, &nodes)
	}
	if err != nil {
		return nil, fmt.Errorf("compressedNodes: %w", err)
	}
	for id, node := range nodes {
		if node == nil {
			return nil, fmt.Errorf("compressedNodes: node %q is null", id)
		}
	}
	return nodes, nil
}
