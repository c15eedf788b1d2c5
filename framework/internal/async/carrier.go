package async

import (
	"context"
	"sync/atomic"
)

// Carrier is the context of work that goes on in the background for a caller. It ends when the work's own
// context does, and has the caller's values, so that logs and requests can be traced to that caller.
type Carrier struct {
	context.Context
	caller atomic.Pointer[context.Context]
}

// NewCarrier returns a context that ends with lifetime, and has the values of caller.
func NewCarrier(lifetime, caller context.Context) *Carrier {
	c := &Carrier{Context: lifetime}
	c.Carry(caller)
	return c
}

// Carry replaces the caller. Any goroutine may call it.
func (c *Carrier) Carry(caller context.Context) { c.caller.Store(new(context.WithoutCancel(caller))) }

// Caller returns the context whose values it has.
func (c *Carrier) Caller() context.Context { return *c.caller.Load() }

// Value asks the lifetime first, since that is how package context finds out what cancels a context.
func (c *Carrier) Value(key any) any {
	if value := c.Context.Value(key); value != nil {
		return value
	}
	return c.Caller().Value(key)
}
