package eager

import (
	"reflect"
	"testing"

	"github.com/pdev/pdev/internal/runtime/op"
)

// setAttributes gives every exported field a value that is not zero.
func setAttributes(v reflect.Value) {
	switch kind := v.Kind(); {
	case kind == reflect.Struct:
		for i := range v.NumField() {
			setAttributes(v.Field(i))
		}
	case !v.CanSet():
	case kind == reflect.Slice || kind == reflect.Array:
		if kind == reflect.Slice {
			v.Set(reflect.MakeSlice(v.Type(), 2, 2))
		}
		setAttributes(v.Index(1))
	case kind == reflect.Bool:
		v.SetBool(true)
	case kind == reflect.String:
		v.SetString("text")
	default:
		v.Set(reflect.ValueOf(2).Convert(v.Type()))
	}
}

func TestEveryBuiltinOpCanBeStored(t *testing.T) {
	for name, prototype := range builtins {
		o := reflect.New(reflect.TypeOf(prototype)).Elem()
		o.Set(reflect.ValueOf(prototype))
		setAttributes(o)
		if node, err := storeOp(o.Interface().(Op), nil); err != nil || node.User {
			t.Errorf("%s: got %+v, %v", name, node, err)
		}
	}
}

// Divisible returns the names of the ops that workers can share, and so may have a claim.
func Divisible() (names []string) {
	for name, prototype := range builtins {
		if _, divisible := prototype.(op.Divisible); divisible {
			names = append(names, name)
		}
	}
	return names
}
