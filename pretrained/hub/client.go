package hub

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.uber.org/zap"
)

// A Client reaches one hub and keeps one cache. It is safe for concurrent use once its fields are set.
type Client struct {
	// Cache is the folder that holds the models. It must be set.
	Cache string
	// Endpoint is the address of the hub. If it is empty, it is https://huggingface.co.
	Endpoint string
	// Token opens private and gated models.
	Token string
	// Offline makes the client answer from the cache and send nothing.
	Offline bool
	// Timeout is how long the hub may be silent before a request is given up. If it is zero, it is 10 seconds.
	Timeout time.Duration
	// Progress, if set, is called as a download advances, on the goroutine that asked for the file.
	Progress func(Progress)
	// Log, if set, is told when the client waits, and when it falls back on the cache.
	Log *zap.Logger
	// Transport sends the requests. If it is nil, it is [http.DefaultTransport], which heeds HTTPS_PROXY.
	Transport http.RoundTripper
}

// Progress says how far the download of a file has come.
type Progress struct {
	File string
	// Done counts the bytes so far, with those of an earlier download that broke off.
	Done int64
	// Size is the size of the file, or -1 while the hub has not told it. The last report has Done equal to Size.
	Size int64
}

// FromEnv returns a client with the settings that huggingface_hub takes from the environment:
//
//   - The cache is HF_HUB_CACHE, or else the folder hub in HF_HOME, which is huggingface in XDG_CACHE_HOME or ~/.cache.
//   - The endpoint is HF_ENDPOINT.
//   - The token is HF_TOKEN, or else is in the file HF_TOKEN_PATH, which is token in HF_HOME.
//     HF_HUB_DISABLE_IMPLICIT_TOKEN=1 leaves it out.
//   - HF_HUB_OFFLINE=1 keeps the client off the network.
//   - The timeout is the longer of HF_HUB_ETAG_TIMEOUT and HF_HUB_DOWNLOAD_TIMEOUT, in seconds.
func FromEnv() (*Client, error) {
	user, noHome := os.UserHomeDir()
	path := func(variable, otherwise string) string {
		value := os.Expand(cmp.Or(os.Getenv(variable), otherwise), expandKnown)
		if noHome == nil && (value == "~" || strings.HasPrefix(filepath.ToSlash(value), "~/")) {
			return filepath.Join(user, value[1:])
		}
		return value
	}
	home := path("HF_HOME", filepath.Join(path("XDG_CACHE_HOME", "~/.cache"), "huggingface"))
	c := &Client{
		Cache:    path("HF_HUB_CACHE", path("HUGGINGFACE_HUB_CACHE", filepath.Join(home, "hub"))),
		Endpoint: os.Getenv("HF_ENDPOINT"),
		Offline:  isOn(cmp.Or(os.Getenv("HF_HUB_OFFLINE"), os.Getenv("TRANSFORMERS_OFFLINE"))),
	}
	for _, variable := range []string{"HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"} {
		seconds, err := strconv.ParseUint(cmp.Or(os.Getenv(variable), "0"), 10, 31)
		if err != nil {
			return nil, fmt.Errorf("%s is %q; set it to a whole number of seconds", variable, os.Getenv(variable))
		}
		c.Timeout = max(c.Timeout, time.Duration(seconds)*time.Second)
	}
	if noHome != nil && strings.HasPrefix(c.Cache, "~") {
		return nil, fmt.Errorf("there is no folder for the hub's cache, since %w; set HF_HOME", noHome)
	}
	if isOn(os.Getenv("HF_HUB_DISABLE_IMPLICIT_TOKEN")) {
		return c, nil
	}
	c.Token = strings.TrimSpace(cmp.Or(os.Getenv("HF_TOKEN"), os.Getenv("HUGGING_FACE_HUB_TOKEN")))
	if c.Token == "" {
		token, err := os.ReadFile(path("HF_TOKEN_PATH", filepath.Join(home, "token")))
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("cannot read the hub's token: %w; set HF_TOKEN or HF_TOKEN_PATH", err)
		}
		c.Token = strings.TrimSpace(string(token))
	}
	return c, nil
}

// expandKnown leaves a variable that is not set as it is written, as Python does.
func expandKnown(variable string) string {
	if value, ok := os.LookupEnv(variable); ok {
		return value
	}
	return "$" + variable
}

func isOn(value string) bool {
	return slices.Contains([]string{"1", "ON", "YES", "TRUE"}, strings.ToUpper(value))
}
