package hub

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"regexp"
	"strings"
	"unicode"
)

// Prefix begins the name of a model on the hub, and tells it from a folder's.
const Prefix = "hf:"

// A Name identifies a model on the hub.
type Name struct {
	// Repo is OWNER/NAME.
	Repo string
	// Revision is a branch, a tag or a commit. If it is empty, it is the branch main.
	Revision string
}

var (
	// The oldest models, such as gpt2, also answer to a name with no owner.
	repoPattern   = regexp.MustCompile(`^(\w([\w.-]*\w)?/)?\w([\w.-]*\w)?$`)
	commitPattern = regexp.MustCompile(`^[0-9a-f]{40}$`)
)

// Parse reads hf:OWNER/NAME or hf:OWNER/NAME@REVISION.
func Parse(s string) (Name, error) {
	rest, prefixed := strings.CutPrefix(s, Prefix)
	repo, revision, pinned := strings.Cut(rest, "@")
	name := Name{repo, revision}
	if !prefixed || pinned && revision == "" || !name.valid() {
		return Name{}, notName(s)
	}
	return name, nil
}

func notName(s string) error {
	return fmt.Errorf("%q is not the name of a model on the hub; write hf:OWNER/NAME or hf:OWNER/NAME@REVISION", s)
}

// String returns the name as [Parse] reads it.
func (n Name) String() string {
	if n.Revision == "" {
		return Prefix + n.Repo
	}
	return Prefix + n.Repo + "@" + n.Revision
}

func (n Name) revision() string { return cmp.Or(n.Revision, "main") }

func (n Name) valid() bool {
	// The cache writes the slash as "--", so a name with that in it could pass for another.
	ambiguous := strings.Contains(n.Repo, "--") || strings.Contains(n.Repo, "..")
	owner, model, _ := strings.Cut(n.Repo, "/")
	short := max(len(owner), len(model)) <= 96
	return repoPattern.MatchString(n.Repo) && short && !ambiguous && staysInside(n.revision())
}

// staysInside reports whether a path with slashes names something below the folder that it is joined to.
func staysInside(path string) bool {
	_, err := filepath.Localize(path)
	odd := func(r rune) bool { return r == '\\' || unicode.IsControl(r) }
	return err == nil && fs.ValidPath(path) && path != "." && !strings.ContainsFunc(path, odd)
}
