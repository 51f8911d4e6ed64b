package k8sexec

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/settle/settle/engine"
	"github.com/settle/settle/internal/artifactstore"
	"github.com/settle/settle/internal/podfinalizer"
	"github.com/settle/settle/k8sexec/internal/podbuild"
	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/workflow"
)

// podMaker builds pods, and looks up what that takes.
type podMaker struct {
	client       kubernetes.Interface
	config       *Config
	commands     imageCommands
	repositories repositories
	admission    admissionRules
}

func newPodMaker(client kubernetes.Interface, config *Config) *podMaker {
	return &podMaker{
		client: client, config: config,
		commands:     imageCommands{config: config},
		repositories: repositories{client: client, source: config.Source, configured: config.Artifacts, chosen: config.ArtifactsOf},
	}
}

// check says why no pod could be built for the template.
func (m *podMaker) check(spec *workflow.Spec, template *workflow.Template) error {
	return podbuild.Check(spec, template, m.commands.knowable)
}

func (m *podMaker) build(ctx context.Context, attempt *engine.Attempt) (*corev1.Pod, error) {
	if attempt.Template == nil {
		return nil, errors.New("the attempt has no template")
	}
	repository, err := m.repositories.find(ctx, attempt.Run)
	if err != nil {
		return nil, err
	}
	pod, info, err := podbuild.Build(attempt, podbuild.Options{
		Now:         time.Now(),
		HelperImage: m.config.HelperImage, HelperResources: m.config.HelperResources,
		ArtifactImage: m.config.ArtifactImage, ArtifactResources: m.config.ArtifactResources,
		GitImage: m.config.GitImage, CurlImage: m.config.CurlImage,
		TaskDefaults: m.config.TaskDefaults, Helpers: m.config.Helpers,
		Command: func(pod *corev1.Pod, container *corev1.Container) (podbuild.ImageCommand, error) {
			return m.commands.find(ctx, pod, container)
		},
		Repository:  func() (*artifactstore.Repository, error) { return m.repositories.require(ctx, attempt.Run, repository) },
		Admission:   admission{ctx: ctx, client: m.client, namespace: attempt.Run.Namespace, rules: &m.admission},
		ArchiveLogs: repository != nil && repository.ArchiveLogs,
	})
	if err != nil {
		return nil, err
	}
	if err := m.config.allowPod(pod); err != nil {
		return nil, err
	}
	if err := m.amend(ctx, attempt, pod, info); err != nil {
		return nil, err
	}
	delete(pod.Labels, podinfo.LabelJob)
	if m.config.Finalizer {
		pod.Finalizers = append(pod.Finalizers, podfinalizer.Name)
	}
	return pod, nil
}

// amend calls Config.Amend, and then restores the name and labels that identify the pod.
func (m *podMaker) amend(ctx context.Context, attempt *engine.Attempt, pod *corev1.Pod, info podinfo.Info) error {
	if m.config.Amend == nil {
		return nil
	}
	if err := m.config.Amend(ctx, attempt, pod); err != nil {
		return fmt.Errorf("the pod was refused: %w", err)
	}
	if err := podbuild.CheckOS(pod); err != nil {
		return err
	}
	return podinfo.Mark(&pod.ObjectMeta, attempt, info)
}
