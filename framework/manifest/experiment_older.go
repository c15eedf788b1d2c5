package manifest

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"text/template/parse"

	"github.com/substorm-dev/substorm/framework/spec"
	"github.com/substorm-dev/substorm/internal/lazy"
	"github.com/substorm-dev/substorm/internal/yamldoc"
)

// This file reads Katib's v1alpha3, whose trials were made by a Go template.

const (
	katibAlpha3     = "kubeflow.org/v1alpha3"
	goTemplatePath  = templatePath + ".goTemplate"
	rawTemplatePath = goTemplatePath + ".rawTemplate"
)

// upgradeKatib returns a v1alpha3 Experiment as v1beta1 has it.
func upgradeKatib(d *Document) (*yamldoc.Node, error) {
	raw := d.root.Get(rawTemplatePath)
	if raw.Empty() {
		return nil, d.errorf(rawTemplatePath, "is missing; a template in one of Katib's ConfigMaps cannot be found here, so write it in this field")
	}
	var parameters []spec.Parameter
	if err := decodeField(d, "spec.parameters", &parameters); err != nil {
		return nil, err
	}
	t := goTemplate{experiment: textAt(d.root, "metadata.name"), parameters: parameters}
	text, err := t.fill(raw.Text)
	if err != nil {
		return nil, d.errorf(rawTemplatePath, "%v", err)
	}
	roots, err := yamldoc.ParseEmbedded(scalar(raw.Line, text))
	if err != nil {
		return nil, err
	}
	if len(roots) != 1 {
		return nil, d.errorf(rawTemplatePath, "must give one document, not %d", len(roots))
	}
	trial := roots[0].Edit(func(_ string, n *yamldoc.Node) *yamldoc.Node {
		if !valueMark().MatchString(n.Text) {
			return n
		}
		return scalar(n.Line, valueMark().ReplaceAllString(n.Text, "$"+placeholderStart+"value$1}"))
	})
	declared := &yamldoc.Node{Kind: yamldoc.List, Line: raw.Line}
	for i, reference := range t.references {
		entry := withKey(&yamldoc.Node{Kind: yamldoc.Map, Line: raw.Line}, "name", scalar(raw.Line, fmt.Sprint("value", i)))
		declared.Items = append(declared.Items, withKey(entry, "reference", scalar(raw.Line, reference)))
	}
	root := withPath(withPath(d.root, goTemplatePath, nil), trialSpecPath, trial)
	return withPath(root, templatePath+".trialParameters", declared), nil
}

// valueMark stands for a trial's value until the text has been parsed, since a placeholder's braces would be YAML's.
var valueMark = lazy.Regexp(`SubstormTrialValue(\d+)x`)

// goTemplate fills in the forms that only put a trial's values in their places. One that computes with
// a value would give each trial a document of another shape, which no trialSpec can stand for.
type goTemplate struct {
	experiment string
	parameters []spec.Parameter

	out strings.Builder
	// references has what each mark in out stands for.
	references []string
	// inList says that the dot is the list of parameters, and current is the one that it is, if any.
	inList  bool
	current *spec.Parameter
	// steps counts the nodes that have been filled in.
	steps int
}

func (t *goTemplate) fill(text string) (string, error) {
	if valueMark().MatchString(text) {
		return "", fmt.Errorf("cannot hold the text %s", valueMark().FindString(text))
	}
	tree := parse.New("rawTemplate")
	tree.Mode = parse.SkipFuncCheck
	if _, err := tree.Parse(text, "", "", map[string]*parse.Tree{}); err != nil {
		return "", err
	}
	err := t.list(tree.Root)
	return t.out.String(), err
}

func (t *goTemplate) list(list *parse.ListNode) error {
	if list == nil {
		return nil
	}
	for _, n := range list.Nodes {
		if t.steps++; t.out.Len()+t.steps > yamldoc.MaxBytes {
			return fmt.Errorf("comes to more than the limit of %d MiB", yamldoc.MaxBytes>>20)
		}
		if err := t.node(n); err != nil {
			return err
		}
	}
	return nil
}

var comparesName = lazy.Regexp(`^(eq|ne) \.Name ("[^"]*")$`)

func (t *goTemplate) node(n parse.Node) error {
	const all = ".HyperParameters"
	switch n := n.(type) {
	case *parse.TextNode:
		t.out.Write(n.Text)
		return nil
	case *parse.ActionNode:
		if text, ok := t.field(n.Pipe.String()); ok {
			t.out.WriteString(text)
			return nil
		}
	case *parse.WithNode:
		if n.Pipe.String() == all && t.current == nil {
			defer func(was bool) { t.inList = was }(t.inList)
			t.inList = true
			return t.list(n.List)
		}
	case *parse.RangeNode:
		if over := n.Pipe.String(); t.current == nil && (over == all || over == "." && t.inList) {
			return t.each(n.List)
		}
	case *parse.IfNode:
		if m := comparesName().FindStringSubmatch(n.Pipe.String()); m != nil && t.current != nil {
			if (strconv.Quote(t.current.Name) == m[2]) == (m[1] == "eq") {
				return t.list(n.List)
			}
			return t.list(n.ElseList)
		}
	}
	return fmt.Errorf("%s is not supported: a template may put in a trial's names and values, and not compute with them; write a v1beta1 trialSpec", yamldoc.Quote(n.String()))
}

func (t *goTemplate) each(body *parse.ListNode) error {
	defer func() { t.current = nil }()
	for i := range t.parameters {
		t.current = &t.parameters[i]
		if err := t.list(body); err != nil {
			return err
		}
	}
	return nil
}

func (t *goTemplate) field(name string) (text string, ok bool) {
	switch name = strings.TrimPrefix(name, "$"); {
	case name == ".Experiment":
		return t.experiment, t.experiment != ""
	case name == ".Trial":
		return t.mark("${trialSpec.Name}"), true
	case name == ".NameSpace":
		return t.mark("${trialSpec.Namespace}"), true
	case name == ".Name" && t.current != nil:
		return t.current.Name, true
	case name == ".Value" && t.current != nil && len(t.references) < maxPlaceholders:
		return t.mark(t.current.Name), true
	}
	return "", false
}

func (t *goTemplate) mark(reference string) string {
	if !slices.Contains(t.references, reference) {
		t.references = append(t.references, reference)
	}
	return fmt.Sprintf("SubstormTrialValue%dx", slices.Index(t.references, reference))
}
