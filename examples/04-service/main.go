// This program is a multi-tenant backend that runs exports. Start any number of replicas on one
// PostgreSQL database: each can answer any request, and they share the runs.
package main

import (
	"context"
	"database/sql"
	"errors"
	"flag"
	"log"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	_ "github.com/jackc/pgx/v5/stdlib"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/settle/settle/engine/sqlstore"
	"github.com/settle/settle/k8sexec"
)

var (
	listen     = flag.String("listen", "127.0.0.1:8080", "the address to serve on")
	database   = flag.String("database", os.Getenv("DATABASE_URL"), "the URL of the PostgreSQL database")
	kubeconfig = flag.String("kubeconfig", "", "the cluster's kubeconfig, unless this runs in it")
	namespace  = flag.String("namespace", "default", "the namespace of the pods")
)

func main() {
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		return err
	}
	client, err := kubernetes.NewForConfig(config)
	if err != nil {
		return err
	}
	db, err := sql.Open("pgx", *database)
	if err != nil {
		return err
	}
	defer db.Close()
	db.SetMaxIdleConns(16)
	s, err := newService(ctx, db, sqlstore.Postgres, k8sexec.New(client, k8sexec.Config{Namespace: *namespace}))
	if err != nil {
		return err
	}

	server := &http.Server{Addr: *listen, Handler: s.routes(), ReadHeaderTimeout: 10 * time.Second}
	served := make(chan error, 1)
	go func() {
		served <- server.ListenAndServe()
		stop()
	}()
	// After a signal, Start hands this replica's runs to the others.
	err = errors.Join(s.engine.Start(ctx), server.Close())
	if failure := <-served; !errors.Is(failure, http.ErrServerClosed) {
		return failure
	}
	return err
}
