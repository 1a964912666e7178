package pretrained

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing/fstest"

	"github.com/pdev/pdev/internal/message"
	"github.com/pdev/pdev/pretrained/hub"
)

const (
	configFile     = "config.json"
	generationFile = "generation_config.json"
	notesFile      = "pdev.json"
	// The largest tokenizer.json on the hub has about 35 MB.
	maxSmallFile = 100_000_000
)

// A folderName is as [Model.Name] and [Model.Commit] have it.
type folderName struct{ name, commit string }

// A folder is where a model's files are.
type folder struct {
	fs.FS
	folderName
	// has tells whether there is a file, without fetching it.
	has func(file string) bool
	// err is the first error of the model that is being opened.
	err *error
}

func localFolder(files fs.FS, name string) folder {
	return folder{FS: files, folderName: folderName{name: name}, has: func(file string) bool {
		_, err := fs.Stat(files, file)
		return err == nil
	}}
}

// IsModel reports whether a name is for [Open]: it begins with hf:, or is a folder with a model or an adapter.
func IsModel(name string) bool {
	return strings.HasPrefix(name, hub.Prefix) ||
		name != "" && slices.ContainsFunc([]string{configFile, adapterFile, modulesFile},
			localFolder(os.DirFS(name), "").has)
}

// findFolder resolves a name. If offline is set, a model of the hub must be in the cache.
func findFolder(ctx context.Context, name string, o Options, offline bool) (folder, error) {
	if !strings.HasPrefix(name, hub.Prefix) {
		info, err := os.Stat(name)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			return folder{}, errors.New("there is no such folder; a model on the hub is named hf:OWNER/NAME")
		case err != nil:
			return folder{}, err
		case !info.IsDir():
			return folder{}, errors.New("it is a file; name the folder that has the model's " + configFile)
		}
		name, err = filepath.Abs(name)
		return localFolder(os.DirFS(name), name), err
	}
	parsed, err := hub.Parse(name)
	if err != nil {
		return folder{}, err
	}
	if o.Hub == nil {
		o.Hub, err = hub.FromEnv()
		if err != nil {
			return folder{}, err
		}
	}
	client := *o.Hub
	client.Offline = client.Offline || offline
	if o.Progress != nil {
		client.Progress = o.Progress
	}
	snapshot, err := client.Open(ctx, parsed)
	if err != nil {
		return folder{}, err
	}
	has := func(file string) bool {
		files, _ := snapshot.Files(ctx) // it only chooses between two errors
		return slices.Contains(files, file)
	}
	pinned := snapshot.Name()
	return folder{FS: snapshot.FS(ctx), folderName: folderName{pinned.String(), pinned.Revision}, has: has}, nil
}

func (f folder) fail(err error) {
	if *f.err == nil {
		*f.err = err
	}
}

// open returns a file and its size, or nil if there is none or the model has failed.
func (f folder) open(name string) (fs.File, int64) {
	if *f.err != nil {
		return nil, 0
	}
	if !fs.ValidPath(name) || strings.Contains(name, `\`) {
		f.fail(fmt.Errorf("the model names the file %s, which is outside its folder", message.Quote(name)))
		return nil, 0
	}
	file, err := f.Open(name)
	if err != nil {
		if !errors.Is(err, fs.ErrNotExist) {
			f.fail(err)
		}
		return nil, 0
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = fmt.Errorf("%s is not an ordinary file", message.Printable(name))
	}
	if err != nil {
		f.fail(errors.Join(err, file.Close()))
		return nil, 0
	}
	return file, info.Size()
}

// read returns the whole of a small file, or nil if there is none.
func (f folder) read(name string) []byte {
	file, size := f.open(name)
	if file == nil {
		return nil
	}
	defer file.Close()
	if size > maxSmallFile {
		f.fail(fmt.Errorf("%s has %s, more than such a file can; get it again", name, message.Bytes(size)))
		return nil
	}
	data := make([]byte, size)
	_, err := io.ReadFull(file, data)
	f.fail(err)
	f.fail(checkPointer(name, data))
	return data
}

// config returns the settings in a file, and its text. Both are empty if there is none.
func (f folder) config(name string) (*Config, []byte) {
	data := f.read(name)
	if data == nil {
		return parseConfig(name, []byte("{}"), f.err), nil
	}
	return parseConfig(name, data, f.err), data
}

func checkPointer(name string, start []byte) error {
	if !bytes.HasPrefix(start, []byte("version https://git-lfs")) {
		return nil
	}
	return fmt.Errorf(`%s is a Git LFS pointer, not the file itself; run "git lfs pull" in the folder, `+
		"or name the model as hf:OWNER/NAME", message.Printable(name))
}

// withConfig gives a tokenizer the model's config.json, which an adapter's folder lacks.
type withConfig struct {
	fs.FS
	config []byte
}

func (w withConfig) Open(name string) (fs.File, error) {
	if name == configFile {
		return fstest.MapFS{name: {Data: w.config}}.Open(name)
	}
	return w.FS.Open(name)
}
