package podbuild

import (
	"cmp"
	"maps"
	"slices"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/utils/ptr"

	"github.com/settle/settle/k8sexec/internal/podinfo"
	"github.com/settle/settle/k8sexec/internal/wrapper"
)

const (
	scriptDir        = "/argo/staging"
	scriptFile       = "script"
	scriptVolume     = podinfo.HelperPrefix + "script"
	annotationScript = "settle/script"
	// maxAnnotatedScript leaves most of the 256 KiB that a pod's annotations share.
	maxAnnotatedScript = 64 << 10

	// nobody runs the helpers where the pod must not run as root, and names no user.
	nobody int64 = 65534
)

var (
	binMount = corev1.VolumeMount{Name: podinfo.HelperPrefix + "bin", MountPath: wrapper.BinDir, ReadOnly: true}
	runMount = corev1.VolumeMount{Name: podinfo.HelperPrefix + "run", MountPath: wrapper.RunDir}
)

// addHelpers adds what the template's script, outputs and artifacts need. A plain task gets nothing.
func (b *builder) addHelpers() error {
	if err := b.addScript(); err != nil {
		return err
	}
	tasks, err := b.planTasks()
	if err != nil {
		return err
	}
	if err := b.addFetcher(); err != nil {
		return err
	}
	if err := b.addUploader(tasks); err != nil {
		return err
	}
	spec := &b.pod.Spec
	for _, task := range tasks {
		task.Containers = 1 + len(spec.InitContainers) + len(spec.Containers)
		b.wrap(task)
	}
	if b.bundle.Empty() {
		return nil
	}
	return b.addInstaller()
}

// scriptInAnnotation reports whether the kubelet can write the script from an annotation, which
// spares the pod an init container.
func (b *builder) scriptInAnnotation() bool {
	script := b.template.Script
	return script != nil && script.Source != "" && len(script.Source) <= maxAnnotatedScript && utf8.ValidString(script.Source)
}

func (b *builder) addScript() error {
	script := b.template.Script
	if script == nil || script.Source == "" {
		return nil
	}
	main := b.mainContainer()
	main.Args = append(main.Args, scriptDir+"/"+scriptFile)
	if !b.scriptInAnnotation() {
		b.mountForAll(corev1.VolumeMount{Name: binMount.Name, MountPath: scriptDir + "/" + scriptFile, SubPath: scriptFile, ReadOnly: true})
		return b.bundle.AddFile(scriptFile, script.Source)
	}
	b.mountForAll(corev1.VolumeMount{Name: scriptVolume, MountPath: scriptDir, ReadOnly: true})
	file := corev1.DownwardAPIVolumeFile{
		Path: scriptFile, Mode: ptr.To[int32](0o755),
		FieldRef: &corev1.ObjectFieldSelector{FieldPath: "metadata.annotations['" + annotationScript + "']"},
	}
	source := corev1.VolumeSource{DownwardAPI: &corev1.DownwardAPIVolumeSource{Items: []corev1.DownwardAPIVolumeFile{file}}}
	b.pod.Spec.Volumes = append(b.pod.Spec.Volumes, corev1.Volume{Name: scriptVolume, VolumeSource: source})
	return nil
}

// mountForAll gives a mount to the tasks, and to the containers that mirror their mounts.
func (b *builder) mountForAll(mount corev1.VolumeMount) {
	for _, name := range b.tasks {
		addMounts(b.container(name), mount)
	}
	for _, companion := range slices.Concat(b.template.InitContainers, b.template.Sidecars) {
		if c := b.container(companion.Name); c != nil && ptr.Deref(companion.MirrorVolumeMounts, false) {
			addMounts(c, mount)
		}
	}
}

func (b *builder) addInstaller() error {
	command, err := b.bundle.Install()
	if err != nil {
		return err
	}
	installer := b.helper(podinfo.Init, command, nil)
	installer.VolumeMounts = []corev1.VolumeMount{{Name: binMount.Name, MountPath: binMount.MountPath}}
	spec := &b.pod.Spec
	spec.InitContainers = slices.Insert(spec.InitContainers, 0, installer)
	for _, name := range []string{binMount.Name, runMount.Name} {
		spec.Volumes = append(spec.Volumes, corev1.Volume{Name: name, VolumeSource: corev1.VolumeSource{EmptyDir: &corev1.EmptyDirVolumeSource{}}})
	}
	return nil
}

// helper returns a container that runs rclone if it has an environment for that, and else busybox.
func (b *builder) helper(name string, command []string, rclone []corev1.EnvVar) corev1.Container {
	c := corev1.Container{
		Name: name, Image: b.HelperImage, Command: command, Env: rclone,
		VolumeMounts:             []corev1.VolumeMount{binMount, runMount},
		Resources:                b.installerResources(),
		SecurityContext:          b.helperSecurity(),
		TerminationMessagePolicy: corev1.TerminationMessageFallbackToLogsOnError,
	}
	if len(rclone) > 0 {
		c.Image, c.Resources = b.ArtifactImage, b.rcloneResources()
	}
	return c
}

// installerResources defaults to the main container's processor and memory. An init container that
// asks for those passes any quota or limit range that the task passes, and adds nothing to the pod.
func (b *builder) installerResources() corev1.ResourceRequirements {
	if b.HelperResources != nil {
		return *b.HelperResources.DeepCopy()
	}
	main := b.mainContainer().Resources
	return corev1.ResourceRequirements{Requests: computeOnly(main.Requests), Limits: computeOnly(main.Limits)}
}

func computeOnly(list corev1.ResourceList) corev1.ResourceList {
	list = list.DeepCopy()
	maps.DeleteFunc(list, func(name corev1.ResourceName, _ resource.Quantity) bool {
		return name != corev1.ResourceCPU && name != corev1.ResourceMemory
	})
	return list
}

func (b *builder) rcloneResources() corev1.ResourceRequirements {
	switch {
	case b.ArtifactResources != nil:
		return *b.ArtifactResources.DeepCopy()
	case b.pod.Spec.Resources != nil: // The pod's own bound all its containers, and must not be exceeded.
		return corev1.ResourceRequirements{}
	}
	return corev1.ResourceRequirements{
		Requests: corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("10m"), corev1.ResourceMemory: resource.MustParse("64Mi")},
		Limits:   corev1.ResourceList{corev1.ResourceCPU: resource.MustParse("1"), corev1.ResourceMemory: resource.MustParse("256Mi")},
	}
}

// helperSecurity takes the main container's identity and no privilege, so that the helpers can use
// its files, and pass any Pod Security level that it passes.
func (b *builder) helperSecurity() *corev1.SecurityContext {
	main := cmp.Or(b.mainContainer().SecurityContext.DeepCopy(), &corev1.SecurityContext{})
	pod := cmp.Or(b.pod.Spec.SecurityContext, &corev1.PodSecurityContext{})
	security := &corev1.SecurityContext{
		RunAsUser: main.RunAsUser, RunAsGroup: main.RunAsGroup, RunAsNonRoot: main.RunAsNonRoot,
		SELinuxOptions: main.SELinuxOptions, SeccompProfile: main.SeccompProfile,
		AllowPrivilegeEscalation: ptr.To(false), ReadOnlyRootFilesystem: ptr.To(true),
		Capabilities: &corev1.Capabilities{Drop: []corev1.Capability{"ALL"}},
	}
	if ptr.Deref(cmp.Or(main.RunAsNonRoot, pod.RunAsNonRoot), false) && cmp.Or(main.RunAsUser, pod.RunAsUser) == nil {
		security.RunAsUser = ptr.To(nobody)
	}
	return security
}
