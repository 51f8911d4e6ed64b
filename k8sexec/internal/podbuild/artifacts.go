package podbuild

import (
	"fmt"
	"path"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/settle/settle/k8sexec/internal/artifact"
	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/wrapper"
	"github.com/settle/settle/workflow"
)

func (b *builder) newTransfer() *artifact.Transfer {
	return artifact.NewTransfer(artifact.Locator{Attempt: b.attempt, Repository: b.Repository})
}

// addFetcher adds the init container that provides the input artifacts.
func (b *builder) addFetcher() error {
	inputs := slices.DeleteFunc(slices.Clone(b.template.Inputs.Artifacts), func(a workflow.Artifact) bool {
		return a.Path == "" || a.Optional && !a.Located()
	})
	if len(inputs) == 0 {
		return nil
	}
	transfer := b.newTransfer()
	userMounts := slices.Clone(b.mainContainer().VolumeMounts)
	var mounts []corev1.VolumeMount
	for i, input := range inputs {
		fetched, err := transfer.Fetch(&input, i, &b.bundle)
		if err != nil {
			return fmt.Errorf("input artifact %s: %w", input.Name, err)
		}
		target := path.Join(b.mainContainer().WorkingDir, input.Path)
		if path.IsAbs(input.Path) {
			target = path.Clean(input.Path)
		}
		// An input on a volume is written to it, where other containers and later tasks expect it.
		if mount, rest, ok := mountOf(userMounts, target); ok {
			mount.MountPath, mount.ReadOnly, mount.RecursiveReadOnly, mount.MountPropagation = "/settle/volume"+strconv.Itoa(i), false, nil, nil
			mounts = append(mounts, mount)
			transfer.Call("place", wrapper.Text(mount.MountPath+rest))
		} else {
			b.mountForAll(corev1.VolumeMount{Name: runMount.Name, MountPath: target, SubPath: fetched})
		}
	}
	fetcher := b.helper(podinfo.Fetch, b.bundle.AddPlan(podinfo.Fetch, transfer.Plan), transfer.Env)
	addMounts(&fetcher, mounts...)
	if slices.ContainsFunc(mounts, func(m corev1.VolumeMount) bool { return m.SubPathExpr != "" }) {
		fetcher.Env = append(fetcher.Env, b.mainContainer().DeepCopy().Env...)
	}
	b.pod.Spec.InitContainers = slices.Insert(b.pod.Spec.InitContainers, 0, fetcher)
	return nil
}

// mountOf finds the innermost mount that holds the target, and the rest of the target's path.
func mountOf(mounts []corev1.VolumeMount, target string) (found corev1.VolumeMount, rest string, ok bool) {
	for _, mount := range mounts {
		inner, inside := strings.CutPrefix(target+"/", path.Clean(mount.MountPath)+"/")
		if inner = strings.TrimSuffix("/"+inner, "/"); inside && (!ok || len(inner) < len(rest)) {
			found, rest, ok = mount, inner, true
		}
	}
	return found, rest, ok
}

// addUploader adds the container that stores the output artifacts and logs, and tells the tasks to
// hand those over.
func (b *builder) addUploader(tasks []*wrapper.Task) error {
	if len(tasks) == 0 {
		return nil
	}
	transfer := b.newTransfer()
	var containers []wrapper.Word
	for _, task := range tasks {
		containers = append(containers, wrapper.Text(task.Container))
	}
	transfer.Call("outlast", containers...)
	for _, task := range tasks {
		for _, output := range b.outputsOf(task.Container) {
			handover, stored, err := transfer.Store(&output, task.Container, len(b.info.Artifacts))
			if err != nil {
				return fmt.Errorf("output artifact %s: %w", output.Name, err)
			}
			b.info.Artifacts = append(b.info.Artifacts, stored)
			if output.Path == "" {
				task.Log = &handover
			} else {
				task.Artifacts = append(task.Artifacts, handover)
			}
		}
	}
	if len(b.info.Artifacts) > 0 {
		uploader := b.helper(podinfo.Upload, b.bundle.AddPlan(podinfo.Upload, transfer.Plan), transfer.Env)
		b.pod.Spec.Containers = append(b.pod.Spec.Containers, uploader)
	}
	return nil
}

// outputsOf returns a container's artifacts. Only its log has no path.
func (b *builder) outputsOf(container string) []workflow.Artifact {
	var outputs []workflow.Artifact
	for _, output := range b.template.Outputs.Artifacts {
		if container == podinfo.Main && output.Path != "" {
			outputs = append(outputs, output)
		}
	}
	if b.archivesLogs() {
		outputs = append(outputs, artifact.Log(container))
	}
	return outputs
}
