package simd

import "go/types"

// Both architectures have the same sizes and alignments.
var sizes = types.SizesFor("gc", "amd64")

// Value is a Go variable in memory: an argument, a result, or a part of one.
type Value struct {
	typ types.Type
	at  Address
}

// layOut places arguments and results on the stack, as Go's ABI0 does.
func layOut(signature *types.Signature) (values map[string]Value, bytes int) {
	values = map[string]Value{}
	align := func(to int) { bytes = (bytes + to - 1) / to * to }
	for _, list := range []*types.Tuple{signature.Params(), signature.Results()} {
		if list.Len() > 0 {
			align(8)
		}
		for v := range list.Variables() {
			align(int(sizes.Alignof(v.Type())))
			values[v.Name()] = Value{v.Type(), Address{name: v.Name(), offset: bytes}}
			bytes += int(sizes.Sizeof(v.Type()))
		}
	}
	return values, bytes
}

// Arg returns the argument or result with the given name.
func (f *Func) Arg(name string) Value {
	v, ok := f.arguments[name]
	if !ok {
		panic("simd: no argument " + name)
	}
	return v
}

// Deref returns what a pointer points to, or the first element of a slice.
func (f *Func) Deref(v Value) Value {
	elem := v.typ.Underlying().(interface{ Elem() types.Type }).Elem()
	return Value{elem, f.Int(v).At(0)}
}

// Index returns element i of a slice of ints.
func (f *Func) Index(v Value, i Int) Value {
	return Value{types.Typ[types.Int], Address{base: f.Int(v).r, index: i.r, scale: 8}}
}

// Int loads an int, a pointer, or the address of a slice's elements.
func (f *Func) Int(v Value) Int {
	if _, ok := v.typ.Underlying().(*types.Slice); ok {
		v = v.part("base", 0, nil)
	}
	return f.intOp(instruction{op: opLoadInt, at: v.at})
}

// Reload sets x to an int variable.
func (f *Func) Reload(x Int, v Value) { f.intOp(instruction{op: opLoadInt, dst: x.r, at: v.at}) }

// Len loads the length of a slice.
func (f *Func) Len(v Value) Int { return f.Int(v.part("len", 8, types.Typ[types.Int])) }

// StoreInt sets an int variable.
func (f *Func) StoreInt(v Value, x Int) {
	f.emit(instruction{op: opStoreInt, src: []*register{x.r}, at: v.at})
}

// Next moves a result of Deref on to the next element of its slice.
func (f *Func) Next(v Value) { f.Advance(Int{v.at.base}, int(sizes.Sizeof(v.typ))) }

// Address returns where v lies.
func (v Value) Address() Address { return v.at }

// Field returns a field of a struct.
func (v Value) Field(name string) Value {
	var fields []*types.Var
	for field := range v.typ.Underlying().(*types.Struct).Fields() {
		fields = append(fields, field)
		if field.Name() == name {
			return v.part(name, int(sizes.Offsetsof(fields)[len(fields)-1]), field.Type())
		}
	}
	panic("simd: no field " + name)
}

func (v Value) part(name string, offset int, typ types.Type) Value {
	if v.at.name != "" {
		v.at.name += "_" + name // as go vet expects
	}
	return Value{typ, v.at.Plus(offset)}
}
