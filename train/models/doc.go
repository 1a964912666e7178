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
// goroutines may share it: a lone call gets every core, and many calls divide them.
//
// [Build] makes an untrained model from a [Description], for rows as package data gives them.
// Its weights have PyTorch's layouts. The mlp, cnn and gpt have the names of their references
// in bench/peers, and the resnet those of torchvision. Package recipe trains them.
package models
