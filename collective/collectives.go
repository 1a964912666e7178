package collective

import (
	"context"
	"fmt"

	"github.com/pdev/pdev/internal/runtime/array"
)

// Barrier returns when every rank has called it.
func Barrier(ctx context.Context, r *Rank) error {
	return r.run(ctx, request{}, func(*Group, int, int) {})
}

// AllReduce sets every rank's dst to the [Reduce] of all ranks' src, in rank
// order. All slices have one length, and a rank's dst may be its src.
func AllReduce[T Number](ctx context.Context, r *Rank, op Op, dst, src []T) error {
	req := newRequest(allReduce, op, dst, src)
	req.expect(len(dst), len(src), same(dst, src))
	return r.run(ctx, req, func(g *Group, i, n int) {
		lo, hi := share(len(src), i, n)
		for ; lo < hi; lo += blockLen {
			// Rank 0's destination is the one that fold may write while it reads that rank's source.
			block := destination[T](g, 0)[lo:min(lo+blockLen, hi)]
			reduceRanks(g, op, block, lo)
			for rank := 1; rank < len(g.ranks); rank++ {
				copy(destination[T](g, rank)[lo:], block)
			}
		}
	})
}

// AllReduceShared is [AllReduce] into one destination, which every rank passes
// and may read until it calls the next collective. Each rank reduces one part
// and nothing is copied, so this is the fastest form. dst overlaps no source.
func AllReduceShared[T Number](ctx context.Context, r *Rank, op Op, dst, src []T) error {
	req := newRequest(allReduceShared, op, dst, src)
	req.expect(len(dst), len(src), false)
	return r.run(ctx, req, func(g *Group, i, n int) {
		lo, hi := share(len(src), i, n)
		reduceRanks(g, op, dst[lo:hi], lo)
	})
}

// ReduceScatter reduces all ranks' src and gives each rank one part of the
// result, in order. Where the length does not divide evenly, the first ranks take
// one more element each. dst has the length of the rank's part, and overlaps no source.
func ReduceScatter[T Number](ctx context.Context, r *Rank, op Op, dst, src []T) error {
	req := newRequest(reduceScatter, op, dst, src)
	lo, hi := evenPart(len(src), r.index, r.group.Len())
	req.expect(len(dst), hi-lo, false)
	return r.run(ctx, req, func(g *Group, i, n int) {
		for rank := i; rank < len(g.ranks); rank += n {
			lo, _ := evenPart(len(src), rank, len(g.ranks))
			reduceRanks(g, op, destination[T](g, rank), lo)
		}
	})
}

// AllGather sets every rank's dst to all ranks' src, end to end in rank order.
// The sources have one length, and overlap no destination.
func AllGather[T Number](ctx context.Context, r *Rank, dst, src []T) error {
	req := newRequest(allGather, Sum, dst, src)
	req.expect(len(dst), len(src)*r.group.Len(), false)
	return r.run(ctx, req, func(g *Group, i, n int) {
		for to := i; to < len(g.ranks); to += n {
			for from := range g.ranks {
				copy(destination[T](g, to)[from*len(src):], source[T](g, from))
			}
		}
	})
}

// Broadcast copies the data of rank root over the others', which has the same length.
func Broadcast[T Number](ctx context.Context, r *Rank, data []T, root int) error {
	req := newRequest(broadcast, Sum, data, data)
	req.root = root
	if r.group.Rank(root) == nil {
		req.problem = fmt.Errorf("%v, but the ranks are 0 to %d", req.terms, r.group.Len()-1)
	}
	return r.run(ctx, req, func(g *Group, i, n int) {
		lo, hi := share(len(data), i, n)
		for rank := range g.ranks {
			if rank != root {
				copy(destination[T](g, rank)[lo:hi], source[T](g, root)[lo:hi])
			}
		}
	})
}

// reduceRanks fills dst from all ranks' sources, starting at their element offset.
func reduceRanks[T Number](g *Group, op Op, dst []T, offset int) {
	for lo := 0; lo < len(dst); lo += blockLen {
		block := dst[lo:min(lo+blockLen, len(dst))]
		fold(g.kernels, op, block, len(g.ranks), func(rank int) []T { return source[T](g, rank)[offset+lo:] })
	}
}

func source[T Number](g *Group, rank int) []T { return array.SliceOf[T](g.ranks[rank].request.src) }
func destination[T Number](g *Group, rank int) []T {
	return array.SliceOf[T](g.ranks[rank].request.dst)
}

// evenPart returns the bounds of part i of n of count elements.
func evenPart(count, i, n int) (lo, hi int) {
	each, extra := count/n, count%n
	return i*each + min(i, extra), (i+1)*each + min(i+1, extra)
}

// share is like evenPart, but cuts only between cache lines, so that no two ranks write to one line.
func share(count, i, n int) (lo, hi int) {
	const line = 64 // elements, which is at least as many bytes
	lo, hi = evenPart((count+line-1)/line, i, n)
	return min(lo*line, count), min(hi*line, count)
}
