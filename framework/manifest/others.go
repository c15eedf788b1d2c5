package manifest

import (
	"slices"
	"strings"

	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// This file knows the kinds that stand beside a job in a file, and are not run.

// skippedKinds says why each of Kubernetes's own kinds that a job may rely on is passed over.
var skippedKinds = map[string]string{
	"Service":               "a Kubernetes Service has no Aurora equivalent and is skipped",
	"ConfigMap":             "a ConfigMap only serves the pods of the same file",
	"Secret":                "a Secret is skipped and its values are not read, since anyone can read a job; put its keys under Options.SecretRoot on the agents",
	"PersistentVolumeClaim": "a claim is skipped: nothing is provisioned, and Options.VolumeRoot or Options.Volumes says where the agents have it",
	"PersistentVolume":      "a PersistentVolume is skipped: Options.VolumeRoot or Options.Volumes says where the agents have each claim",
	"LimitRange":            "a LimitRange is skipped, so its defaults do not apply; write the resources in each container",
}

// configuringKinds lists, by API group, the kinds that start nothing and change no pod's work. Kubernetes's core group is "".
var configuringKinds = map[string]string{
	"":                             "Namespace ServiceAccount ResourceQuota Endpoints",
	"admissionregistration.k8s.io": "ValidatingWebhookConfiguration ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding",
	"apiextensions.k8s.io":         "CustomResourceDefinition",
	"autoscaling":                  "HorizontalPodAutoscaler",
	"autoscaling.k8s.io":           "VerticalPodAutoscaler",
	"discovery.k8s.io":             "EndpointSlice",
	"extensions":                   "Ingress NetworkPolicy PodSecurityPolicy",
	"gateway.networking.k8s.io":    "HTTPRoute GRPCRoute",
	"networking.k8s.io":            "Ingress IngressClass NetworkPolicy",
	"node.k8s.io":                  "RuntimeClass",
	"policy":                       "PodDisruptionBudget PodSecurityPolicy",
	"rbac.authorization.k8s.io":    "Role RoleBinding ClusterRole ClusterRoleBinding",
	"resource.k8s.io":              "DeviceClass ResourceClaim ResourceClaimTemplate",
	"scheduling.k8s.io":            "PriorityClass PodGroup Workload",
	"storage.k8s.io":               "StorageClass CSIDriver VolumeAttributesClass",

	"kueue.x-k8s.io":         "ResourceFlavor ClusterQueue LocalQueue WorkloadPriorityClass AdmissionCheck Cohort Topology ProvisioningRequestConfig",
	"scheduling.run.ai":      "Queue PodGroup",
	"scheduling.sigs.k8s.io": "PodGroup ElasticQuota",
	"scheduling.volcano.sh":  "Queue PodGroup",
	"scheduling.x-k8s.io":    "PodGroup ElasticQuota",

	"bitnami.com":                "SealedSecret",
	"external-secrets.io":        "ExternalSecret SecretStore ClusterSecretStore",
	"secrets-store.csi.x-k8s.io": "SecretProviderClass",

	"cilium.io":             "CiliumNetworkPolicy",
	"image.openshift.io":    "ImageStream",
	"k8s.cni.cncf.io":       "NetworkAttachmentDefinition",
	"kubeflow.org":          "Profile",
	"monitoring.coreos.com": "ServiceMonitor PodMonitor PrometheusRule",
	"networking.istio.io":   "VirtualService DestinationRule ServiceEntry",
	"route.openshift.io":    "Route",
	"security.istio.io":     "AuthorizationPolicy PeerAuthentication",
	"security.openshift.io": "SecurityContextConstraints",
}

// onlyConfigures reports whether a document is of one of configuringKinds.
func onlyConfigures(root *yamldoc.Node) bool {
	group, _, named := strings.Cut(textAt(root, "apiVersion"), "/")
	if !named && group != "v1" {
		return false
	} else if !named {
		group = ""
	}
	return slices.Contains(strings.Fields(configuringKinds[group]), textAt(root, "kind"))
}

func isSkipped(root *yamldoc.Node) bool {
	return skippedKinds[textAt(root, "kind")] != "" || onlyConfigures(root)
}

// noteSkipped makes one note of the documents that only configure Kubernetes, on the line of the first.
func noteSkipped(file string, roots []*yamldoc.Node) *Note {
	var names []string
	var note *Note
	for _, root := range roots {
		if !onlyConfigures(root) {
			continue
		}
		if note == nil {
			note = &Note{File: file, Line: root.LineOf("kind")}
		}
		names = append(names, textAt(root, "kind"))
	}
	if note != nil {
		slices.Sort(names)
		note.Message = "these kinds only configure Kubernetes, and are skipped: " + strings.Join(slices.Compact(names), ", ")
	}
	return note
}

// runningKinds says what to write in place of each kind that would run something.
var runningKinds = func() map[string]string {
	advice := map[string]string{}
	for names, instead := range map[string]string{
		"Pod": "a Job with this pod as its template",
		"Deployment StatefulSet ReplicaSet ReplicationController DaemonSet DeploymentConfig": "a native Framework whose task has this pod, and a maxRetryCount of -2",
		"JobSet LeaderWorkerSet TrainJob RayJob RayCluster SparkApplication":                 "a native Framework with spec.barrier, whose roster.env gives each task its peers' addresses",
		"Workflow CronWorkflow PipelineRun TaskRun":                                          "a Pipeline",
	} {
		for name := range strings.FieldsSeq(names) {
			advice[name] = instead
		}
	}
	return advice
}()
