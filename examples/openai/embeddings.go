package main

import (
	"encoding/binary"
	"errors"
	"net/http"

	"github.com/pdev/pdev/pretrained"
)

func embeddings(embedder *pretrained.Embedder) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		var request struct {
			Model      string `json:"model"`
			Input      texts  `json:"input"`
			Format     string `json:"encoding_format"`
			Dimensions int    `json:"dimensions"`
			User       string `json:"user"`
		}
		var vectors []pretrained.Vector
		err := read(r, &request)
		if err == nil && (len(request.Input) == 0 || len(request.Input) > 2048 || request.Dimensions != 0) {
			err = errors.New("give from 1 to 2,048 texts as the input, and no dimensions")
		}
		if err == nil {
			vectors, err = embedder.Embed(r.Context(), request.Input...)
		}
		data, tokens := []object{}, 0
		for i, v := range vectors {
			var embedding any = v.Values
			if request.Format == "base64" { // which is how JSON writes bytes
				embedding, _ = binary.Append(nil, binary.LittleEndian, v.Values)
			}
			if v.Cut { // these clients expect an error, and not the vector of a text's start
				err = &pretrained.InputError{Index: i, Err: errors.New("it has more tokens than the model takes")}
			}
			data, tokens = append(data,
				object{"object": "embedding", "index": i, "embedding": embedding}), tokens+v.Tokens
		}
		if err != nil {
			refuse(w, err)
			return
		}
		reply(w, http.StatusOK, object{"object": "list", "model": request.Model, "data": data,
			"usage": object{"prompt_tokens": tokens, "total_tokens": tokens}})
	}
}
