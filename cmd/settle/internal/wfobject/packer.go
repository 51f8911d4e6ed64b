package wfobject

import (
	"encoding/json"
	"reflect"
	"slices"

	"github.com/settle/settle/workflow"
)

// blockNodes is enough nodes to compress well, and few enough to compress again if one changes.
const blockNodes = 256

// packer compresses the nodes of one run, save after save. A series of gzip streams is itself one,
// so nodes that have finished are encoded once, in blocks, and not with every save.
type packer struct {
	blocks []*block
	// sealed has the IDs of the nodes that are in blocks.
	sealed map[string]struct{}
}

// block is some members of a JSON object, each after a comma, as a gzip stream.
type block struct {
	ids        []string
	nodes      []*workflow.Node
	size       jsonSize
	compressed []byte
}

// pack returns the gzipped JSON of the nodes, which must not change afterwards.
func (p *packer) pack(nodes map[string]*workflow.Node) ([]byte, error) {
	p.blocks = slices.DeleteFunc(p.blocks, func(b *block) bool { return !p.keep(b, nodes) })
	if len(p.sealed) == len(nodes) {
		*p = packer{} // A block begins with a comma, so some node has to stay outside the blocks.
	}
	open, err := p.seal(nodes)
	if err != nil {
		return nil, err
	}
	first, err := json.Marshal(open)
	if err != nil {
		return nil, err
	}
	total := sizeOf(first)
	streams := [][]byte{gzipped(first[:len(first)-1])}
	for _, b := range p.blocks {
		total = total.plus(b.size)
		streams = append(streams, b.compressed)
	}
	return slices.Concat(append(streams, gzipped([]byte("}")))...), total.check()
}

// keep reports whether the block's nodes are still as it has them. If not, it unseals them.
func (p *packer) keep(b *block, nodes map[string]*workflow.Node) bool {
	for i, id := range b.ids {
		now := nodes[id]
		if now != b.nodes[i] && !reflect.DeepEqual(now, b.nodes[i]) {
			for _, id := range b.ids {
				delete(p.sealed, id)
			}
			return false
		}
		b.nodes[i] = now // The earlier copy can be collected.
	}
	return true
}

// seal makes blocks of finished nodes, and returns the other nodes. It always leaves at least one.
func (p *packer) seal(nodes map[string]*workflow.Node) (map[string]*workflow.Node, error) {
	open := map[string]*workflow.Node{}
	var finished []string
	for id, node := range nodes {
		if _, sealed := p.sealed[id]; sealed {
			continue
		}
		if node.Phase.Final() {
			finished = append(finished, id)
		} else {
			open[id] = node
		}
	}
	slices.Sort(finished)
	for ; len(finished) > blockNodes; finished = finished[blockNodes:] {
		if err := p.addBlock(finished[:blockNodes], nodes); err != nil {
			return nil, err
		}
	}
	for _, id := range finished {
		open[id] = nodes[id]
	}
	return open, nil
}

func (p *packer) addBlock(ids []string, nodes map[string]*workflow.Node) error {
	b := &block{ids: slices.Clone(ids)}
	members := make(map[string]*workflow.Node, len(ids))
	for _, id := range ids {
		members[id] = nodes[id]
		b.nodes = append(b.nodes, nodes[id])
	}
	text, err := json.Marshal(members)
	if err != nil {
		return err
	}
	// Without its braces and behind a comma, the text continues the object that pack begins.
	text[0] = ','
	text = text[:len(text)-1]
	b.size = sizeOf(text)
	b.compressed = gzipped(text)
	p.blocks = append(p.blocks, b)
	if p.sealed == nil {
		p.sealed = map[string]struct{}{}
	}
	for _, id := range ids {
		p.sealed[id] = struct{}{}
	}
	return nil
}
