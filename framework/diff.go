package framework

import "context"

// Diff returns the fields in which f differs from the Framework that has its name, complete or not.
// The spec that was submitted last has none, whatever Scale, Suspend or Stop has done since.
// Diff applies the defaults and Config.OnSubmit as Submit would, and stores nothing.
func (c *Controller) Diff(ctx context.Context, f *Framework) ([]Difference, error) {
	f, err := c.admit(ctx, f)
	if err != nil {
		return nil, err
	}
	current, err := c.store.Get(ctx, f.Key())
	if err != nil || current.Digest == digest(f) {
		return nil, about(f.Key(), err)
	}
	return f.Diff(&current.Framework), nil
}
