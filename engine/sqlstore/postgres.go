package sqlstore

import (
	"context"
	"fmt"
	"strings"

	"github.com/settle/settle/engine"
)

// postgresWriter makes each write one statement, whose other parts take effect only if its first
// returns the run.
type postgresWriter struct{}

func (w postgresWriter) create(ctx context.Context, c conn, run *change) (int64, error) {
	return w.write(ctx, c, run, insertRun, run.runArgs())
}

func (w postgresWriter) update(ctx context.Context, c conn, run *change, version int64) error {
	_, err := w.write(ctx, c, run, updateRun, run.runArgs(idOf(version), revisionOf(version)))
	return err
}

func (postgresWriter) write(ctx context.Context, c conn, run *change, first string, args parameters) (id int64, err error) {
	// Drivers differ in how they pass arrays, and agree on text.
	array := func(lines []string) string {
		return fmt.Sprintf("string_to_array(%s::text, chr(10))", args.add(strings.Join(lines, "\n")))
	}
	statement := "WITH run AS (" + first + ")"
	if run.metadata != "" {
		statement += fmt.Sprintf(`, definition AS (
			INSERT INTO settle_definitions (run_id, metadata, specs) SELECT id, %[1]s::text, %[2]s::text FROM run
			ON CONFLICT (run_id) DO UPDATE SET metadata = excluded.metadata, specs = excluded.specs
		), old_labels AS (
			DELETE FROM settle_labels WHERE run_id = (SELECT id FROM run) AND label <> ALL (%[3]s)
		), new_labels AS (
			INSERT INTO settle_labels (label, run_id) SELECT unnest(%[3]s), id FROM run ON CONFLICT DO NOTHING
		)`, args.add(run.metadata), args.add(run.specs), array(run.labels))
	}
	if len(run.removed) > 0 {
		statement += fmt.Sprintf(`, removed AS (
			DELETE FROM settle_nodes WHERE run_id = (SELECT id FROM run) AND node_id IN (SELECT unnest(%s))
		)`, array(run.removed))
	}
	if len(run.nodes) > 0 {
		statement += fmt.Sprintf(`, nodes AS (
			INSERT INTO settle_nodes (run_id, node_id, node) SELECT run.id, n.* FROM run, unnest(%s, %s) AS n
			ON CONFLICT (run_id, node_id) DO UPDATE SET node = excluded.node
		)`, array(run.nodeIDs), array(run.nodes))
	}
	err = c(ctx, statement+" SELECT id FROM run", args...).Scan(&id)
	return id, err
}

func (postgresWriter) remove(ctx context.Context, c conn, key engine.Key, version int64) error {
	return c(ctx, "WITH run AS ("+deleteRun+`),
		definition AS (DELETE FROM settle_definitions WHERE run_id = (SELECT id FROM run)),
		labels AS (DELETE FROM settle_labels WHERE run_id = (SELECT id FROM run)),
		nodes AS (DELETE FROM settle_nodes WHERE run_id = (SELECT id FROM run))
		SELECT id FROM run`, text(key.Namespace), text(key.Name), idOf(version), revisionOf(version),
	).Scan(new(int64))
}
