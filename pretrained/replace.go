package pretrained

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/pdev/pdev/internal/message"
)

func matchesAny(patterns, name string) bool {
	return slices.ContainsFunc(strings.Fields(patterns), func(pattern string) bool {
		matches, _ := path.Match(pattern, name)
		return matches
	})
}

const (
	// modelFiles are those that another model makes obsolete.
	modelFiles = `config.json generation_config.json model.safetensors model-*-of-*.safetensors
		model.safetensors.index.json tokenizer.json tokenizer_config.json tokenizer.model special_tokens_map.json
		added_tokens.json vocab.txt vocab.json merges.txt chat_template.jinja chat_template.json
		additional_chat_templates additional_chat_templates/*.jinja preprocessor_config.json modules.json
		sentence_bert_config.json config_sentence_transformers.json adapter_config.json adapter_model.safetensors
		labels.json pdev.json`
	// ownersFiles are about the model, but not part of it, so they stay.
	ownersFiles = "README.md LICENSE LICENSE.txt .gitattributes .DS_Store"
)

// isModuleFolder reports whether a name is one that sentence-transformers gives the folder of a module.
func isModuleFolder(name string) bool {
	return matchesAny("[0-9]_Pooling [0-9]_Dense [0-9]_Normalize", name)
}

// CheckSave returns the error that [Model.Save] would have with a folder, so that it can be known before training.
//
// The folder may be new or empty, or hold a model or an adapter and nothing else. Only its README.md and licence stay.
func CheckSave(folder string) error {
	folder, err := resolve(folder)
	if err != nil {
		return err
	}
	if err := checkReplaceable(folder); err != nil {
		return err
	}
	parent := nearestExisting(filepath.Dir(folder))
	trial, err := os.MkdirTemp(parent, ".pdev-")
	if err != nil {
		return fmt.Errorf("no folder can be made in %s: %w", parent, errors.Unwrap(err))
	}
	return os.Remove(trial)
}

func nearestExisting(folder string) string {
	if _, err := os.Stat(folder); errors.Is(err, fs.ErrNotExist) && folder != filepath.Dir(folder) {
		return nearestExisting(filepath.Dir(folder))
	}
	return folder
}

// resolve follows links, so that a link stays and what it points to is replaced.
func resolve(folder string) (string, error) {
	if folder == "" {
		return "", errors.New("the folder's name is empty")
	}
	if target, err := filepath.EvalSymlinks(folder); err == nil {
		folder = target
	}
	return filepath.Abs(folder)
}

func checkReplaceable(folder string) error {
	info, err := os.Lstat(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	here, _ := os.Stat(".")
	switch {
	case err != nil:
		return err
	case !info.IsDir():
		return fmt.Errorf("%s is not a folder; choose another name", folder)
	case os.SameFile(info, here), isMountPoint(folder):
		return fmt.Errorf("%s is the current folder or a mount point, which cannot be replaced; "+
			"name a new folder in it", folder)
	}
	files, empty := os.DirFS(folder), true
	err = fs.WalkDir(files, ".", func(name string, entry fs.DirEntry, err error) error {
		dir, rest, _ := strings.Cut(name, "/")
		ofModule := isModuleFolder(dir) && (rest == "" || rest == configFile || rest == weightsFile)
		known := ofModule || matchesAny(modelFiles, name)
		switch {
		case err != nil || name == "." || matchesAny(ownersFiles, name) && entry.Type().IsRegular():
			return err
		case !known || entry.Type()&fs.ModeSymlink != 0:
			return fmt.Errorf("%s has %s, which is no file of a saved model and would be lost; move it, or choose "+
				"another folder", folder, message.Quote(name))
		}
		empty = false
		return nil
	})
	if err == nil && !empty && !holdsModel(files) {
		return fmt.Errorf("%s has files, and they are not a model; choose another folder", folder)
	}
	return err
}

func holdsModel(files fs.FS) bool {
	f := localFolder(files, "")
	f.err = new(error)
	model, _ := f.config(configFile)
	adapter, _ := f.config(adapterFile)
	return model.Has("model_type") || adapter.Has("peft_type")
}

// replaceFolder fills a new folder beside the old one, and then exchanges the two.
func replaceFolder(folder string, fill func(create func(name string, write func(io.Writer) error) error) error) error {
	folder, err := resolve(folder)
	if err != nil {
		return err
	}
	fresh := filepath.Join(filepath.Dir(folder), "."+filepath.Base(folder)+"."+rand.Text()[:8])
	create := func(name string, write func(io.Writer) error) error {
		return createFile(filepath.Join(fresh, filepath.FromSlash(name)), write)
	}
	if err := fill(create); err != nil {
		return errors.Join(err, os.RemoveAll(fresh))
	}
	// From here on the new model is whole, and a failure must not lose it.
	if err := putInPlace(fresh, folder); err != nil {
		return fmt.Errorf("%w; the model is in %s", err, fresh)
	}
	syncFolder(filepath.Dir(folder))
	return os.RemoveAll(fresh)
}

func putInPlace(fresh, folder string) error {
	syncFolder(fresh)
	old, err := os.Stat(folder)
	if errors.Is(err, fs.ErrNotExist) {
		return os.Rename(fresh, folder)
	}
	if err := cmp.Or(err, checkReplaceable(folder)); err != nil { // it may have changed while the files were written
		return err
	}
	for _, name := range strings.Fields(ownersFiles) {
		data, err := os.ReadFile(filepath.Join(folder, name))
		if err == nil {
			err = os.WriteFile(filepath.Join(fresh, name), data, 0o666)
		}
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	if err := os.Chmod(fresh, old.Mode()); err != nil {
		return err
	}
	if exchange(fresh, folder) {
		return nil
	}
	// Where the system cannot exchange folders, a crash between these steps leaves both, under other names.
	aside := fresh + ".old"
	if err := os.Rename(folder, aside); err != nil {
		return err
	}
	if err := os.Rename(fresh, folder); err != nil {
		return errors.Join(err, os.Rename(aside, folder))
	}
	return os.Rename(aside, fresh)
}

func createFile(name string, write func(io.Writer) error) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	file, err := os.Create(name)
	if err != nil {
		return err
	}
	return cmp.Or(write(file), file.Sync(), file.Close())
}

// syncFolder makes a folder's names outlast a loss of power, on the systems that can.
func syncFolder(name string) {
	if folder, err := os.Open(name); err == nil {
		_, _ = folder.Sync(), folder.Close()
	}
}
