package pod

import (
	"reflect"

	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// This file holds the parts of Kubernetes's types that are read. The other
// fields that Kubernetes knows are in unsupported.go.

// MetadataKeys are the fields of Kubernetes's object metadata that mean nothing outside Kubernetes.
var MetadataKeys = []string{
	"selfLink", "uid", "resourceVersion", "generation", "creationTimestamp", "deletionTimestamp",
	"deletionGracePeriodSeconds", "ownerReferences", "finalizers", "managedFields", "clusterName", "initializers",
}

var decoder = yamldoc.Decoder{Skip: map[reflect.Type][]string{
	reflect.TypeFor[metadata]():        append([]string{"name", "generateName", "namespace"}, MetadataKeys...),
	reflect.TypeFor[podSpec]():         sortedKeys(podFields),
	reflect.TypeFor[container]():       sortedKeys(containerFields),
	reflect.TypeFor[volumeSpec]():      append(sortedKeys(otherVolumes), driverVolumes...),
	reflect.TypeFor[projectedSource](): {"downwardAPI", "serviceAccountToken", "clusterTrustBundle", "podCertificate"},
	reflect.TypeFor[volumeMount]():     sortedKeys(mountFields),
	reflect.TypeFor[port]():            {"protocol", "hostIP"},
	reflect.TypeFor[probe]():           {"successThreshold", "terminationGracePeriodSeconds"},
	reflect.TypeFor[fieldRef]():        {"apiVersion"},
}}

type template struct {
	Metadata metadata `json:"metadata"`
	Spec     podSpec  `json:"spec"`
}

type metadata struct {
	Labels      map[string]string `json:"labels"`
	Annotations map[string]string `json:"annotations"`
}

type podSpec struct {
	Containers                    []container       `json:"containers"`
	InitContainers                []container       `json:"initContainers"`
	Volumes                       []volumeSpec      `json:"volumes"`
	Tolerations                   []toleration      `json:"tolerations"`
	Resources                     requirements      `json:"resources"`
	RestartPolicy                 RestartPolicy     `json:"restartPolicy"`
	TerminationGracePeriodSeconds *int              `json:"terminationGracePeriodSeconds"`
	NodeSelector                  map[string]string `json:"nodeSelector"`
	NodeName                      string            `json:"nodeName"`
	Hostname                      string            `json:"hostname"`
	HostnameOverride              string            `json:"hostnameOverride"`
	HostNetwork                   bool              `json:"hostNetwork"`
	ActiveDeadlineSeconds         *int              `json:"activeDeadlineSeconds"`
}

type container struct {
	Name            string        `json:"name"`
	Image           string        `json:"image"`
	ImagePullPolicy string        `json:"imagePullPolicy"`
	Stdin           bool          `json:"stdin"`
	Command         []string      `json:"command"`
	Args            []string      `json:"args"`
	WorkingDir      string        `json:"workingDir"`
	Env             []variable    `json:"env"`
	EnvFrom         []envSource   `json:"envFrom"`
	Ports           []port        `json:"ports"`
	Resources       requirements  `json:"resources"`
	VolumeMounts    []volumeMount `json:"volumeMounts"`
	RestartPolicy   RestartPolicy `json:"restartPolicy"`
	LivenessProbe   *probe        `json:"livenessProbe"`
	StartupProbe    *probe        `json:"startupProbe"`
	ReadinessProbe  *probe        `json:"readinessProbe"`
	Lifecycle       struct {
		PostStart  *yamldoc.Node `json:"postStart"`
		PreStop    *yamldoc.Node `json:"preStop"`
		StopSignal string        `json:"stopSignal"`
	} `json:"lifecycle"`
}

type variable struct {
	Name      string       `json:"name"`
	Value     string       `json:"value"`
	ValueFrom *valueSource `json:"valueFrom"`
}

type valueSource struct {
	FieldRef         *fieldRef     `json:"fieldRef"`
	ResourceFieldRef *resourceRef  `json:"resourceFieldRef"`
	ConfigMapKeyRef  *keyRef       `json:"configMapKeyRef"`
	SecretKeyRef     *keyRef       `json:"secretKeyRef"`
	FileKeyRef       *yamldoc.Node `json:"fileKeyRef"`
}

type resourceRef struct {
	ContainerName string        `json:"containerName"`
	Resource      string        `json:"resource"`
	Divisor       *yamldoc.Node `json:"divisor"`
}

type objectRef struct {
	Name     string `json:"name"`
	Optional bool   `json:"optional"`
}

type keyRef struct {
	objectRef
	Key string `json:"key"`
}

type envSource struct {
	Prefix       string     `json:"prefix"`
	ConfigMapRef *objectRef `json:"configMapRef"`
	SecretRef    *objectRef `json:"secretRef"`
}

type fieldRef struct {
	FieldPath string `json:"fieldPath"`
}

type port struct {
	Name          string `json:"name"`
	ContainerPort int    `json:"containerPort"`
	HostPort      int    `json:"hostPort"`
}

type requirements struct {
	Requests map[string]*yamldoc.Node `json:"requests"`
	Limits   map[string]*yamldoc.Node `json:"limits"`
	Claims   *yamldoc.Node            `json:"claims"`
}

type toleration struct {
	Key               string `json:"key"`
	Operator          string `json:"operator"`
	Value             string `json:"value"`
	Effect            string `json:"effect"`
	TolerationSeconds *int   `json:"tolerationSeconds"`
}

type volumeSpec struct {
	Name     string `json:"name"`
	EmptyDir *struct {
		Medium    string `json:"medium"`
		SizeLimit string `json:"sizeLimit"`
		Mode      string `json:"mode"`
	} `json:"emptyDir"`
	HostPath *struct {
		Path string `json:"path"`
		Type string `json:"type"`
	} `json:"hostPath"`
	Claim *struct {
		ClaimName string `json:"claimName"`
		ReadOnly  bool   `json:"readOnly"`
	} `json:"persistentVolumeClaim"`
	NFS *struct {
		Server   string `json:"server"`
		Path     string `json:"path"`
		ReadOnly bool   `json:"readOnly"`
	} `json:"nfs"`
	ConfigMap *struct {
		projection
		defaultMode
	} `json:"configMap"`
	Secret *struct {
		SecretName string `json:"secretName"`
		selection
		defaultMode
	} `json:"secret"`
	Projected *struct {
		Sources []projectedSource `json:"sources"`
		defaultMode
	} `json:"projected"`
}

// A mode is read as text, since YAML has it in octal and JSON in decimal.
type defaultMode struct {
	DefaultMode string `json:"defaultMode"`
	DefaultUser string `json:"defaultUser"`
}

type projectedSource struct {
	ConfigMap *projection `json:"configMap"`
	Secret    *projection `json:"secret"`
}

type projection struct {
	Name string `json:"name"`
	selection
}

type selection struct {
	Items    []keyItem `json:"items"`
	Optional bool      `json:"optional"`
}

type keyItem struct {
	Key  string `json:"key"`
	Path string `json:"path"`
	Mode string `json:"mode"`
	User string `json:"user"`
}

type volumeMount struct {
	Name        string `json:"name"`
	MountPath   string `json:"mountPath"`
	SubPath     string `json:"subPath"`
	SubPathExpr string `json:"subPathExpr"`
	ReadOnly    bool   `json:"readOnly"`
}

type probe struct {
	Exec *struct {
		Command []string `json:"command"`
	} `json:"exec"`
	HTTPGet   *httpGet      `json:"httpGet"`
	TCPSocket *endpoint     `json:"tcpSocket"`
	GRPC      *yamldoc.Node `json:"grpc"`

	InitialDelaySeconds int32 `json:"initialDelaySeconds"`
	PeriodSeconds       int32 `json:"periodSeconds"`
	TimeoutSeconds      int32 `json:"timeoutSeconds"`
	FailureThreshold    int32 `json:"failureThreshold"`
}

type endpoint struct {
	Host string `json:"host"`
	// Port is a number or the name of one of the container's ports.
	Port string `json:"port"`
}

type httpGet struct {
	endpoint
	Path        string `json:"path"`
	Scheme      string `json:"scheme"`
	Protocol    string `json:"protocol"`
	HTTPHeaders []struct {
		Name  string `json:"name"`
		Value string `json:"value"`
	} `json:"httpHeaders"`
}
