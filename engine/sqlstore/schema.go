package sqlstore

import (
	"context"
	"database/sql"
	_ "embed"
	"errors"
	"fmt"

	"github.com/settle/settle/engine"
)

// Dialect is a kind of database.
type Dialect string

// The databases.
const (
	// SQLite is version 3.35 or later.
	SQLite   Dialect = "sqlite"
	Postgres Dialect = "postgres"
)

// ErrNotMigrated means that the database has no tables of Settle's, or those of an older release.
var ErrNotMigrated = errors.New("the database needs sqlstore.Migrate")

var (
	//go:embed schema/sqlite-1.sql
	sqlite1 string
	//go:embed schema/postgres-1.sql
	postgres1 string
)

// Migrations returns the scripts that [Migrate] runs, for those who have a migration tool of their
// own. Run each once, in order. Later releases only add to them.
func Migrations(dialect Dialect) []string {
	switch dialect {
	case SQLite:
		return []string{sqlite1}
	case Postgres:
		return []string{postgres1}
	}
	return nil
}

// Migrate creates Settle's tables, or brings them up to date. It can be repeated, also by several
// processes at once. It switches an SQLite file to write-ahead logging, so that reads and writes do
// not block each other.
func Migrate(ctx context.Context, db *sql.DB, dialect Dialect) error {
	d, err := newDatabase(ctx, db, dialect)
	if err == nil && dialect == SQLite {
		err = d.read(ctx, func() error { return d.on(db).exec(ctx, "PRAGMA journal_mode = WAL") })
	}
	if err == nil {
		err = d.write(ctx, func() error {
			return d.transact(ctx, d.readCommitted(), func(tx *sql.Tx) error { return d.migrate(ctx, tx) })
		})
	}
	if err != nil {
		return fmt.Errorf("migrating the database: %w", err)
	}
	return nil
}

func (d *database) migrate(ctx context.Context, tx *sql.Tx) error {
	if d.dialect == Postgres {
		// The number spells "settle".
		if _, err := tx.ExecContext(ctx, "SELECT pg_advisory_xact_lock(126879582678117)"); err != nil {
			return err
		}
	}
	version, err := d.schemaVersion(ctx, d.on(tx))
	if err != nil {
		return err
	}
	scripts := Migrations(d.dialect)
	for _, script := range scripts[min(version, len(scripts)):] {
		if _, err := tx.ExecContext(ctx, script); err != nil {
			return err
		}
	}
	return nil
}

// schemaVersion is zero for a database without Settle's tables. It refuses a version that this
// release cannot use.
func (d *database) schemaVersion(ctx context.Context, c conn) (int, error) {
	find := "SELECT count(*) FROM sqlite_master WHERE name = 'settle_schema'"
	if d.dialect == Postgres {
		find = "SELECT count(*) FROM pg_tables WHERE tablename = 'settle_schema' AND schemaname = ANY (current_schemas(false))"
	}
	var tables, version, oldest int
	if err := c(ctx, find).Scan(&tables); err != nil || tables == 0 {
		return 0, err
	}
	if err := c(ctx, "SELECT version, oldest_reader FROM settle_schema").Scan(&version, &oldest); err != nil {
		return 0, err
	}
	if known := len(Migrations(d.dialect)); oldest > known {
		return 0, fmt.Errorf("%w: the tables are at version %d, and this release knows up to %d", engine.ErrFormat, version, known)
	}
	return version, nil
}

func (d *database) checkSchema(ctx context.Context) error {
	version, err := d.schemaVersion(ctx, d.on(d.db))
	if known := len(Migrations(d.dialect)); err == nil && version < known {
		return fmt.Errorf("%w: its tables are at version %d, and this release needs %d", ErrNotMigrated, version, known)
	}
	return err
}
