package main

import (
	"context"
	_ "embed"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/workqueue"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/source"

	v1 "github.com/settle/settle/examples/06-operator/api/v1"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/workflow"
)

const finalizer = "example.com/upgrade"

//go:embed upgrade.yaml
var upgradeYAML []byte

// upgrader runs one upgrade at a time for each Database.
type upgrader struct {
	client  client.Client
	runs    *engine.Reconciler
	upgrade *workflow.Workflow
}

func newUpgrader(c client.Client, config engine.Config) (*upgrader, error) {
	upgrade, err := workflow.Parse(upgradeYAML)
	if err != nil {
		return nil, err
	}
	runs, err := engine.NewReconciler(config)
	return &upgrader{client: c, runs: runs, upgrade: upgrade}, err
}

// register has a Database reconciled when it changes, and when one of its pods does.
func (u *upgrader) register(mgr ctrl.Manager) error {
	pods := source.Func(func(ctx context.Context, queue workqueue.TypedRateLimitingInterface[ctrl.Request]) error {
		enqueue := func(key engine.Key) { queue.Add(ctrl.Request{NamespacedName: types.NamespacedName(key)}) }
		go func() { _ = u.runs.Watch(ctx, enqueue) }() // Only a second Watch fails.
		return nil
	})
	return ctrl.NewControllerManagedBy(mgr).For(&v1.Database{}).WatchesRawSource(pods).Complete(u)
}

// +kubebuilder:rbac:groups=example.com,resources=databases,verbs=get;list;watch;update
// +kubebuilder:rbac:groups=example.com,resources=databases/status;databases/finalizers,verbs=update
// +kubebuilder:rbac:groups="",resources=pods,verbs=create;get;list;watch;patch;delete
// +kubebuilder:rbac:groups="",resources=pods/log,verbs=get

// Reconcile makes one pass over the Database's upgrade.
func (u *upgrader) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	db := &v1.Database{}
	if err := u.client.Get(ctx, request.NamespacedName, db); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !db.DeletionTimestamp.IsZero() {
		return u.finalize(ctx, db)
	}
	if controllerutil.AddFinalizer(db, finalizer) {
		if err := u.client.Update(ctx, db); err != nil {
			return ctrl.Result{}, err
		}
	}

	// An upgrade under way runs to its end, whatever is wanted by now.
	if db.Status.To != "" {
		result, err := u.runs.Reconcile(ctx, u.workflowOf(db), u.saveTo(db), ownedBy(db))
		if err != nil || !result.Done {
			return ctrl.Result{RequeueAfter: result.RequeueAfter}, err
		}
	}
	if db.Status.To == db.Spec.Version {
		return ctrl.Result{}, nil
	}
	// An empty status is a new run.
	db.Status.From, db.Status.To, db.Status.Upgrade = db.Status.Version, db.Spec.Version, workflow.Status{}
	result, err := u.runs.Reconcile(ctx, u.workflowOf(db), u.saveTo(db), ownedBy(db))
	return ctrl.Result{RequeueAfter: result.RequeueAfter}, err
}

// finalize lets the Database go once its upgrade has stopped and rolled back.
func (u *upgrader) finalize(ctx context.Context, db *v1.Database) (ctrl.Result, error) {
	if !controllerutil.ContainsFinalizer(db, finalizer) {
		return ctrl.Result{}, nil
	}
	result, err := u.runs.Finalize(ctx, u.workflowOf(db), u.saveTo(db), ownedBy(db))
	if err != nil || !result.Done {
		return ctrl.Result{RequeueAfter: result.RequeueAfter}, err
	}
	controllerutil.RemoveFinalizer(db, finalizer)
	return ctrl.Result{}, client.IgnoreNotFound(u.client.Update(ctx, db))
}

// workflowOf returns the upgrade, under the Database's name and with the status that it keeps.
func (u *upgrader) workflowOf(db *v1.Database) *workflow.Workflow {
	wf := u.upgrade.DeepCopy()
	wf.Namespace, wf.Name, wf.UID, wf.ResourceVersion = db.Namespace, db.Name, db.UID, db.ResourceVersion
	wf.SetParameter("from", db.Status.From)
	wf.SetParameter("to", db.Status.To)
	wf.Status = db.Status.Upgrade
	return wf
}

// saveTo stores the run in the Database. The update fails if the Database has changed since it
// was read, and the Reconciler acts only on what is stored.
func (u *upgrader) saveTo(db *v1.Database) engine.SaveFunc {
	return func(ctx context.Context, wf *workflow.Workflow) error {
		// The client decodes its answer into what it is given, and wf's status is not ours to change.
		db.Status.Upgrade = *wf.Status.DeepCopy()
		db.Status.Conditions = db.Status.Upgrade.Conditions
		if db.Status.To == db.Spec.Version {
			db.Status.ObservedGeneration = db.Generation
		}
		if wf.Status.Phase == workflow.Succeeded {
			db.Status.Version = db.Status.To
		}
		err := u.client.Status().Update(ctx, db)
		wf.ResourceVersion = db.ResourceVersion
		return err
	}
}

func ownedBy(db *v1.Database) engine.Option {
	return engine.WithOwner(*metav1.NewControllerRef(db, v1.GroupVersion.WithKind("Database")))
}
