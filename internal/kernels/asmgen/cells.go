package main

// cells describes the steps of recurrent layers. Each takes several sweeps, because
// x86 has too few registers for all of a cell's pointers.
func cells(g *generator) {
	g.routine("lstm", "(h, c, before, in, forget, candidate, out []float32)", lstm)
	g.routine("lstmGrad",
		"(dIn, dForget, dCandidate, dOut, dc, dh, c, before, in, forget, candidate, out []float32)", lstmGrad)
	g.routine("gru", "(h, before, reset, update, candidate, hidden []float32)", gru)
	g.routine("gruGrad",
		"(dReset, dUpdate, dCandidate, dHidden, dh, before, reset, update, candidate, hidden []float32)", gruGrad)
}

// activate replaces a gate by a function of it, and returns that.
func activate(f *fn, e elements, gate string, function func(*fn, vec) vec) vec {
	y := function(f, e.load(gate))
	e.store(gate, y)
	return y
}

func sigmoidSlope(f *fn, y vec) vec { return f.FNMA(y, y, y) }
func tanhSlope(f *fn, y vec) vec    { return f.FNMA(y, y, f.Const(1)) }

func lstm(f *fn) {
	sweep(f, "c before in forget candidate", func(e elements) {
		added := activate(f, e, "candidate", tanh)
		added = f.Mul(added, activate(f, e, "in", sigmoid))
		e.store("c", f.FMA(activate(f, e, "forget", sigmoid), e.load("before"), added))
	})
	sweep(f, "h c out", func(e elements) {
		e.store("h", f.Mul(tanh(f, e.load("c")), activate(f, e, "out", sigmoid)))
	})
}

func lstmGrad(f *fn) {
	sweep(f, "dOut dc dh c out", func(e elements) {
		squashed, dh, out := tanh(f, e.load("c")), e.load("dh"), e.load("out")
		e.store("dOut", f.Mul(f.Mul(dh, squashed), sigmoidSlope(f, out)))
		e.store("dc", f.FMA(f.Mul(dh, out), tanhSlope(f, squashed), e.load("dc")))
	})
	sweep(f, "dIn dForget dCandidate dc before in forget candidate", func(e elements) {
		dc, in, candidate := e.load("dc"), e.load("in"), e.load("candidate")
		e.store("dIn", f.Mul(f.Mul(dc, candidate), sigmoidSlope(f, in)))
		e.store("dCandidate", f.Mul(f.Mul(dc, in), tanhSlope(f, candidate)))
		forget := e.load("forget")
		e.store("dForget", f.Mul(f.Mul(dc, e.load("before")), sigmoidSlope(f, forget)))
		e.store("dc", f.Mul(dc, forget))
	})
}

func gru(f *fn) {
	sweep(f, "candidate reset hidden", func(e elements) {
		e.store("candidate", tanh(f, f.FMA(activate(f, e, "reset", sigmoid), e.load("hidden"), e.load("candidate"))))
	})
	sweep(f, "h before update candidate", func(e elements) {
		update, candidate := activate(f, e, "update", sigmoid), e.load("candidate")
		e.store("h", f.FMA(f.Sub(e.load("before"), candidate), update, candidate))
	})
}

func gruGrad(f *fn) {
	sweep(f, "dUpdate dCandidate dh before update candidate", func(e elements) {
		dh, update, candidate := e.load("dh"), e.load("update"), e.load("candidate")
		e.store("dUpdate", f.Mul(f.Mul(dh, f.Sub(e.load("before"), candidate)), sigmoidSlope(f, update)))
		e.store("dCandidate", f.Mul(f.FNMA(dh, update, dh), tanhSlope(f, candidate)))
		e.store("dh", f.Mul(dh, update))
	})
	sweep(f, "dReset dHidden dCandidate reset hidden", func(e elements) {
		d, reset := e.load("dCandidate"), e.load("reset")
		e.store("dReset", f.Mul(f.Mul(d, e.load("hidden")), sigmoidSlope(f, reset)))
		e.store("dHidden", f.Mul(d, reset))
	})
}
