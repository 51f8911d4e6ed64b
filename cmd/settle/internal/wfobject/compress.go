package wfobject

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

// jsonSize measures JSON text.
type jsonSize struct{ bytes, objects int }

func sizeOf(text []byte) jsonSize { return jsonSize{len(text), bytes.Count(text, []byte("{"))} }

func (s jsonSize) plus(other jsonSize) jsonSize {
	return jsonSize{s.bytes + other.bytes, s.objects + other.objects}
}

// check is made before writing too, so that what is stored can be read.
func (s jsonSize) check() error {
	if s.bytes > maxNodeBytes || s.objects > maxNodeObjects {
		return fmt.Errorf("the nodes have over %d MiB or %d objects of JSON: %w", maxNodeBytes>>20, maxNodeObjects, engine.ErrTooLarge)
	}
	return nil
}

// gzipped returns a whole gzip stream, with no room to spare, since it may be kept for long.
func gzipped(text []byte) []byte {
	var buffer bytes.Buffer
	writer := compressors.Get().(*gzip.Writer)
	defer compressors.Put(writer)
	writer.Reset(&buffer)
	// A buffer takes every write.
	_, _ = writer.Write(text)
	_ = writer.Close()
	return bytes.Clone(buffer.Bytes())
}

func decompressNodes(compressed []byte) (map[string]*workflow.Node, error) {
	reader, err := gzip.NewReader(bytes.NewReader(compressed))
	if err != nil {
		return nil, fmt.Errorf("compressedNodes: %w", err)
	}
	data, err := io.ReadAll(io.LimitReader(reader, maxNodeBytes+1))
	if err == nil {
		err = sizeOf(data).check()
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
