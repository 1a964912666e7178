package tokenizer

// A trie finds the keys that a text begins with. Its nodes are numbers, and the root is 0.
type trie struct {
	// first holds the root's children, which most searches end at.
	first [256]int32
	edges map[uint64]int32
	// values has for each node the value of the key that ends there, or -1.
	values []int32
}

func newTrie(keys int) *trie {
	return &trie{edges: make(map[uint64]int32, 2*keys), values: []int32{-1}}
}

// child returns 0 if there is none.
func (t *trie) child(node int32, b byte) int32 {
	if node == 0 {
		return t.first[b]
	}
	return t.edges[uint64(node)<<8|uint64(b)]
}

// insert returns the node of a key, and makes it if there is none.
func (t *trie) insert(key string) (node int32) {
	for _, b := range []byte(key) {
		next := t.child(node, b)
		if next == 0 {
			next = int32(len(t.values))
			t.values = append(t.values, -1)
			if node == 0 {
				t.first[b] = next
			} else {
				t.edges[uint64(node)<<8|uint64(b)] = next
			}
		}
		node = next
	}
	return node
}

func (t *trie) set(key string, value int32) {
	node := t.insert(key)
	t.values[node] = value
}

// longest returns the longest start of the text that leads from a node to a key. Its size is 0 if there is none.
func (t *trie) longest(node int32, text []byte) (value int32, size int) {
	for i, b := range text {
		node = t.child(node, b)
		if node == 0 {
			break
		}
		if t.values[node] >= 0 {
			value, size = t.values[node], i+1
		}
	}
	return value, size
}
