package data

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"image/png"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/fstest"

	"github.com/pdev/pdev/internal/format/source"
	"github.com/pdev/pdev/internal/testing/expect"
)

// plainPNG is an image of one colour, in a grey mode if the colour is a color.Gray.
func plainPNG(width, height int, c color.Color) *fstest.MapFile {
	var img draw.Image = image.NewRGBA(image.Rect(0, 0, width, height))
	if _, grey := c.(color.Gray); grey {
		img = image.NewGray(img.Bounds())
	}
	draw.Draw(img, img.Bounds(), image.NewUniform(c), image.Point{}, draw.Src)
	return pngOf(img)
}

// greyFiles gives the ith name an image of 3x2 whose every byte is i.
func greyFiles(names ...string) fstest.MapFS {
	fsys := fstest.MapFS{}
	for i, name := range names {
		fsys[name] = plainPNG(3, 2, color.Gray{uint8(i)})
	}
	return fsys
}

// shades returns, for each row, its first pixel's byte and its class, as "7:cat".
func shades(d Dataset, e *Encoding) (rows []string) {
	if d == nil {
		return nil
	}
	fields := contents(d)
	for row := range d.Len() {
		text := fmt.Sprintf("%.0f", 255*fields[0][row*d.Fields()[0].Size()])
		if len(fields) > 1 {
			text += ":" + e.ClassName(int(fields[1][row]))
		}
		rows = append(rows, text)
	}
	return rows
}

func TestFolderLayouts(t *testing.T) {
	for _, c := range []struct{ files, train, validation, test, note string }{
		{files: "train/b/x.png train/a/x.PNG test/b/x.png", train: "1:a 0:b", test: "2:b"},
		{files: "Train/a/x.png Train/b/deep/er/x.jpg val/a/no-extension", train: "0:a 1:b", test: "2:a"},
		{
			files: "train/a/x.png train/b/x.png valid/a/x.png test/b/x.png",
			train: "0:a 1:b", validation: "2:a", test: "3:b",
		},
		{
			files: "train/a/x.png train/b/x.png val/a/x.png test/x.png",
			train: "0:a 1:b", test: "2:a", note: `folder "test"`,
		},
		{files: "train/a/x.png train/b/x.png test/c/x.png", train: "0:a 1:b", test: "2:c", note: "no training images"},
		{
			files: "train/a/x.png train/b/x.png test/a/x.png train/x.png",
			train: "0:a 1:b", test: "2:a", note: "no class's folder: train/x.png",
		},
		{
			files: "train/cafe\u0301/x.png train/b/x.png test/caf\u00e9/x.png",
			train: "1:b 0:caf\u00e9", test: "2:caf\u00e9",
		},
		{
			files: "train/a/x.png train/b/x.png test/a/x.png train/a/._x.png train/.cache/x.png __MACOSX/a/x.png " +
				"train/a/Thumbs.db train/b/.DS_Store", train: "0:a 1:b", test: "2:a",
		},
	} {
		b := expect.Must(Open(greyFiles(strings.Fields(c.files)...), ".", Options{}))
		for i, d := range []Dataset{b.Train, b.Validation, b.Test} {
			wantEqual(t, c.files, strings.Join(shades(d, b.Encoding), " "), []string{c.train, c.validation, c.test}[i])
		}
		if notes := strings.Join(b.Notes, "\n"); (notes == "") != (c.note == "") || !strings.Contains(notes, c.note) {
			t.Errorf("%s: the notes are %q, want %q", c.files, notes, c.note)
		}
		wantEqual(t, "shape", b.Encoding.Shape, []int{2, 3, 1})
	}
}

func vehicles(each int) (names []string) {
	for i := range 2 * each {
		names = append(names, fmt.Sprintf("%s/%03d.png", []string{"car", "train"}[i/each], i))
	}
	return names
}

