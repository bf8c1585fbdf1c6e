package api

import (
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
)

const (
	module = "github.com/dimflow/dimflow/"
	root   = "../.."
)

// build is today's code, as the compiler has exported it.
type build struct {
	types.Importer
	exports map[string]string // a file for each import path
}

var listExports = sync.OnceValues(func() ([]byte, error) {
	// The last three are for the released programs alone.
	command := exec.Command("go", "list", "-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}", "./...", "testing", "net/http/httptest",
		"github.com/prometheus/client_golang/prometheus/testutil")
	command.Dir, command.Stderr = root, os.Stderr
	return command.Output()
})

func load(t *testing.T) build {
	output, err := listExports()
	require.NoError(t, err)
	exports := map[string]string{}
	for line := range strings.Lines(string(output)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		exports[path] = file
	}
	lookup := func(path string) (io.ReadCloser, error) { return os.Open(exports[path]) }
	return build{importer.ForCompiler(token.NewFileSet(), "gc", lookup), exports}
}

// public returns the packages that a user can import.
func (b build) public(t *testing.T) (packages []*types.Package) {
	for path := range b.exports {
		if strings.HasPrefix(path, module) && !strings.Contains(path, "/internal/") && !strings.Contains(path, "/examples/") {
			pkg, err := b.Import(path)
			require.NoError(t, err)
			packages = append(packages, pkg)
		}
	}
	return packages
}

// check type-checks a package's source, given by file name.
func (b build) check(path string, sources map[string]string) (*types.Package, error) {
	positions := token.NewFileSet()
	var files []*ast.File
	for name, source := range sources {
		file, err := parser.ParseFile(positions, name, source, parser.SkipObjectResolution)
		if err != nil {
			return nil, err
		}
		files = append(files, file)
	}
	return (&types.Config{Importer: b.Importer}).Check(path, positions, files, nil)
}
