// Package models has the ready-made models of the pdev command, and serves the files
// that it writes.
//
//	model, err := models.Open("penguins.safetensors")
//	...
//	results, err := model.Predict(ctx, data.Row{"island": "Dream", "body_mass_g": 3750, "sex": nil})
//	fmt.Println(results[0].Class, results[0].Probability)
//
// A [Predictor] takes rows as they stood in the training file, applies the encoding that
// the model was trained with, and gives one [Prediction] for each. Any number of
// goroutines may share it.
//
// [Build] makes an untrained model from a [Description]. The mlp, cnn and gpt have the
// names and layouts of their PyTorch references in bench/peers, and the resnet those of
// torchvision. A model takes rows as
// package data gives them.
package models
