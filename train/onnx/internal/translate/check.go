package translate

import (
	"fmt"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/format/onnxfile"
)

// NewestOpset is the last opset whose ops are known here. A later one may change their meaning.
const NewestOpset = 25

func isStandard(domain string) bool { return domain == "" || domain == "ai.onnx" }

// refuse notes something that is not supported, and goes on, so that all can be named at once.
func (c *compiler) refuse(format string, args ...any) {
	const most = 200
	if len(c.unsupported) < most {
		c.unsupported[fmt.Sprintf(format, args...)] = true
	}
}

// definition returns a node's entry in the table of ops, or nil.
func (c *compiler) definition(n *onnxfile.Node) *definition {
	name, opset := qualified(n), c.opset
	if !isStandard(n.Domain) {
		opset = max(c.domains[n.Domain], 1) // ONNX Runtime's tools do not always list their own domain
	} else if opset < 1 || opset > NewestOpset {
		c.refuse("opset %d (the newest is %d)", opset, NewestOpset)
		opset = NewestOpset
	}
	var def *definition
	oldest := NewestOpset
	for _, d := range definitions[name] {
		oldest = min(oldest, d.since)
		if d.since <= opset && (def == nil || d.since > def.since) {
			def = d
		}
	}
	switch {
	case n.Domain == microsoft+"nchwc":
		c.refuse("the ops of %s (the file does not say for which processor their weights are laid out; "+
			"optimize it with ORT_ENABLE_EXTENDED in place of ORT_ENABLE_ALL)", n.Domain)
	case definitions[name] == nil:
		c.refuse("op %s", brief(name))
	case def == nil:
		c.refuse("op %s at opset %d (it needs %d)", name, opset, oldest)
	}
	return def
}

func (c *compiler) checkType(t onnxfile.Type) {
	if t.DType() == 0 {
		c.refuse("dtype %v", t)
	}
}

func (c *compiler) checkTypes(g *onnxfile.Graph, inner bool) {
	if g.Sparse {
		c.refuse("sparse initializers")
	}
	for _, t := range g.Initializers {
		c.checkType(t.Type)
	}
	for _, v := range slices.Concat(g.Inputs, g.Outputs) {
		if v.Container != "" && (!inner || v.Container != "sequence") {
			c.refuse("type %s", v.Container)
		} else if v.Type != 0 {
			c.checkType(v.Type)
		}
	}
}

// checkNode compares a node with its op's definition.
func (c *compiler) checkNode(n *node) error {
	seen, op := map[string]bool{}, qualified(n.Node)
	for _, a := range n.Attributes {
		want, ok := n.def.attributes[a.Name]
		switch {
		case !ok:
			c.refuse("attribute %s of %s", brief(a.Name), op)
			continue
		case seen[a.Name]:
			return fmt.Errorf("it has the attribute %s twice", a.Name)
		case a.Kind != want.kind || a.Kind == onnxfile.KindTensor && a.Tensor == nil ||
			a.Kind == onnxfile.KindGraph && a.Graph == nil:
			return fmt.Errorf("its attribute %s is of the wrong type", a.Name)
		}
		seen[a.Name] = true
		c.checkAttribute(op, a, want)
	}
	for name, want := range n.def.attributes {
		if want.required && !seen[name] {
			return fmt.Errorf("it lacks the attribute %s", name)
		}
	}
	def := n.def
	for i := range def.required {
		if i >= len(n.Inputs) || n.Inputs[i] == "" {
			return fmt.Errorf("it lacks input %d", i+1)
		}
	}
	switch {
	case def.variadic && slices.Contains(n.Inputs[min(len(def.roles)-1, len(n.Inputs)):], ""):
		return fmt.Errorf("one of its inputs has no name")
	case !def.variadic && !isStandard(n.Domain): // whose ops gain inputs with no new opset
		for i := len(def.roles); i < len(n.Inputs); i++ {
			if n.Inputs[i] != "" {
				c.refuse("input %d of %s", i+1, op)
			}
		}
	case !def.variadic && len(n.Inputs) > len(def.roles):
		return fmt.Errorf("it has %d inputs, and takes at most %d", len(n.Inputs), len(def.roles))
	}
	if unsupported := limits[op]; unsupported != nil {
		for _, what := range unsupported(n) {
			c.refuse("%s of %s", what, op)
		}
	}
	return nil
}

// flagged names, for [limit], those of some integer attributes that are not 0.
func (n *node) flagged(attributes ...string) (found []string) {
	for _, name := range attributes {
		if n.Int(name, 0) != 0 {
			found = append(found, "attribute "+name)
		}
	}
	return found
}

// above names, for [limit], an integer attribute that exceeds a bound.
func (n *node) above(name string, most int64) []string {
	if v := n.Int(name, 0); v > most {
		return []string{fmt.Sprintf("attribute %s=%d (the limit is %d)", name, v, most)}
	}
	return nil
}

// named returns, for [limit], the phrases of the inputs or outputs that a node has from some place on.
func named(list []string, first int, phrases ...string) (found []string) {
	for i, phrase := range phrases {
		if first+i < len(list) && list[first+i] != "" {
			found = append(found, phrase)
		}
	}
	return found
}

func (c *compiler) checkAttribute(op string, a *onnxfile.Attribute, want attribute) {
	texts := a.Strings
	switch {
	case want.dtype:
		c.checkType(onnxfile.Type(a.Int))
	case a.Kind == onnxfile.KindTensor:
		c.checkType(a.Tensor.Type)
	case a.Kind == onnxfile.KindString:
		texts = []string{a.String}
	}
	for _, text := range texts {
		if want.choices != nil && !slices.ContainsFunc(want.choices, func(choice string) bool {
			return choice == text || a.Kind == onnxfile.KindStrings && strings.EqualFold(choice, text)
		}) {
			c.refuse("attribute %s=%s of %s", a.Name, brief(text), op)
		}
	}
}
