package storetest

import (
	"fmt"
	"reflect"
	"time"

	"github.com/substorm-dev/substorm/framework/internal/record"
	"github.com/substorm-dev/substorm/framework/spec"
)

// Filled returns a V whose every field, at any depth, has a value of its own, so
// that a field added later is tested with no more work. Each seed gives other values.
func Filled[V any](seed int) V {
	var v V
	f := filler(seed * 10000)
	f.fill(reflect.ValueOf(&v).Elem())
	return v
}

// filler counts the values that it has given out.
type filler int

// fill writes through the pointers, slices and maps that v already has.
func (f *filler) fill(v reflect.Value) {
	*f++
	n := int(*f)
	switch p := v.Addr().Interface().(type) {
	case *time.Time:
		*p = Epoch.Add(time.Duration(n) * (time.Second + time.Nanosecond))
		return
	case *spec.File:
		*p = File(fmt.Sprint("file-", n), fmt.Sprint("\x00\xff content ", n))
		p.Executable = true
		return
	case *spec.Command:
		if *p = spec.Shell(fmt.Sprint("echo ", n)); n%2 == 0 {
			*p = spec.Exec("echo", fmt.Sprint(n))
		}
		return
	}
	switch {
	case v.Kind() == reflect.String:
		v.SetString(fmt.Sprintf("é<'\"\n%d", n))
	case v.Kind() == reflect.Bool:
		v.SetBool(true)
	case v.CanInt():
		v.SetInt(int64(n))
	case v.CanUint():
		v.SetUint(uint64(n))
	case v.CanFloat():
		v.SetFloat(float64(n) + 0.1)
	default:
		f.fillParts(v)
	}
}

func (f *filler) fillParts(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if v.Field(i).CanSet() {
				f.fill(v.Field(i))
			}
		}
	case reflect.Pointer:
		if v.IsNil() {
			v.Set(reflect.New(v.Type().Elem()))
		}
		f.fill(v.Elem())
	case reflect.Slice:
		if v.Len() == 0 {
			v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		}
		for i := range v.Len() {
			f.fill(v.Index(i))
		}
	case reflect.Map:
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		key, value := reflect.New(v.Type().Key()).Elem(), reflect.New(v.Type().Elem()).Elem()
		f.fill(key)
		f.fill(value)
		v.SetMapIndex(key, value)
	default:
		panic(fmt.Sprintf("storetest cannot fill a %s", v.Type()))
	}
}

// scribble changes in place all that can be reached from v.
func scribble[V any](v *V) {
	f := filler(990000)
	f.fill(reflect.ValueOf(v).Elem())
}

// FilledFramework returns a new Framework with every field of its Metadata and Spec set.
func FilledFramework(name string) *spec.Framework {
	f := Framework(name)
	f.Metadata, f.Spec = Filled[spec.Metadata](1), Filled[spec.FrameworkSpec](2)
	f.Metadata.Namespace, f.Metadata.Name, f.Metadata.UID = "filled", name, "uid-"+name
	f.Metadata.Run, f.Metadata.Generation, f.Metadata.Owner = 1, 1, ""
	// A deleted Framework would be removed as it completes.
	f.Metadata.DeletionTimestamp = time.Time{}
	return f
}

// Fill sets every field of the status, the Ledger, a task, a job and both kinds of history entry.
func (d *Driver) Fill() *Driver {
	status := Filled[spec.FrameworkStatus](3)
	status.Controller = d.Framework.Status.Controller
	d.Framework.Status, d.Ledger = status, Filled[record.Ledger](4)
	d.Task(status.AttemptStatus.TaskRoleStatuses[0].Name, 0).Index = 0
	d.Jobs = Filled[[]*record.Job](5)
	d.Delta.Jobs, d.Delta.Ended = d.Jobs, filledHistory()
	return d
}

func filledHistory() spec.History {
	h := Filled[spec.History](6)
	h.Attempts[0].TaskRoleStatuses[0].TaskStatuses = nil
	return h
}
