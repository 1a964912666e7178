package protocol

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"
)

// A fetch is a round that one task asks for and the others did not expect. They answer it, and then
// ask again for their own collective. So a task can read alone what is divided among all.

// offers is what the other tasks may fetch from this one.
type offers struct {
	mutex     sync.Mutex
	made      int
	open      map[int]*offer
	withdrawn []byte // the numbers that the other tasks have yet to hear of
}

type offer struct {
	read      func() []byte
	withdrawn int // by so many tasks
}

// Offer implements [collective.Cluster].
func (c *Cluster) Offer(read func() []byte) (number int, err error) {
	err = c.transport.Start(func() error {
		err := c.meet(header{kind: offering}, nil)
		if err == nil {
			number = c.offers.add(read)
		}
		return err
	})()
	return number, err
}

func (o *offers) add(read func() []byte) int {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	if o.open == nil {
		o.open = map[int]*offer{}
	}
	o.made++
	o.open[o.made] = &offer{read: read}
	return o.made
}

// Withdraw implements [collective.Cluster].
func (c *Cluster) Withdraw(number int) {
	c.offers.mutex.Lock()
	defer c.offers.mutex.Unlock()
	c.offers.withdrawn = appendWords(c.offers.withdrawn, number)
}

func (o *offers) takeWithdrawn() (numbers []byte) {
	o.mutex.Lock()
	defer o.mutex.Unlock()
	numbers, o.withdrawn = o.withdrawn, nil
	return numbers
}

// dropOffers follows a round in which each task has said how many bytes of numbers it has withdrawn.
func (c *Cluster) dropOffers(mine []byte) error {
	total := 0
	for task := range c.Tasks() {
		total += c.header(task).count
	}
	if total == 0 {
		return nil
	}
	all, err := c.gather(mine, func(h header) int { return h.count })
	c.offers.mutex.Lock()
	defer c.offers.mutex.Unlock()
	for number := range slices.Chunk(slices.Concat(all...), wordBytes) {
		if o := c.offers.open[word(number, 0)]; o != nil {
			if o.withdrawn++; o.withdrawn == c.Tasks() {
				delete(c.offers.open, word(number, 0))
			}
		}
	}
	return err
}

// find returns some bytes of an offer, if it has them.
func (o *offers) find(number, offset, count int) (_ []byte, ok bool) {
	o.mutex.Lock()
	found := o.open[number]
	o.mutex.Unlock()
	if found == nil {
		return nil, false
	}
	all := found.read()
	if offset < 0 || offset > len(all)-count {
		return nil, false
	}
	return all[offset:][:count], true
}

// wish is this task's own fetch.
type wish struct {
	dst           []byte
	offer, offset int
	granted       [1]byte
}

// Fetch implements [collective.Cluster].
func (c *Cluster) Fetch(dst []byte, task, offer, offset int) error {
	if task < 0 || task >= c.Tasks() || task == c.Task() {
		return fmt.Errorf("task:%d cannot fetch from task %d of %d", c.Task(), task, c.Tasks())
	}
	return c.transport.Start(func() error {
		if c.peerLeft != nil {
			return c.peerLeft
		}
		if err := c.swapHeaders(header{kind: fetch, root: task, count: len(dst)}); err != nil {
			return err
		}
		mine := &wish{dst: dst, offer: offer, offset: offset}
		if err := c.answerFetches(mine); err != nil || mine.granted[0] == 1 {
			return err
		}
		return fmt.Errorf("task:%d does not offer the bytes that task:%d asks for", task, c.Task())
	})()
}

// answerFetches follows a round in which some tasks ask for bytes. An answer is a flag, and then those bytes.
func (c *Cluster) answerFetches(mine *wish) error {
	tasks, me := c.Tasks(), c.Task()
	send, recv := make([][]byte, 2*tasks), make([][]byte, 2*tasks)
	places, place := make([]byte, 2*wordBytes*tasks), make([]byte, 2*wordBytes)
	if mine != nil {
		from := c.header(me).root
		place, recv[from], recv[tasks+from] = appendWords(nil, mine.offer, mine.offset), mine.granted[:], mine.dst
	}
	if err := c.transport.AllGather(places, place); err != nil {
		return err
	}
	for task := range tasks {
		h := c.header(task)
		if h.kind != fetch || h.root != me {
			continue
		}
		bytes, ok := c.offers.find(word(places, 2*task), word(places, 2*task+1), h.count)
		send[task], send[tasks+task] = []byte{1}, bytes
		if !ok {
			send[task], send[tasks+task] = []byte{0}, make([]byte, h.count)
		}
	}
	return c.transport.Exchange(send, recv)
}

const wordBytes = 8

func appendWords(b []byte, words ...int) []byte {
	for _, w := range words {
		b = binary.LittleEndian.AppendUint64(b, uint64(w))
	}
	return b
}

func word(b []byte, i int) int { return int(binary.LittleEndian.Uint64(b[i*wordBytes:])) }
