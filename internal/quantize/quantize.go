// Package quantize decides which of a model's matrices get more bits than were asked for.
package quantize

import (
	"strings"

	"github.com/pdev/pdev/eager"
)

// DTypeFor returns the dtype for the weight with this name. Attention's values and a language model's head
// keep 8 bits. They are a small part of a model, and cause much of what it would lose by 4.
func DTypeFor(name string, asked eager.DType) eager.DType {
	layer := strings.TrimSuffix(name, ".weight")
	switch layer[strings.LastIndexByte(layer, '.')+1:] {
	case "v", "value", "v_proj", "v_lin", "head", "lm_head":
		if asked == eager.Qint4 {
			return eager.Qint8
		}
	}
	return asked
}
