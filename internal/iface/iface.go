// Package iface checks arguments of interface types.
package iface

import "reflect"

// IsNil reports whether x is nil or holds a nil pointer, whose methods would most likely panic.
func IsNil(x any) bool {
	v := reflect.ValueOf(x)
	return x == nil || v.Kind() == reflect.Pointer && v.IsNil()
}
