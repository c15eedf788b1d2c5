package server

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/substorm-dev/substorm/framework"
	"github.com/substorm-dev/substorm/framework/internal/service"
	"github.com/substorm-dev/substorm/framework/internal/wire"
	"github.com/substorm-dev/substorm/framework/manifest"
	"github.com/substorm-dev/substorm/framework/spec"
)

// submitManifest plans every document before it submits any, so that one which would be refused keeps out the others.
func submitManifest(ctx context.Context, r *wire.Request, in wire.ManifestInput) (result wire.ManifestResult, _ error) {
	documents, err := readManifest(r.Info.Site, in)
	if err != nil {
		return result, err
	}
	for i, d := range documents {
		r.GiveKey(d.Object(), i)
		for _, w := range d.Warnings {
			result.Warnings = append(result.Warnings, wire.Fault{Line: w.Line, Field: w.Field, Message: w.Message})
		}
		if !in.DryRun && len(documents) == 1 {
			break
		}
		plan, err := r.Service.Plan(ctx, d.Object(), framework.PlanOptions{Create: in.Create})
		switch {
		case err == nil && in.DryRun:
			result.Plans = append(result.Plans, plan)
		case err == nil && plan.Refusal != nil:
			r.LogChange(ctx, plan.Name, plan.Refusal)
			return result, withLines(d.Locate(plan.Refusal))
		case err != nil:
			return result, withLines(d.Locate(err))
		}
	}
	if in.DryRun {
		return result, nil
	}
	for _, d := range documents {
		stored, err := r.Submit(ctx, wire.SubmitInput{Create: in.Create, Body: wire.Submitted{Value: d.Object()}}, "")
		if err = d.Locate(err); err != nil && len(result.Objects) > 0 {
			err = fmt.Errorf("%w; the %d before it in the manifest have been submitted", err, len(result.Objects))
		}
		if err != nil {
			return result, withLines(err)
		}
		result.Objects = append(result.Objects, stored)
	}
	return result, nil
}

func readManifest(site Site, in wire.ManifestInput) ([]manifest.Document, error) {
	// The reader would take a body that is too large for a fault of the file.
	text, err := io.ReadAll(in.Body)
	if err != nil {
		return nil, err
	}
	documents, err := manifest.Read(bytes.NewReader(text), "manifest", manifest.Options{
		NoLocalFiles: true, Name: in.Name, Set: in.Set,
		Namespace: site.Namespace, Queue: site.Queue, IgnoreImages: site.IgnoreImages,
		VolumeRoot: site.VolumeRoot, Volumes: site.Volumes, SecretRoot: site.SecretRoot,
	})
	if err != nil {
		return nil, withLines(fmt.Errorf("%w: %w", framework.ErrInvalid, err))
	}
	var objects []spec.Object
	for _, d := range documents {
		objects = append(objects, d.Object())
	}
	return documents, service.CheckBreadth(objects...)
}

// withLines gives an error all the faults that it has found in a manifest.
func withLines(err error) error {
	e := wire.ErrorOf(err)
	if located, ok := errors.AsType[*manifest.Error](err); ok {
		e.Faults = nil
		for _, fault := range located.Faults() {
			e.Faults = append(e.Faults, wire.Fault{Line: fault.Line, Field: fault.Field, Message: fault.Message})
		}
	}
	return e
}
