package data

import (
	"context"
	"encoding/binary"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/eager"
	"github.com/pdev/pdev/internal/data/order"
	"github.com/pdev/pdev/internal/format/spill"
)

// dealt is a copy of the stored rows that a loader needs, in the order of an epoch. Making it and reading it both go
// through the disk in large pieces, where fetching each row from its place would wait for the disk once a row.
type dealt struct {
	from    *stored
	cluster collective.Cluster // if set, each task deals its own rows to all
	store   *spill.Store
	records *spill.Scatter // each a row's number and its bytes
}

const numberBytes = 8

// deal copies the rows that are yet to be read of an epoch.
func (c *cursor) deal(from Position) (err error) {
	d, post := c.copy, spill.NewStore(0)
	defer post.Close()
	defer post.End(&err)
	defer spill.Catch(&err)
	var seed any
	if c.cfg.Shuffle {
		seed = c.cfg.Seed
	}
	post.Share(d.cluster).Insist("a loader's data, batch, order or start", c.length, c.cfg.Batch, seed, from)
	takers := c.takers(post)
	d.store.Reuse()
	width := numberBytes + d.from.width
	c.ordered, d.records = from.Epoch, spill.NewScatter(d.store, c.length, width, 2*spill.Working())
	placeOf := func(row int) int { return row }
	if c.cfg.Shuffle {
		placeOf = order.Places(d.store, c.length, c.cfg.Seed, uint64(from.Epoch))
	}
	hand, first := d.from, 0
	if d.cluster != nil {
		hand, first = hand.own, hand.first
	}
	rows, sent := hand.rows.Cursor(), spill.Buckets[byte](post, post.Tasks(), spill.Working())
	for i := range hand.length {
		if i&0xffff == 0 && c.ctx.Err() != nil {
			return context.Cause(c.ctx)
		}
		place := placeOf(first + i)
		batch := place / c.cfg.Batch
		if batch < from.Batch {
			continue
		}
		for _, task := range takers[(batch+1)/c.perEpoch][place-batch*c.cfg.Batch] {
			var record []byte
			if task == post.Task() {
				record = d.records.Put(place)
			} else {
				record = sent[task].Grow(numberBytes + width)
				binary.LittleEndian.PutUint64(record, uint64(place))
				record = record[numberBytes:]
			}
			binary.LittleEndian.PutUint64(record, uint64(first+i))
			copy(record[numberBytes:], rows.From(i*hand.width))
		}
	}
	d.receive(post, sent, width)
	return nil
}

// takers returns, for a full batch and for an epoch's last, the tasks that read each of its rows.
func (c *cursor) takers(post *spill.Store) (takers [2][][]int) {
	for which, p := range c.parts {
		takers[which] = make([][]int, p.total)
		los := spill.Gather(post, p.lo)
		for task, spans := range spill.Gather(post, p.spans) {
			for _, span := range spans {
				for i := los[task] + span[0]; i < los[task]+span[1]; i++ {
					takers[which][i] = append(takers[which][i], task)
				}
			}
		}
	}
	return takers
}

// receive takes the records that the other tasks have for this one, each after its place.
func (d *dealt) receive(post *spill.Store, sent []spill.Array[byte], width int) {
	me, received := post.Task(), make([]spill.Array[byte], len(sent))
	post.Exchange(func(from int) (arrays []any) {
		for to := range sent {
			switch me {
			case from:
				arrays = append(arrays, &sent[to])
			case to:
				arrays = append(arrays, &received[from])
			default:
				arrays = append(arrays, new(spill.Array[byte]))
			}
		}
		return arrays
	})
	for turn := range received { // each task asks another
		records := &received[(me+turn)%len(received)]
		for at, pages := 0, records.Cursor(); at < records.Len(); at += numberBytes + width {
			record := pages.From(at)
			copy(d.records.Put(int(binary.LittleEndian.Uint64(record))), record[numberBytes:])
		}
	}
}

// read writes the rows from a place on, and their numbers, which are -1 for those that were not wanted.
func (d *dealt) read(first int, rows []int, dst []eager.Buffer) (err error) {
	defer spill.Catch(&err)
	fields := bytesOfAll(make([][]byte, 0, 4), dst)
	for i := range rows {
		rows[i] = -1
		if record := d.records.Get(first + i); record != nil {
			rows[i] = int(binary.LittleEndian.Uint64(record))
			d.from.unpack(fields, i, record[numberBytes:])
		}
	}
	return nil
}
