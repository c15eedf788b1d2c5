package spec

import (
	"maps"
	"reflect"
)

// Clone returns a copy that shares nothing with f but the Content of its Files.
func (f *Framework) Clone() *Framework {
	c := *f
	unshare(reflect.ValueOf(&c).Elem())
	return &c
}

// unshare replaces every pointer, slice and map under v with a copy. It works by
// reflection so that a field added later cannot be forgotten.
func unshare(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanSet() {
				unshare(field)
			}
		}
	case reflect.Pointer:
		if !v.IsNil() {
			v.Set(unsharedCopy(v.Elem()).Addr())
		}
	case reflect.Slice:
		if v.IsNil() || v.Type().Elem().Kind() == reflect.Uint8 {
			return
		}
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		if tasks, ok := reflect.TypeAssert[[]TaskStatus](v); ok {
			unshareTasks(tasks)
			return
		}
		for i := range v.Len() {
			unshare(v.Index(i))
		}
	case reflect.Map:
		if v.IsNil() {
			return
		}
		c := reflect.MakeMapWithSize(v.Type(), v.Len())
		for key, value := range v.Seq2() {
			c.SetMapIndex(key, unsharedCopy(value))
		}
		v.Set(c)
	}
}

// unshareTasks is unshare for the one list that can be very long.
func unshareTasks(tasks []TaskStatus) {
	for i := range tasks {
		if kept := tasks[i].Kept; kept != nil {
			tasks[i].Kept = new(*kept)
		}
		if probation := tasks[i].Probation; probation != nil {
			tasks[i].Probation = new(*probation)
		}
		a := &tasks[i].AttemptStatus
		if a.Ports = maps.Clone(a.Ports); a.CompletionStatus != nil {
			unshare(reflect.ValueOf(&a.CompletionStatus).Elem())
		}
	}
}

func unsharedCopy(v reflect.Value) reflect.Value {
	c := reflect.New(v.Type()).Elem()
	c.Set(v)
	unshare(c)
	return c
}
