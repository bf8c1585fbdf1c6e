package api

import (
	"crypto/sha256"
	"fmt"
	"go/types"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// readProgram reads a folder of testdata/programs. Its files are the release's,
// but for two Examples that were cut out of files with tests.
func readProgram(t *testing.T, dir string) map[string]string {
	files, err := filepath.Glob(dir + "/*.go.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	sources := map[string]string{}
	for _, file := range files {
		sources[file] = read(t, file)
	}
	return sources
}

func read(t *testing.T, file string) string {
	text, err := os.ReadFile(file)
	require.NoError(t, err)
	return string(text)
}

func TestTheReleasedProgramsCompile(t *testing.T) {
	dirs, err := filepath.Glob("testdata/programs/*")
	require.NoError(t, err)
	require.NotEmpty(t, dirs)
	today := load(t)
	for _, dir := range dirs {
		_, err := today.check(dir, readProgram(t, dir))
		assert.NoError(t, err)
	}
}

// lacking is today's code with one name taken out.
type lacking struct {
	types.Importer
	path, name string
}

func (l lacking) Import(path string) (*types.Package, error) {
	whole, err := l.Importer.Import(path)
	if err != nil || path != l.path {
		return whole, err
	}
	less := types.NewPackage(path, whole.Name())
	for _, name := range whole.Scope().Names() {
		if name != l.name {
			less.Scope().Insert(whole.Scope().Lookup(name))
		}
	}
	less.MarkComplete()
	return less, nil
}

func TestABreakIsCaught(t *testing.T) {
	broken := load(t)
	broken.Importer = lacking{broken.Importer, module + "cdc", "SinkFunc"}
	_, err := broken.check("ownsink", readProgram(t, "testdata/programs/examples.ownsink"))
	assert.ErrorContains(t, err, "undefined: cdc.SinkFunc")
}

// Each program's own tests hold it to its testdata/flags.txt.
func TestTheReleasedFlagsAreKept(t *testing.T) {
	flags := func(file string) (all []string) {
		for line := range strings.Lines(read(t, file)) {
			command, names, _ := strings.Cut(line, ":")
			for _, name := range strings.Fields(names) {
				all = append(all, command+" "+name)
			}
		}
		return all
	}
	files, err := filepath.Glob("testdata/flags/*.txt")
	require.NoError(t, err)
	require.NotEmpty(t, files)
	for _, file := range files {
		program := strings.TrimSuffix(filepath.Base(file), ".txt")
		assert.Empty(t, without(flags(file), flags(filepath.Join(root, "examples", program, "testdata/flags.txt"))), "%s has lost these", program)
	}
}

// A fixture may move with its package, so it is known by its place below testdata.
func TestTheReleasedFixturesAreUnedited(t *testing.T) {
	var found []string
	require.NoError(t, filepath.WalkDir(root, func(path string, entry fs.DirEntry, err error) error {
		if _, name, ok := strings.Cut(filepath.ToSlash(path), "/testdata/"); ok && err == nil && !entry.IsDir() {
			found = append(found, fmt.Sprintf("%x  %s", sha256.Sum256([]byte(read(t, path))), name))
		}
		return err
	}))
	released := strings.Split(strings.TrimSpace(read(t, "testdata/fixtures.txt")), "\n")
	assert.Empty(t, without(released, found), "these are edited or gone")
}