func TestAFifthIsHeldOutAndFoundAgain(t *testing.T) {
	fsys := greyFiles(vehicles(10)...)
	fsys["car/notes.txt"], fsys["empty/README"] = &fstest.MapFile{Data: []byte("BMW")}, &fstest.MapFile{}
	b := expect.Must(Open(fsys, ".", Options{Seed: 3}))
	var e *Encoding
	expect.Must(0, json.Unmarshal(expect.Must(json.Marshal(b.Encoding)), &e))
	wantEqual(t, "classes", e.Classes, []string{"car", "train"})
	if notes := strings.Join(b.Notes, "\n"); !strings.Contains(notes, "car/notes.txt and 1 more") ||
		!strings.Contains(notes, "no images: empty") {
		t.Errorf("the notes are %q", notes)
	}
	held := shades(b.Test, e)
	all := slices.Concat(shades(b.Train, e), held)
	if slices.Sort(all); len(held) != 4 || len(slices.Compact(all)) != 20 {
		t.Errorf("%v are held out of %v", held, all)
	}
	if other := expect.Must(Open(fsys, ".", Options{Seed: 4})); slices.Equal(shades(other.Test, e), held) {
		t.Error("the seed changes nothing")
	}
	for _, purpose := range []Purpose{Scoring, Training} {
		wantEqual(t, "the test rows",
			shades(expect.Must(Open(fsys, ".", Options{Purpose: purpose, Encoding: e})).Test, e), held)
	}
	fsys["car/000.png"] = plainPNG(3, 2, color.Gray{99})
	if other := expect.Must(Open(fsys, ".", Options{Purpose: Scoring, Encoding: e})); !other.AllRows ||
		other.Test.Len() != 20 {
		t.Errorf("%d rows of other images are scored", other.Test.Len())
	}

	predicted := expect.Must(Open(fsys, "train", Options{Purpose: Predicting, Encoding: e}))
	wantEqual(t, "files", predicted.Files, vehicles(10)[10:])
	wantEqual(t, "rows", shades(predicted.Test, e), strings.Fields("10 11 12 13 14 15 16 17 18 19"))
	wantEqual(t, "one image", shades(expect.Must(Open(fsys, "car/007.png",
		Options{Purpose: Predicting, Encoding: e})).Test, e), []string{"7"})
}

func TestSizeAndChannelsFollowTheImages(t *testing.T) {
	grey, red := color.Gray{51}, color.RGBA{255, 0, 0, 255}
	for _, c := range []struct {
		a, b  *fstest.MapFile
		size  int
		shape []int
	}{
		{plainPNG(128, 9, grey), plainPNG(128, 9, grey), 0, []int{9, 128, 1}},
		{plainPNG(129, 9, grey), plainPNG(129, 9, grey), 0, []int{64, 64, 1}},
		{plainPNG(5, 9, grey), plainPNG(12, 1, red), 0, []int{12, 12, 3}},
		{plainPNG(300, 200, grey), plainPNG(1, 1, red), 7, []int{7, 7, 3}},
	} {
		b := expect.Must(Open(fstest.MapFS{"train/a/x.png": c.a, "train/b/x.png": c.b, "test/a/x.png": c.a}, ".",
			Options{ImageSize: c.size}))
		wantEqual(t, "shape", b.Encoding.Shape, c.shape)
		wantEqual(t, "grey", contents(b.Test)[0], slices.Repeat([]float32{0.2}, c.shape[0]*c.shape[1]*c.shape[2]))
		if c.shape[2] == 3 {
			wantEqual(t, "red", contents(b.Train, 1)[0], slices.Repeat([]float32{1, 0, 0}, c.shape[0]*c.shape[1]))
		}
	}
}

func TestImagesBeyondTheMemoryAreDecodedAsTheyAreRead(t *testing.T) {
	const budget = 100 << 10
	fsys := greyFiles(vehicles(60)...)
	want, got := expect.Must(Open(fsys, ".", Options{ImageSize: 32})),
		expect.Must(open(fsys, ".", Options{ImageSize: 32}, source.NewBudget(budget)))
	wantEqual(t, "training rows", contents(got.Train), contents(want.Train))
	wantEqual(t, "test rows", contents(got.Test, 5, 0, 5), contents(want.Test, 5, 0, 5))
	// Only the images that were kept can be read once the files are gone.
	files, kept := maps.Clone(fsys), 0
	clear(fsys)
	for row := range got.Train.Len() {
		if err := got.Train.Read([]int{row}, expect.Must(newBuffers(got.Train.Fields(), 1))); err == nil {
			kept += 32 * 32
		} else {
			expect.Error(t, err, ".png", "does not exist")
		}
	}
	if kept == 0 || kept > budget/2 || !strings.Contains(fmt.Sprint(got.Notes), "do not fit") {
		t.Errorf("%d bytes are kept, and the notes are %q", kept, got.Notes)
	}

	fsys = files
	fsys["car/000.png"] = plainPNG(200, 200, color.Gray{})
	_, err := open(fsys, ".", Options{ImageSize: 8}, source.NewBudget(budget))
	expect.Error(t, err, "car/000.png", "200x200 needs")
}

