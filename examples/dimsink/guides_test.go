package main

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/examples/internal/clitest"
	"github.com/dimflow/dimflow/internal/testenv"
)

// guides are the pages whose commands a reader runs from top to bottom.
var guides = []string{"tutorial.md", "how-to/mask-a-column.md", "how-to/merge-shards.md"}

var (
	codeBlock   = regexp.MustCompile("(?s)(<!-- This keeps running. -->\n)?```(\\w+)\n(.*?)```")
	newDatabase = regexp.MustCompile(`CREATE DATABASE (\w+)`)
)

func readPage(t *testing.T, page string) string {
	text, err := os.ReadFile("../../docs/" + page)
	require.NoError(t, err)
	return string(text)
}

// step is a block of commands, and what the page says that they print.
type step struct {
	commands, prints string
	keepsRunning     bool
}

func stepsOf(page string) (steps []step) {
	for _, block := range codeBlock.FindAllStringSubmatch(page, -1) {
		if block[2] == "text" {
			steps[len(steps)-1].prints = strings.TrimSpace(block[3])
		} else {
			steps = append(steps, step{commands: block[3], keepsRunning: block[1] != ""})
		}
	}
	return steps
}

// terminal runs steps in one folder, each with the variables that the earlier ones set.
type terminal struct {
	t           *testing.T
	folder, bin string
	exports     string
}

func (term *terminal) command(commands string) *clitest.Process {
	bash, err := exec.LookPath("bash")
	require.NoError(term.t, err)
	p := clitest.Command(term.t, "-ec", term.exports+commands)
	p.Cmd.Path, p.Cmd.Dir = bash, term.folder
	p.Cmd.Env = append(p.Cmd.Env, "GOBIN="+term.bin, "PATH="+term.bin+":"+os.Getenv("PATH"), "MYSQL_TCP_PORT="+testenv.MySQL(term.t).Port())
	return p
}

func (term *terminal) run(s step) {
	prints := func(p *clitest.Process) bool { return strings.Contains(p.Stdout()+p.Stderr(), s.prints) }
	if s.keepsRunning {
		p := term.command("exec " + s.commands).Start()
		p.Until("it prints "+s.prints, func() bool { return prints(p) })
		return
	}
	// A reader is slower than the job, and a test is not, so a step that only looks is repeated.
	for deadline := time.Now().Add(clitest.Patience); ; time.Sleep(200 * time.Millisecond) {
		p := term.command(s.commands)
		if status := p.Wait(); status == 0 && prints(p) {
			break
		}
		require.True(term.t, s.prints != "" && time.Now().Before(deadline), "%s\nshould pass and print %s, and printed:\n%s", s.commands, s.prints, p.Stdout())
	}
	term.exports += strings.Join(regexp.MustCompile(`(?m)^export .*\n`).FindAllString(s.commands, -1), "")
}

// install runs a "go install" line on this checkout, and returns the folder of the programs.
func install(t *testing.T, line string) string {
	require.True(t, strings.HasPrefix(line, "go install "), line)
	root, err := filepath.Abs("../..")
	require.NoError(t, err)
	term := terminal{t: t, folder: root, bin: t.TempDir()}
	term.run(step{commands: strings.ReplaceAll(line, "@latest", "")})
	return term.bin
}

func TestTheGuidesRun(t *testing.T) {
	t.Parallel()
	server, line := testenv.MySQL(t), stepsOf(readPage(t, guides[0]))[0].commands
	assert.Contains(t, readPage(t, "../README.md"), line)
	bin := install(t, line)
	for _, guide := range guides {
		t.Run(guide, func(t *testing.T) {
			t.Parallel()
			page, db := readPage(t, guide), testenv.NewDatabase(t, server)
			testenv.Exec(t, db.DB, "DROP DATABASE "+db.Name)
			page = regexp.MustCompile(`\b`+newDatabase.FindStringSubmatch(page)[1]+`\b`).ReplaceAllString(page, db.Name)
			page = strings.NewReplacer("127.0.0.1:3306", server.Host, ":9464", ":0", line, "").Replace(page)
			term := terminal{t: t, folder: t.TempDir(), bin: bin}
			for _, s := range stepsOf(page) {
				term.run(s)
			}
		})
	}
}

func TestTheChinesePagesHaveTheSameCommands(t *testing.T) {
	for _, page := range []string{"tutorial", "../README"} {
		assert.Equal(t, codeBlock.FindAllString(readPage(t, page+".md"), -1), codeBlock.FindAllString(readPage(t, page+".zh.md"), -1), page)
	}
}
