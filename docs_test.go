package dimflow_test

import (
	"go/ast"
	"go/parser"
	"go/token"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// sourceTree is what the docs can refer to.
type sourceTree struct {
	code     string          // with its white space folded
	packages map[string]bool // the public ones, by name
	names    map[string]bool // package.Name, and package.Type.Member
	flags    map[string]bool
}

var flagDefinition = regexp.MustCompile(`\.(?:\w*Var\([^"\n]+, |(?:Func|Bool|String|Int|Duration|Float64)\()"([a-z-]+)"`)

func fold(text string) string { return strings.Join(strings.Fields(text), " ") }

func readSourceTree(t *testing.T) sourceTree {
	tree := sourceTree{packages: map[string]bool{}, names: map[string]bool{}, flags: map[string]bool{"help": true}}
	var code strings.Builder
	require.NoError(t, filepath.WalkDir(".", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".go" {
			return err
		}
		text, err := os.ReadFile(path)
		if err != nil {
			return err
		}
		code.WriteString(fold(string(text)) + "\n")
		for _, match := range flagDefinition.FindAllSubmatch(text, -1) {
			tree.flags[string(match[1])] = true
		}
		if strings.Contains(path, "internal") || strings.HasPrefix(path, "examples") || strings.HasSuffix(path, "_test.go") {
			return nil
		}
		file, err := parser.ParseFile(token.NewFileSet(), path, text, parser.SkipObjectResolution)
		if err == nil {
			tree.declare(file)
		}
		return err
	}))
	tree.code = code.String()
	return tree
}

func (s sourceTree) declare(file *ast.File) {
	s.packages[file.Name.Name] = true
	add := func(parts ...string) { s.names[file.Name.Name+"."+strings.Join(parts, ".")] = true }
	ast.Inspect(file, func(node ast.Node) bool {
		switch node := node.(type) {
		case *ast.FuncDecl:
			if node.Recv == nil {
				add(node.Name.Name)
			} else {
				eachName(node.Recv.List[0].Type, func(receiver string) { add(receiver, node.Name.Name) })
			}
			return false
		case *ast.TypeSpec:
			add(node.Name.Name)
			eachName(node.Type, func(member string) { add(node.Name.Name, member) })
		case *ast.ValueSpec:
			for _, name := range node.Names {
				add(name.Name)
			}
		}
		return true
	})
}

func eachName(node ast.Node, visit func(string)) {
	for child := range ast.Preorder(node) {
		if name, ok := child.(*ast.Ident); ok {
			visit(name.Name)
		}
	}
}

var (
	link        = regexp.MustCompile(`\]\(([^)#: ]+)(?:#[^)]*)?\)`)
	goSnippet   = regexp.MustCompile("(?s)```go\n(.*?)```")
	goName      = regexp.MustCompile("`\\*?([a-z]+)(\\.[A-Z]\\w*(?:\\.[A-Z]\\w*)?)")
	commandLine = regexp.MustCompile("(?m)(?:`|(?:dimsink|dimctl|cdcprint|dwdenrich|mysql2mysql) )(?:[^`\n|]|\\\\\n)*")
	flagUse     = regexp.MustCompile("(?:^`| )-([a-z][a-z-]+[a-z])(?:$|[ =])")
)

// faults returns what a page says of the tree that is not so.
func (s sourceTree) faults(page, text string) (faults []string) {
	for _, match := range link.FindAllStringSubmatch(text, -1) {
		if _, err := os.Stat(filepath.Join(filepath.Dir(page), match[1])); err != nil {
			faults = append(faults, "no file "+match[1])
		}
	}
	for _, match := range goSnippet.FindAllStringSubmatch(text, -1) {
		if !strings.Contains(s.code, fold(match[1])) {
			faults = append(faults, "a snippet that is in no compiled file")
		}
	}
	for _, match := range goName.FindAllStringSubmatch(text, -1) {
		if name := match[1] + match[2]; s.packages[match[1]] && !s.names[name] && !strings.HasPrefix(match[2], ".Example") {
			faults = append(faults, "no name "+name)
		}
	}
	for _, command := range commandLine.FindAllString(strings.ReplaceAll(text, "\\\n", " "), -1) {
		for _, match := range flagUse.FindAllStringSubmatch(command, -1) {
			ours := strings.HasPrefix(command, "`-") || !strings.HasPrefix(command, "`") || strings.HasPrefix(command, "`dim")
			if ours && !s.flags[match[1]] {
				faults = append(faults, "no flag -"+match[1])
			}
		}
	}
	return faults
}

func TestTheDocsMatchTheCode(t *testing.T) {
	tree := readSourceTree(t)
	pages, err := filepath.Glob("docs/*.md")
	require.NoError(t, err)
	howTo, err := filepath.Glob("docs/how-to/*.md")
	require.NoError(t, err)
	for _, page := range slices.Concat(pages, howTo, []string{"README.md", "README.zh.md"}) {
		text, err := os.ReadFile(page)
		require.NoError(t, err)
		assert.Empty(t, tree.faults(page, string(text)), page)
	}

	planted := "[a](gone.md) `cdc.Row.Gone` `cdc.Row.Get` `-once`\n```go\nno " + "such()\n```\ndimsink -store x \\\n -gone\n"
	assert.Equal(t, []string{"no file gone.md", "a snippet that is in no compiled file", "no name cdc.Row.Gone", "no flag -gone"},
		tree.faults("README.md", planted))
}
