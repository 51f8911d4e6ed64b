package sqlstore_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	_ "modernc.org/sqlite"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/engine/sqlstore"
	"github.com/settle/settle/workflow"
)

const pause = `
apiVersion: argoproj.io/v1alpha1
kind: Workflow
metadata: {name: pause}
spec:
  entrypoint: main
  templates: [{name: main, suspend: {duration: 1ms}}]
`

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

func Example() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	defer db.Close()
	db.SetMaxOpenConns(1) // Only a database without a file needs this.

	check(sqlstore.Migrate(ctx, db, sqlstore.SQLite))
	store, err := sqlstore.Open(ctx, db, sqlstore.SQLite)
	check(err)
	eng, err := engine.New(engine.Config{Store: store})
	check(err)

	wf, err := workflow.Parse([]byte(pause))
	check(err)
	done, err := eng.Run(ctx, wf) // After a crash, the same call resumes the run.
	check(err)
	fmt.Println(done.Status.Phase)
	// Output: Succeeded
}

func ExampleInTransaction() {
	ctx := context.Background()
	db, err := sql.Open("sqlite", ":memory:")
	check(err)
	defer db.Close()
	db.SetMaxOpenConns(1)
	check(sqlstore.Migrate(ctx, db, sqlstore.SQLite))
	store, err := sqlstore.Open(ctx, db, sqlstore.SQLite)
	check(err)
	eng, err := engine.New(engine.Config{Store: store})
	check(err)
	wf, err := workflow.Parse([]byte(pause))
	check(err)

	tx, err := db.BeginTx(ctx, nil)
	check(err)
	run, err := eng.Submit(ctx, wf, engine.WithTransaction(sqlstore.InTransaction(store, tx.QueryRowContext)))
	check(err)
	check(tx.Rollback())

	_, err = eng.Get(ctx, engine.KeyOf(run))
	fmt.Println(err)
	// Output: run default/pause: not found
}
