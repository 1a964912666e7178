package protocol

import (
	"encoding/binary"
	"fmt"
	"slices"
	"sync"

	"github.com/pdev/pdev/collective"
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
	read      func(offset, count int) []byte
	withdrawn int // by so many tasks
}

// Offer implements [collective.Cluster].
func (c *Cluster) Offer(read func(offset, count int) []byte) (number int, err error) {
	err = c.transport.Start(func() error {
		err := c.meet(header{kind: offering}, nil)
		if err == nil {
			number = c.offers.add(read)
		}
		return err
	})()
	return number, err
}

func (o *offers) add(read func(offset, count int) []byte) int {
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
	if found == nil || offset < 0 {
		return nil, false
	}
	bytes := found.read(offset, count)
	return bytes[:min(count, len(bytes))], len(bytes) >= count
}

// A request has these words for each piece.
const (
	taskWord = iota
	offerWord
	offsetWord
	lengthWord
	pieceWords
)

// Fetch implements [collective.Cluster].
func (c *Cluster) Fetch(pieces []collective.Piece) error {
	var request []byte
	for _, p := range pieces {
		if p.Task < 0 || p.Task >= c.Tasks() || p.Task == c.Task() {
			return fmt.Errorf("task:%d cannot fetch from task %d of %d", c.Task(), p.Task, c.Tasks())
		}
		request = appendWords(request, p.Task, p.Offer, p.Offset, len(p.Bytes))
	}
	return c.transport.Start(func() error {
		if c.peerLeft != nil {
			return c.peerLeft
		}
		if err := c.swapHeaders(header{kind: fetch, count: len(request)}); err != nil {
			return err
		}
		lacking, err := c.answerFetches(request, pieces)
		if task := slices.Index(lacking, 1); err == nil && task >= 0 {
			return fmt.Errorf("task:%d does not offer the bytes that task:%d asks for", task, c.Task())
		}
		return err
	})()
}

// answerFetches follows a round in which some tasks ask for bytes, which this one may be among. An answer is
// each piece, and then a flag that says whether any was lacking. It returns the flags that it has received.
func (c *Cluster) answerFetches(request []byte, pieces []collective.Piece) (lacking []byte, err error) {
	requests, err := c.gather(request, func(h header) int {
		if h.kind != fetch {
			return 0
		}
		return h.count
	})
	if err != nil {
		return nil, err
	}
	tasks := c.Tasks()
	out, in, lacking := make([][][]byte, tasks), make([][][]byte, tasks), make([]byte, tasks)
	for _, p := range pieces {
		in[p.Task] = append(in[p.Task], p.Bytes)
	}
	for task := range tasks {
		flag := []byte{0}
		for p := range slices.Chunk(requests[task], pieceWords*wordBytes) {
			if word(p, taskWord) != c.Task() {
				continue
			}
			bytes, ok := c.offers.find(word(p, offerWord), word(p, offsetWord), word(p, lengthWord))
			if !ok {
				bytes, flag[0] = make([]byte, word(p, lengthWord)), 1
			}
			out[task] = append(out[task], bytes)
		}
		if out[task] != nil {
			out[task] = append(out[task], flag)
		}
		if in[task] != nil {
			in[task] = append(in[task], lacking[task:task+1])
		}
	}
	return lacking, c.transport.Exchange(inRounds(out, in))
}

// inRounds turns the messages for each task, and those from each, into the arguments of an Exchange.
func inRounds(out, in [][][]byte) (send, recv [][]byte) {
	tasks, rounds := len(out), 0
	for task := range tasks {
		rounds = max(rounds, len(out[task]), len(in[task]))
	}
	send, recv = make([][]byte, rounds*tasks), make([][]byte, rounds*tasks)
	for task := range tasks {
		for round, message := range out[task] {
			send[round*tasks+task] = message
		}
		for round, message := range in[task] {
			recv[round*tasks+task] = message
		}
	}
	return send, recv
}

const wordBytes = 8

func appendWords(b []byte, words ...int) []byte {
	for _, w := range words {
		b = binary.LittleEndian.AppendUint64(b, uint64(w))
	}
	return b
}

func word(b []byte, i int) int { return int(binary.LittleEndian.Uint64(b[i*wordBytes:])) }
