-- A release can use the tables if it knows a version from oldest_reader to version.
CREATE TABLE settle_schema (
    version       INTEGER NOT NULL,
    oldest_reader INTEGER NOT NULL
);
INSERT INTO settle_schema VALUES (1, 1);

-- What every save rewrites. due is in microseconds since 1970.
CREATE TABLE settle_runs (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace TEXT NOT NULL,
    name      TEXT NOT NULL,
    revision  BIGINT NOT NULL DEFAULT 0,
    owner     TEXT,
    due       BIGINT,
    phase     TEXT NOT NULL,
    format    INTEGER NOT NULL,
    status    TEXT NOT NULL,
    UNIQUE (name, namespace)
);
CREATE INDEX settle_runs_namespace ON settle_runs (namespace, id);
CREATE INDEX settle_runs_phase ON settle_runs (phase, id);
CREATE INDEX settle_runs_namespace_phase ON settle_runs (namespace, phase, id);
CREATE INDEX settle_runs_owner ON settle_runs (owner, id) WHERE owner IS NOT NULL;
CREATE INDEX settle_runs_due ON settle_runs (due) WHERE due IS NOT NULL;

CREATE TABLE settle_definitions (
    run_id   INTEGER PRIMARY KEY,
    metadata TEXT NOT NULL,
    specs    TEXT NOT NULL
);

CREATE TABLE settle_labels (
    label  TEXT NOT NULL,
    run_id BIGINT NOT NULL,
    PRIMARY KEY (label, run_id)
) WITHOUT ROWID;
CREATE INDEX settle_labels_run ON settle_labels (run_id);

-- node is never NULL. A constraint on it would make SQLite copy each page that a batch changes.
CREATE TABLE settle_nodes (
    run_id  BIGINT NOT NULL,
    node_id TEXT NOT NULL,
    node    TEXT,
    PRIMARY KEY (run_id, node_id)
);

CREATE TABLE settle_records (
    id        INTEGER PRIMARY KEY AUTOINCREMENT,
    namespace TEXT NOT NULL,
    name      BLOB NOT NULL,
    revision  BIGINT NOT NULL DEFAULT 0,
    value     BLOB,
    UNIQUE (namespace, name)
);