func TestImageFoldersRefused(t *testing.T) {
	two := greyFiles("a/x.png", "b/x.png")
	e := expect.Must(Open(two, ".", Options{})).Encoding
	damaged, cut := greyFiles("a/1.png", "b/2.png", "b/3.png"), greyFiles(vehicles(5)...)
	damaged["a/bad.jpg"], damaged["b/worse.png"] = &fstest.MapFile{Data: []byte("<html>")}, &fstest.MapFile{}
	cut["car/002.png"].Data = cut["car/002.png"].Data[:45]
	phone := greyFiles("a/x.png", "b/x.png")
	phone["c/x.heic"] = &fstest.MapFile{Data: []byte("\x00\x00\x00\x18ftypheic")}
	table := expect.Must(openBytes("x,y\n1,a\n2,b\n3,a\n4,b\n5,a\n", Options{})).Encoding
	for _, c := range []struct {
		want string
		fsys fstest.MapFS
		name string
		opts Options
	}{
		{
			"a/bad.jpg: it is not a JPEG, PNG, GIF, BMP, WebP or TIFF image; replace or remove it, and b/worse.png",
			damaged, ".", Options{},
		},
		{"c/x.heic: its format is HEIC", phone, ".", Options{}},
		{"car/002.png: the PNG image is", cut, ".", Options{}},
		{"lie in no subfolder", two, "a", Options{}},
		{"lie in no subfolder", greyFiles("train/cat.1.png", "test/1.png"), ".", Options{}},
		{"only class", greyFiles("a/1.png", "a/2.png"), ".", Options{}},
		{"give that folder instead", greyFiles("pets/a/1.png", "pets/b/2.png"), ".", Options{}},
		{"one image, with no class", two, "a/x.png", Options{}},
		{"unpack it", fstest.MapFS{"f": {Data: zipped(zip.Store, two)}}, "f", Options{}},
		{"not a table", two, ".", Options{Label: "y"}},
		{"for regression", two, ".", Options{Task: Regression}},
		{"from 1 to 4096", two, ".", Options{ImageSize: -1}},
		{"leave out the image size", fstest.MapFS{"f": {Data: []byte("x,y\n1,2\n")}}, "f", Options{ImageSize: 8}},
		{
			`"c" is not one of the model's classes`,
			greyFiles("a/x.png", "c/x.png"), ".", Options{Purpose: Scoring, Encoding: e},
		},
		{
			"trained on images", fstest.MapFS{"f": {Data: []byte("x,y\n1,2\n")}}, "f",
			Options{Purpose: Predicting, Encoding: e},
		},
		{"trained on a table", two, "a/x.png", Options{Purpose: Predicting, Encoding: table}},
	} {
		_, err := Open(c.fsys, c.name, c.opts)
		expect.Error(t, err, c.want)
	}
}

func TestLinksAreFollowedButNotInCircles(t *testing.T) {
	dir := t.TempDir()
	expect.Must(0, os.CopyFS(dir, greyFiles("store/1.png", "store/2.png", "set/a/x.png")))
	if err := os.Symlink(filepath.Join(dir, "store"), filepath.Join(dir, "set", "b")); err != nil {
		t.Skip(err)
	}
	b := expect.Must(OpenPath(filepath.Join(dir, "set"), Options{}))
	wantEqual(t, "rows", b.Train.Len()+b.Test.Len(), 3)
	expect.Must(0, os.Symlink("..", filepath.Join(dir, "set", "a", "up")))
	_, err := OpenPath(filepath.Join(dir, "set"), Options{})
	expect.Error(t, err, "leads back up")
}

