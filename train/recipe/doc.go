// Package recipe trains, scores and samples models as the pdev command does, with its
// defaults and to the same bits.
//
//	run, err := recipe.Train(ctx, recipe.Config{Data: []string{"penguins.csv"}, Label: "species"})
//	...
//	fmt.Println(run.Result.Test.Accuracy)
//
// A [Config] has a field for each flag of pdev train, and errors name a field by its flag. The data may
// be a table, a folder of images, arrays or a text, and the model one of package models, an ONNX file or
// a published model. What is left out follows from the data and never from the machine.
//
// [Train] is [New], [Run.Fit] and [Run.Save] on every core. Call those three yourself to choose the
// device, or to change the run before it starts. [Open] pairs a saved model with rows to score or to
// predict, and [Generate] continues a text.
//
// What differs between kinds of model is behind the interface [Recipe], which another package may implement.
package recipe
