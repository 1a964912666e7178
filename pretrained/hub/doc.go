// Package hub fetches the files of models from Hugging Face's hub, into the cache that Python's huggingface_hub
// keeps, so that neither downloads what the other has.
//
//	client, err := hub.FromEnv()
//	name, err := hub.Parse("hf:sentence-transformers/all-MiniLM-L6-v2")
//	model, err := client.Open(ctx, name)
//	path, err := model.Fetch(ctx, "model.safetensors")
//
// [Client.Open] resolves the name to a commit, and every file of the [Snapshot] is of that commit. Only the files
// that are asked for are fetched. [Snapshot.FS] fetches each as it is opened, so code that reads a folder reads a
// model of the hub as well.
//
// A download is locked against other goroutines and processes, goes on from where it broke off, and is checked
// against the hub's hash before it enters the cache. A request that fails or stalls is tried again, after as long as
// the service asks, up to five minutes. When the hub cannot be reached, the cache answers with the commit that it
// last saw. The token is sent to the endpoint alone, and never to a host that a download is redirected to.
package hub
