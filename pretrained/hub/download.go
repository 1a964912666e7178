package hub

import (
	"context"
	"crypto/sha1"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strings"
)

// A download brings one file into its blob. Whoever runs it holds the blob's lock.
type download struct {
	remote  *remote
	address string
	// digest is the file's SHA-256 or its hash in Git. If it is neither, only the size can be checked.
	digest string
	report func(Progress)

	Progress
	partial *os.File
}

var errDamaged = errors.New("what arrived does not have the size and hash that the hub gave; " +
	"try again, and check any proxy or mirror")

func (d *download) run(ctx context.Context, blob string) (err error) {
	if err := os.MkdirAll(filepath.Dir(blob), 0o777); err != nil {
		return err
	}
	incomplete := blob + ".incomplete"
	d.partial, err = os.OpenFile(incomplete, os.O_RDWR|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	err = errors.Join(d.complete(ctx), d.partial.Close())
	if err == nil {
		return os.Rename(incomplete, blob)
	}
	if errors.Is(err, errDamaged) || d.Done == 0 {
		_ = os.Remove(incomplete)
	}
	return err
}

func (d *download) complete(ctx context.Context) (err error) {
	d.Done, err = d.partial.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	err = d.receiveAndVerify(ctx)
	if errors.Is(err, errDamaged) {
		// The fault may be in the part that an earlier download left.
		if err := d.restart(); err != nil {
			return err
		}
		err = d.receiveAndVerify(ctx)
	}
	if err != nil {
		return err
	}
	// A blob is trusted from now on, so it must not get its name before it is on the disk.
	return d.partial.Sync()
}

func (d *download) restart() error {
	d.Done = 0
	return d.partial.Truncate(0)
}

func (d *download) receiveAndVerify(ctx context.Context) error {
	d.report(d.Progress)
	furthest := d.Done
	err := d.remote.retry(ctx, func() (bool, error) {
		err := d.receive(ctx)
		advanced := d.Done > furthest
		furthest = max(furthest, d.Done)
		return advanced, err
	})
	if err != nil {
		return err
	}
	if err := d.verify(); err != nil {
		return err
	}
	if d.Size < 0 {
		d.Size = d.Done
		d.report(d.Progress)
	}
	return nil
}

// receive asks once for the rest of the file. It starts at the hub each time, since a redirect's address expires.
func (d *download) receive(ctx context.Context) error {
	if d.Size >= 0 && d.Done >= d.Size {
		return nil
	}
	response, err := d.remote.send(ctx, http.MethodGet, d.address, d.Done)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	switch response.StatusCode {
	case http.StatusOK:
		if err := d.restart(); err != nil {
			return err
		}
	case http.StatusPartialContent:
		if !strings.HasPrefix(response.Header.Get("Content-Range"), fmt.Sprintf("bytes %d-", d.Done)) {
			return errDamaged
		}
	case http.StatusRequestedRangeNotSatisfiable:
		return errDamaged
	default:
		return d.remote.refusal(response)
	}
	if _, err := io.CopyBuffer(d, response.Body, make([]byte, 1<<18)); err != nil {
		return err
	}
	if d.Done < d.Size {
		return brokeOff(io.ErrUnexpectedEOF)
	}
	return nil
}

func (d *download) Write(p []byte) (int, error) {
	if d.Size >= 0 && d.Done+int64(len(p)) > d.Size {
		return 0, errDamaged
	}
	n, err := d.partial.WriteAt(p, d.Done)
	d.Done += int64(n)
	d.report(d.Progress)
	return n, err
}

func isDigest(s string) bool {
	sum, err := hex.DecodeString(s)
	return err == nil && (len(sum) == sha256.Size || len(sum) == sha1.Size)
}

func (d *download) verify() error {
	if d.Size >= 0 && d.Done != d.Size {
		return errDamaged
	}
	var sum hash.Hash
	switch {
	case !isDigest(d.digest):
		return nil
	case len(d.digest) == 2*sha256.Size:
		sum = sha256.New()
	default:
		sum = sha1.New()
		fmt.Fprintf(sum, "blob %d\x00", d.Done)
	}
	if _, err := io.Copy(sum, io.NewSectionReader(d.partial, 0, d.Done)); err != nil {
		return err
	}
	if !strings.EqualFold(hex.EncodeToString(sum.Sum(nil)), d.digest) {
		return errDamaged
	}
	return nil
}