func pngOf(img image.Image) *fstest.MapFile {
	var b bytes.Buffer
	expect.Must(0, png.Encode(&b, img))
	return &fstest.MapFile{Data: b.Bytes()}
}

func TestSixteenBitsSurvive(t *testing.T) {
	deep := image.NewGray16(image.Rect(0, 0, 3, 2))
	for x := range 3 {
		deep.SetGray16(x, 0, color.Gray16{uint16(1000 + x)})
	}
	fsys := fstest.MapFS{"a/x.png": pngOf(deep), "b/x.png": plainPNG(3, 2, color.Gray{51})}
	want := []float32{1000. / 65535, 1001. / 65535, 1002. / 65535, 0, 0, 0, 0.2, 0.2, 0.2, 0.2, 0.2, 0.2}
	wantEqual(t, "pixels", contents(expect.Must(Open(fsys, ".", Options{Test: TestNone})).Train)[0], want)
}

func TestTheCropIsKeptInTheEncoding(t *testing.T) {
	wide := &image.Gray{Pix: []byte{9, 51, 102, 9, 9, 153, 204, 9}, Stride: 4, Rect: image.Rect(0, 0, 4, 2)}
	fsys := fstest.MapFS{"a/x.png": pngOf(wide), "b/x.png": pngOf(wide)}
	b := expect.Must(Open(fsys, ".", Options{ImageSize: 2, Crop: 1}))
	served := expect.Must(expect.Must(NewEncoder(b.Encoding)).Images([]image.Image{wide}))
	for _, d := range []Dataset{b.Train, served} {
		wantEqual(t, "the centre", contents(d)[0], []float32{0.2, 0.4, 0.6, 0.8})
	}
}

func TestClassesKeepTheirNumbers(t *testing.T) {
	numbered := &Encoding{Task: Classification, Shape: []int{2, 3, 1}, Outputs: 11, Scaled: true}
	for _, c := range []struct {
		files string
		opts  Options
		want  []float32
	}{
		{"c/x.png", Options{Classes: []string{"b", "a", "c"}}, []float32{2}},
		{"a/x.png c/x.png", Options{Classes: []string{"b", "a", "c"}}, []float32{1, 2}},
		{"10/x.png 002/x.png", Options{Encoding: numbered}, []float32{2, 10}},
		{"train/a/x.png train/b/x.png test/b/x.png", Options{}, []float32{1}},
	} {
		c.opts.Purpose = Scoring
		b := expect.Must(Open(greyFiles(strings.Fields(c.files)...), ".", c.opts))
		wantEqual(t, c.files, contents(b.Test)[1], c.want)
	}
	b := expect.Must(Open(greyFiles("x.png"), "x.png", Options{Purpose: Predicting, ImageShape: []int{-1, 5, 3}}))
	wantEqual(t, "the shape of a model with no encoding", b.Test.Fields()[0].Shape, []int{2, 5, 3})
}

func TestClassesWhoseNamesAreNotUTF8StayApart(t *testing.T) {
	dir := t.TempDir()
	for _, name := range []string{"caf\xe8", "caf\xe9"} {
		if err := os.Mkdir(filepath.Join(dir, name), 0o700); err != nil {
			t.Skip(err) // some file systems take only Unicode
		}
		expect.Must(0, os.WriteFile(filepath.Join(dir, name, "x.png"), plainPNG(1, 1, color.Gray{}).Data, 0o600))
	}
	arrays := folder(npyOf("<f4", []float32{1, 2}, 2), npyOf("|S4", []byte("caf\xe8caf\xe9"), 2))
	for _, b := range []*Bundle{expect.Must(OpenPath(dir, Options{Test: TestNone})),
		expect.Must(Open(arrays, ".", Options{}))} {
		wantEqual(t, "classes", b.Encoding.Classes, []string{`caf\xe8`, `caf\xe9`})
		wantEqual(t, "targets", contents(b.Train)[1], []float32{0, 1})
	}
}
