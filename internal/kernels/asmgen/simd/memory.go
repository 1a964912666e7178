package simd

func (f *Func) load(o op, at Address, operands ...Vec) Vec {
	return f.apply(instruction{op: o, at: at}, vector, operands...)
}

// Broadcast loads one float32 into all lanes.
func (f *Func) Broadcast(at Address) Vec { return f.load(opBroadcast, at) }

// LoadBytes loads a byte into each lane, as an int32.
func (f *Func) LoadBytes(at Address) Vec { return f.load(opLoadBytes, at) }

// StoreBytes stores a byte for each lane of one register, which holds int32s from 0 to 127.
func (f *Func) StoreBytes(at Address, x Vec) { f.load(opStoreBytes, at, x) }

// StoreUnsignedBytes is StoreBytes for int32s from 0 to 255.
func (f *Func) StoreUnsignedBytes(at Address, x Vec) {
	f.apply(instruction{op: opStoreBytes, at: at, imm: 1}, vector, x)
}

// LoadWide loads half a vector of float32, as a vector of float64.
func (f *Func) LoadWide(at Address) Vec { return f.load(opLoadWide, at) }

// StoreNarrow rounds one register of float64, and stores it as half a vector of float32.
func (f *Func) StoreNarrow(at Address, x Vec) { f.load(opStoreNarrow, at, x) }

// LoadHalves loads a float16, or a bfloat16, into each lane, as a float32.
func (f *Func) LoadHalves(at Address, bfloat16 bool) Vec {
	if bfloat16 {
		return f.load(opLoadBfloat16, at)
	}
	return f.load(opLoadFloat16, at)
}

// LoadQuads loads each group of four lanes from an address of its own.
func (f *Func) LoadQuads(at func(group int) Address) Vec {
	v := f.load(opLoadQuad, at(0))
	for group := 1; group < f.Lanes/4; group++ {
		v = f.apply(instruction{op: opLoadQuad, at: at(group), imm: group}, vector, v)
	}
	return v
}

// StoreFirst stores lane 0 of x.
func (f *Func) StoreFirst(at Address, x Vec) { f.emit(instruction{op: opStoreFirst, at: at, src: x}) }

// Prefetch asks for the cache line at an address, which need not be valid.
func (f *Func) Prefetch(at Address) { f.emit(instruction{op: opPrefetch, at: at}) }

// PrefetchRun asks for the whole cache lines that a run at an address would cover.
func (f *Func) PrefetchRun(run Run, at Address) {
	for line := range 4 * f.Lanes * run.Vectors / 64 {
		f.Prefetch(at.Plus(64 * line))
	}
}

// Tail is the elements that are left after the whole vectors of a length.
type Tail struct {
	Count Int
	mask  Mask
}

// Tail returns the tail of n elements.
func (f *Func) Tail(n Int) *Tail {
	count := f.intOp(instruction{op: opAndInt, imm: f.Lanes - 1}, n)
	// The mask is a window on the ones and zeros at the start of the pool.
	back := f.Times(count, 4)
	window := f.intOp(instruction{op: opSubInt}, f.intOp(instruction{op: opPoolBase}), back)
	bits := f.load(opLoad, window.At(4*f.Lanes))
	if f.masks > 0 {
		return &Tail{count, f.compare(opToMask, bits)}
	}
	return &Tail{count, Mask(bits)}
}

// Run is a number of adjacent vectors. With a Tail, which must not be empty,
// the last vector has only its lanes, and no memory beyond them is touched.
type Run struct {
	Vectors int
	Tail    *Tail
}

// Vector returns the run of its vector i alone.
func (r Run) Vector(i int) Run {
	if i < r.Vectors-1 {
		return Run{Vectors: 1}
	}
	return Run{1, r.Tail}
}

// limit returns the operand that confines vector i of a run, if it is partial.
func (f *Func) limit(r Run, i int) Vec {
	switch {
	case r.Tail == nil || i < r.Vectors-1:
		return nil
	case f.countedTail:
		return Vec{r.Tail.Count.r}
	}
	return Vec(r.Tail.mask)
}

// Load loads a run. Lanes beyond its tail are zero.
func (f *Func) Load(r Run, at Address) (v Vec) {
	for i := range r.Vectors {
		if limit := f.limit(r, i); limit != nil {
			v = append(v, f.load(opLoadTail, at, limit)...)
		} else {
			v = append(v, f.load(opLoad, at)...)
		}
		at = at.Plus(4 * f.Lanes)
	}
	return v
}

// Store stores x as a run.
func (f *Func) Store(r Run, at Address, x Vec) {
	for i := range r.Vectors {
		in := instruction{op: opStore, at: at.Plus(4 * f.Lanes * i), src: Vec{x[min(i, len(x)-1)]}}
		if limit := f.limit(r, i); limit != nil {
			in.op, in.src = opStoreTail, append(in.src, limit...)
		}
		f.emit(in)
	}
}

// Runs cuts n elements into runs, as wide as the registers allow and then ever narrower,
// and last into their tail. It suits a body that loops over rows. It uses n up.
func (f *Func) Runs(n Int, tail *Tail, body func(Run)) {
	for vectors := f.bundle; vectors > 0; vectors /= 2 {
		f.While(func() {
			body(Run{Vectors: vectors})
			f.Advance(n, -f.Lanes*vectors)
		}, n.Is(GreaterEqual, f.Lanes*vectors))
	}
	f.If(n.Is(Greater, 0), func() { body(Run{1, tail}) })
}

// Sweep is a loop over the elements of slices of one length.
type Sweep struct {
	f    *Func
	n    Int
	tail *Tail
}

// Sweep prepares loops over n elements.
func (f *Func) Sweep(n Int) Sweep { return Sweep{f, n, f.Tail(n)} }

// Bundle is the most vectors that a step of the sweep has.
func (s Sweep) Bundle() int { return s.f.bundle }

// Each runs body on bundles, then on single vectors, and then on the tail.
func (s Sweep) Each(body func(Step)) {
	f := s.f
	i := f.Number(0)
	whole := func(vectors int) {
		last := f.intOp(instruction{op: opAddInt, imm: -vectors * f.Lanes}, s.n)
		f.While(func() {
			body(Step{f, Run{Vectors: vectors}, i})
			f.Advance(i, vectors*f.Lanes)
		}, i.Compares(LessEqual, last))
	}
	whole(f.bundle)
	if f.bundle > 1 {
		whole(1)
	}
	f.If(i.Compares(Less, s.n), func() { body(Step{f, Run{1, s.tail}, i}) })
}

// Step is the elements that one round of a sweep covers.
type Step struct {
	f     *Func
	run   Run
	index Int
}

// Load loads the step's elements of the slice at p.
func (s Step) Load(p Int) Vec { return s.f.Load(s.run, p.At(0).Element(s.index)) }

// Store stores the step's elements of the slice at p.
func (s Step) Store(p Int, x Vec) { s.f.Store(s.run, p.At(0).Element(s.index), x) }

// Prefetch asks for what the slice at p holds so many bytes after the step's elements.
func (s Step) Prefetch(p Int, ahead int) { s.f.PrefetchRun(s.run, p.At(ahead).Element(s.index)) }

// Accumulate sets the step's share of a bundle of variables to update(share),
// and leaves the lanes beyond a tail as they were.
func (s Step) Accumulate(variables Vec, update func(share Vec) Vec) {
	share := variables[:s.run.Vectors]
	next := update(share)
	if s.run.Tail != nil {
		next = s.f.Select(s.run.Tail.mask, next, share)
	}
	s.f.Set(share, next)
}
