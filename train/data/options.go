package data

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/htmlindex"

	"github.com/pdev/pdev/collective"
	"github.com/pdev/pdev/internal/data/tabular"
)

// Purpose is what a file is opened for.
type Purpose int

// The purposes. The last two fill only [Bundle.Test], and for a table or a text need an [Encoding].
const (
	// Training gives the training split and, if there is one, the test split.
	Training Purpose = iota
	// Scoring gives the test split, or else all rows. A table has a test split
	// only if it is the one that was trained on.
	Scoring
	// Predicting gives rows with no target, and needs none in the file: every
	// row of a table, in order, every image in and below a folder, and
	// otherwise the rows that Scoring gives.
	Predicting
)

// Options says how to read a file. The zero value suits most.
type Options struct {
	Purpose Purpose
	// Encoding, if set, is applied in place of one fitted to the file, and
	// settles Task, the columns and the classes.
	Encoding *Encoding
	// Task overrides what the targets suggest: text and a few whole numbers
	// are classes, and other numbers a regression target. NextToken reads any text, or
	// arrays of tokens, for a language model.
	Task Task

	// More names further files or folders, whose rows follow those of the first.
	More []string
	// Test chooses the test rows: [TestRandom], [TestLast], [TestNone], or for Training the path of
	// other data. By default they are the data's own test split; or else the latest fifth of a table
	// that is sorted by a date, the last tenth of a text, and a random fifth of a table or of images.
	// Data that the Encoding was trained on keeps the test rows that it had then.
	Test string
	// Seed chooses random test rows.
	Seed uint64
	// Charset names the character set of a table or a text, such as "shift_jis". It is not
	// needed for UTF-8, for UTF-16 with a byte-order mark, or for a table in Windows-1252.
	Charset string

	// Normalization is applied to images, and kept in the encoding.
	Normalization *Normalization
	// Crop makes image files keep their proportions, and is kept in the encoding. It is the share of the
	// shorter side that is cut from the centre: 1 for all, or 0.875 for ImageNet's 224 of 256.
	Crop float64
	// Classes names the classes of a folder of images in order, in place of its sorted subfolders.
	Classes []string
	// ImageSize is the side in pixels to which a folder's images are resized for
	// training. By default, images of one size up to 128 keep it, and others get 64.
	ImageSize int
	// ImageShape is the height, width and channels that a model with no Encoding takes image files
	// in. One that is not positive is chosen as for training. Other data ignores it.
	ImageShape []int

	// The rest is for tables.

	// Label names the target's column, in any letter case. The default is the last.
	Label string
	// Ignore names columns to leave out.
	Ignore []string
	// Categorical names columns to read as text, whatever they hold.
	Categorical []string
	// Decimal is the decimal mark, "." or ",", for a file that leaves it in doubt.
	Decimal string
	// Parquet reads Parquet files, which are refused without it. Set it to parquet.Read.
	Parquet TableReader
	// StreamAbove is the most bytes that the encoded rows may take in memory. More are streamed through
	// temporary files, with the same results. 0 is about a sixth of the memory that is left.
	StreamAbove int64
	// Context, if set, ends the reading of a large table when it ends.
	Context context.Context
	// Cluster, if set, has its tasks divide the parts of a large table, with the results of a lone process. Every task
	// then makes the same calls of Open, and with rows that are streamed of [Split], [Fingerprint], [BalancedWeights]
	// and a [Loader] that has Rows or Spans. Those rows stay with the task that read them, so keep the cluster open.
	Cluster collective.Cluster

	// Features encodes each column by what it holds, as the pdev command does: a missing
	// value is information, dates become calendar features, sentences and codes of many
	// values become ids (see [Encoding.Lookups]), identifiers are left out. Without it
	// a number makes one input, and a text one for each of its values, which suits any model.
	Features bool
	// Numeric, Dates and Text name columns to read as numbers, dates or words, whatever
	// Features would make of them.
	Numeric, Dates, Text []string
	// DateOrder is "dmy" or "mdy", for dates such as 01/02/2024 that leave it in doubt.
	DateOrder string

	charset encoding.Encoding // that Charset names
}

// settle checks the options, and leaves the kind of target, if it is known, in Task alone.
func (o *Options) settle() error {
	switch {
	case o.Task != "" && o.Task != Classification && o.Task != Regression && o.Task != NextToken:
		return fmt.Errorf("unknown task %q; use classification or regression", o.Task)
	case o.Decimal != "" && o.Decimal != "." && o.Decimal != ",":
		return fmt.Errorf(`the decimal mark is "." or ",", not %q`, o.Decimal)
	case !tabular.ValidDateOrder(o.DateOrder):
		return fmt.Errorf(`the date order is "dmy" or "mdy", not %q`, o.DateOrder)
	case !o.Features && o.Encoding == nil && (len(o.Numeric)+len(o.Dates)+len(o.Text) > 0 || o.DateOrder != ""):
		return errors.New("the numeric, dates, text and date order options are only for columns that are encoded as " +
			"features; leave them out")
	case o.ImageSize < 0 || o.ImageSize > maxImageSize:
		return fmt.Errorf("the image size must be from 1 to %d, not %d", maxImageSize, o.ImageSize)
	case o.ImageSize > 0 && o.Purpose != Training && o.Encoding != nil:
		return errors.New("the model settles the image size; leave it out")
	case o.ImageShape != nil && len(o.ImageShape) != 3:
		return fmt.Errorf("the image shape is a height, a width and channels, not %v", o.ImageShape)
	case !validCrop(o.Crop):
		return fmt.Errorf("the crop is a share of the shorter side, from 0.01 to 1, not %v", o.Crop)
	case o.Encoding != nil && o.Classes != nil:
		return errors.New("the model settles the classes; leave them out")
	case o.Purpose != Training && o.testPath() != "":
		return errors.New("a path of test rows is only for training")
	case o.Purpose < Training || o.Purpose > Predicting:
		return fmt.Errorf("unknown purpose %d", o.Purpose)
	}
	if o.Charset != "" {
		var err error
		if o.charset, err = htmlindex.Get(o.Charset); err != nil {
			return fmt.Errorf("unknown encoding %q; use a name such as utf-16le, windows-1251, shift_jis or gbk",
				o.Charset)
		}
	}
	if o.Encoding == nil {
		return nil
	}
	if err := o.Encoding.Validate(); err != nil {
		return err
	}
	// The bundle gets a copy, in which the options and the rows held out are recorded.
	known := *o.Encoding
	o.Encoding = &known
	if o.Task != "" && o.Task != o.Encoding.Task {
		return fmt.Errorf("the model was trained for %s, not %s", o.Encoding.Task, o.Task)
	}
	o.Task = o.Encoding.Task
	return nil
}

func (o *Options) testPath() string {
	if o.Test == TestRandom || o.Test == TestLast || o.Test == TestNone {
		return ""
	}
	return o.Test
}

// refuseFolderOptions reports options that would be silently ignored.
func (o *Options) refuseFolderOptions() error {
	if o.ImageSize > 0 || o.Crop > 0 || o.Classes != nil {
		return errors.New("it is not a folder of images, so leave out the image size, the crop and the classes")
	}
	return nil
}

// refuseTableOptions reports options that would be silently ignored.
func (o *Options) refuseTableOptions(kind string) error {
	if o.Label != "" || len(o.Ignore)+len(o.Categorical)+len(o.Numeric)+len(o.Dates)+len(o.Text) > 0 {
		return fmt.Errorf("it holds %s, not a table, so it has no columns to name; "+
			"leave out the label and other columns", kind)
	}
	return nil
}
