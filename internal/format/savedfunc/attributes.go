package savedfunc

import (
	"encoding/json"
	"fmt"
	"math"
	"reflect"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/internal/runtime/op"
)

// Blank returns the op of o's type in which nothing is set.
func Blank(o op.Op) op.Op {
	t := reflect.TypeOf(o)
	if t.Kind() == reflect.Pointer {
		return reflect.New(t.Elem()).Interface().(op.Op)
	}
	return reflect.Zero(t).Interface().(op.Op)
}

// EncodeOp returns an op's attributes, having made sure that [DecodeOp] gives the
// same op back from them and the prototype.
func EncodeOp(o, prototype op.Op) (attributes json.RawMessage, err error) {
	defer op.Recover(&err)
	attributes, err = json.Marshal(o)
	if err != nil {
		return nil, err
	}
	twin, err := DecodeOp(o.Name(), attributes, prototype)
	if err != nil {
		return nil, err
	}
	if place, differs := difference(reflect.ValueOf(o), reflect.ValueOf(twin)); differs {
		return nil, fmt.Errorf("%T%s does not survive encoding/json, which stores only exported data", o, place)
	}
	return attributes, nil
}

// DecodeOp returns a copy of the prototype with the attributes set, which must be
// the named op.
func DecodeOp(name string, attributes json.RawMessage, prototype op.Op) (o op.Op, err error) {
	defer op.Recover(&err)
	original := reflect.ValueOf(prototype)
	twin := reflect.New(reflect.Indirect(original).Type())
	twin.Elem().Set(reflect.Indirect(original))
	if err := decodeStrictly(attributes, twin.Interface()); err != nil {
		return nil, err
	}
	if original.Kind() != reflect.Pointer {
		twin = twin.Elem()
	}
	o = twin.Interface().(op.Op)
	if o.Name() != name {
		return nil, fmt.Errorf("its exported fields make it %s", message.Quote(o.Name()))
	}
	return o, nil
}

// difference returns the path to a field in which a differs from b, which was decoded
// and so has no cycle. Unlike reflect.DeepEqual, it takes an empty slice for a nil
// one, and tells the two zeros apart.
func difference(a, b reflect.Value) (path string, differs bool) {
	if !a.IsValid() || !b.IsValid() || a.Type() != b.Type() {
		return "", a.IsValid() || b.IsValid()
	}
	switch a.Kind() {
	case reflect.Pointer, reflect.Interface:
		return difference(a.Elem(), b.Elem())
	case reflect.Struct:
		for i := range a.NumField() {
			if inner, differs := difference(a.Field(i), b.Field(i)); differs {
				return "." + a.Type().Field(i).Name + inner, true
			}
		}
	case reflect.Slice, reflect.Array:
		differs = a.Len() != b.Len()
		for i := 0; i < a.Len() && !differs; i++ {
			path, differs = difference(a.Index(i), b.Index(i))
		}
	case reflect.Map:
		differs = a.Len() != b.Len()
		for entries := a.MapRange(); !differs && entries.Next(); {
			path, differs = difference(entries.Value(), b.MapIndex(entries.Key()))
		}
	case reflect.Func: // a prototype's own function is the same code
		differs = a.Pointer() != b.Pointer()
	case reflect.Float32, reflect.Float64:
		differs = math.Float64bits(a.Float()) != math.Float64bits(b.Float())
	default:
		differs = !a.Equal(b)
	}
	return path, differs
}
