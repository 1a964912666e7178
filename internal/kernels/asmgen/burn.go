package main

func burn(g *generator) {
	g.routine("burn", "(rounds int) (flops int)", func(f *fn) {
		sums, x, y := f.Zeros(f.Vectors*3/4), f.Const(0.7), f.Const(0.3)
		rounds := f.Int(f.Arg("rounds"))
		f.StoreInt(f.Arg("flops"), f.Times(rounds, 2*len(sums)*f.Lanes))
		f.RepeatAligned(rounds, func() {
			for i := range sums {
				f.Set(sums[i:i+1], f.FMA(x, y, sums[i:i+1]))
			}
		})
	})
}
