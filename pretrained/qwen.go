package pretrained

// qwen2 is Llama with biases for the queries, keys and values (Yang et al., 2024).
func qwen2() Architecture {
	return llamaLike("Qwen2", func(c *Config) decoder {
		return decoder{positions: 32768, inputBias: true, windows: qwenWindows(c)}
	})
}

// qwen3 is Llama that normalizes each head of the queries and keys (Yang et al., 2025).
func qwen3() Architecture {
	return llamaLike("Qwen3", func(c *Config) decoder {
		bias := c.Bool("attention_bias", false)
		return decoder{
			positions: 32768, depth: 128, inputBias: bias, outputBias: bias, normalizesHeads: true,
			windows: qwenWindows(c),
		}
	})
}

// qwenWindows returns the window of each layer that attends only to the latest tokens.
func qwenWindows(c *Config) map[int]int {
	count, window := c.Count("num_hidden_layers", 32), 0
	if c.Bool("use_sliding_window", false) && string(c.values["sliding_window"]) != "null" {
		window = c.Size("sliding_window", 4096)
	}
	windows, types := map[int]int{}, c.Texts("layer_types")
	for i := c.whole("max_window_layers", 28, 0, maxSize); types == nil && i < count; i++ {
		windows[i] = window
	}
	for i, kind := range types {
		switch {
		case len(types) == count && kind == "sliding_attention" && window > 0:
			windows[i] = window
		case len(types) != count || kind != "full_attention":
			c.Refuse("layer_types")
		}
	}
	return windows
}
