package simd

import "slices"

// allocate gives each virtual register a real one by linear scan, and reports
// whether there were enough.
func allocate(t *Target, code []instruction) bool {
	markLifetimes(code)
	owners := [...][]*register{
		integer: make([]*register, t.integers),
		vector:  make([]*register, t.Vectors),
		mask:    make([]*register, t.masks),
	}
	for i := range code {
		in := &code[i]
		r := in.dst
		if r == nil || r.first != i {
			continue
		}
		// Taking over a source that dies here saves a move on destructive instructions.
		reusable := in.src
		if t.tiedFMA && (in.op == opFMA || in.op == opFNMA) {
			reusable = in.src[2:]
		}
		if in.op == opSubInt {
			reusable = in.src[:1]
		}
		if in.op == opLoadInt {
			reusable = []*register{in.at.base}
		}
		file := owners[r.class]
		r.number = slices.IndexFunc(file, func(o *register) bool {
			return o != nil && o.last == i && slices.Contains(reusable, o)
		})
		if r.number < 0 {
			r.number = slices.IndexFunc(file, func(o *register) bool { return o == nil || o.last < i })
		}
		if r.number < 0 {
			return false
		}
		file[r.number] = r
	}
	return true
}

// markLifetimes finds where each register is live. One that enters a loop stays
// live to the loop's end, because the next round needs it again.
func markLifetimes(code []instruction) {
	var all []*register
	seen := map[*register]bool{}
	labels := map[string]int{}
	for i := range code {
		in := &code[i]
		in.registers(func(r *register) {
			if !seen[r] {
				if r != in.dst {
					panic("simd: a register is read before it is written")
				}
				seen[r], r.first = true, i
				all = append(all, r)
			}
			r.last = i
		})
		if in.op == opLabel {
			labels[in.label] = i
		} else if top, backward := labels[in.label]; backward {
			for _, r := range all {
				if r.first < top && r.last > top {
					r.last = i
				}
			}
		}
	}
}
