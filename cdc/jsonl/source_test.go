package jsonl_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"strings"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"
	"golang.org/x/text/encoding/unicode"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/jsonl"
	"github.com/dimflow/dimflow/maxwell"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func newDecoder() cdc.Decoder { return maxwell.NewDecoder(maxwell.DecoderConfig{}) }

func insert(v string) string {
	return `{"database":"d","table":"t","type":"insert","data":{"v":"` + v + `"}}`
}

func open(t testing.TB, r io.Reader, config jsonl.SourceConfig) *jsonl.Source {
	if config.Decoder == nil {
		config.Decoder = newDecoder()
	}
	source, err := jsonl.NewSource(r, config)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, source.Close()) })
	return source
}

// readAll returns each change as line:value.
func readAll(t testing.TB, source cdc.Source) (lines []string, rejects cdc.Rejects) {
	for {
		batch, err := source.Next(t.Context())
		if errors.Is(err, io.EOF) {
			return lines, rejects
		}
		require.NoError(t, err)
		for _, c := range batch.Changes {
			lines = append(lines, fmt.Sprint(c.Position.Offset, ":", c.After.Get("v")))
		}
		rejects = append(rejects, batch.Rejects...)
	}
}

func utf16(order unicode.Endianness, bom unicode.BOMPolicy, text string) string {
	encoded, _ := unicode.UTF16(order, bom).NewEncoder().String(text)
	return encoded
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	a, b := insert("学科"), insert("🙂")
	for name, text := range map[string]string{
		"clean":            a + "\n\n" + b + "\n",
		"no final newline": a + "\n\n" + b,
		"CRLF":             a + "\r\n\r\n" + b + "\r\n",
		"spaces":           " " + a + " \n \t\n" + b + "\n\n\n ",
		"UTF-8 mark":       "\uFEFF" + a + "\n\n" + b,
		"joined files":     "\uFEFF" + a + "\n\n\uFEFF" + b,
		"UTF-16LE":         utf16(unicode.LittleEndian, unicode.UseBOM, a+"\r\n\r\n"+b+"\r\n"),
		"UTF-16BE":         utf16(unicode.BigEndian, unicode.UseBOM, a+"\n\n"+b),
	} {
		for _, r := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			lines, rejects := readAll(t, open(t, r, jsonl.SourceConfig{}))
			require.Empty(t, rejects, name)
			require.Equal(t, []string{"1:学科", "3:🙂"}, lines, name)
		}
	}
	for _, empty := range []string{"", "\n", "\uFEFF"} {
		lines, rejects := readAll(t, open(t, strings.NewReader(empty), jsonl.SourceConfig{}))
		require.Empty(t, lines)
		require.Empty(t, rejects)
	}
}

func TestMessagesNameTheCause(t *testing.T) {
	a := insert("secret")
	for text, cause := range map[string]string{
		"{\n  \"database\": \"d\"\n}\n":                   "pretty-printed",
		"[\n" + a + ",\n" + a + "\n]\n":                   "JSON array",
		"[" + a + "," + a + "]":                           "JSON array",
		"Export of topic_db\n" + a:                        "title",
		"[INFO] started\n" + a:                            "log text",
		a + "\r" + a + "\r":                               "bare CR",
		insert("\xd1\xa7\xbf\xc6"):                        "not UTF-8",
		"\uFEFF" + insert("\xd1\xa7\xbf"):                 "not UTF-8",
		utf16(unicode.LittleEndian, unicode.IgnoreBOM, a): "UTF-16",
	} {
		_, rejects := readAll(t, open(t, strings.NewReader(text), jsonl.SourceConfig{Name: "in.jsonl"}))
		require.NotEmpty(t, rejects, cause)
		require.ErrorContains(t, rejects[0], "in.jsonl line 1: ")
		require.ErrorContains(t, rejects[0], cause)
		require.NotContains(t, rejects[0].Error(), "secret")
		require.True(t, strings.HasPrefix(strings.TrimPrefix(text, "\uFEFF"), string(rejects[0].Record)), "no byte is replaced")
	}
}

func TestLineLimit(t *testing.T) {
	for _, limit := range []int{100, 64<<10 - 1, 64 << 10, 128<<10 - 1, 200_000} {
		fits := insert(strings.Repeat("x", limit-len(insert(""))))
		text := fits + "\r\n" + fits + " \n" + fits + "\r\r\n" + fits + strings.Repeat("\r", 70_000) + "x\n" + fits
		source := open(t, strings.NewReader(text), jsonl.SourceConfig{MaxLineSize: limit})
		lines, rejects := readAll(t, source)
		require.Len(t, lines, 2)
		require.Len(t, rejects, 3)
		require.EqualError(t, rejects[0], fmt.Sprintf("input line 2: the line is longer than the limit of %d bytes", limit))
		require.Equal(t, jsonl.SourceStats{Lines: 5, Changes: 2, Rejects: 3}, source.Stats())
	}
}

type endless struct{}

func (endless) Read(p []byte) (int, error) { return copy(p, filler), nil }

var filler = "{" + strings.Repeat("x", 64<<10)

func TestAHugeLineIsNotBuffered(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	r := io.MultiReader(io.LimitReader(endless{}, 100<<20), strings.NewReader("\n"+insert("a")))
	lines, rejects := readAll(t, open(t, r, jsonl.SourceConfig{MaxLineSize: 1 << 20}))
	runtime.ReadMemStats(&after)
	require.Equal(t, []string{"2:a"}, lines)
	require.Equal(t, filler[:4096], string(rejects[0].Record))
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(10<<20))
}

func TestAnIdlePipe(t *testing.T) {
	r, w, err := os.Pipe()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = r.Close(), w.Close() })
	source := open(t, r, jsonl.SourceConfig{})
	for _, v := range []string{"a", "b"} {
		// Half a line is no change yet, and is not lost when the wait ends.
		_, err = w.WriteString(insert(v)[:10])
		require.NoError(t, err)
		short, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
		_, err = source.Next(short)
		cancel()
		require.ErrorIs(t, err, context.DeadlineExceeded)

		_, err = w.WriteString(insert(v)[10:] + "\n")
		require.NoError(t, err)
		batch, err := source.Next(t.Context())
		require.NoError(t, err)
		require.Equal(t, insert(v), string(batch.Changes[0].Record))
		require.False(t, batch.More)
	}
	require.NoError(t, source.Close())
	goleak.VerifyNone(t, goleak.IgnoreTopFunction("testing.(*T).Run"))
	_, err = source.Next(t.Context())
	require.ErrorContains(t, err, "closed")
}

func TestAPipeSaysWhenItWasDrained(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, w := io.Pipe()
		defer w.Close()
		source := open(t, r, jsonl.SourceConfig{})
		short, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		_, err := source.Next(short)
		require.ErrorIs(t, err, context.DeadlineExceeded, "a plain reader waits for the end")

		source.Select(cdc.Selection{Heals: true})
		next := func(changes int) time.Time {
			synctest.Wait()
			batch, err := source.Next(t.Context())
			require.NoError(t, err)
			require.Len(t, batch.Changes, changes)
			require.Nil(t, batch.Claim)
			return batch.CurrentAt
		}
		began := time.Now()
		require.Equal(t, began, next(0))
		for i := range 3 { // It is never idle for a second.
			asked := time.Now()
			time.Sleep(time.Millisecond)
			_, err := io.WriteString(w, insert("a")+"\n")
			require.NoError(t, err)
			if at := next(1); i > 0 {
				require.Equal(t, asked, at)
			}
		}
	})
}

func TestAFailedReadIsFinal(t *testing.T) {
	source := open(t, io.MultiReader(strings.NewReader(insert("a")+"\n"+insert("b")), iotest.ErrReader(io.ErrUnexpectedEOF)), jsonl.SourceConfig{})
	batch, err := source.Next(t.Context())
	require.NoError(t, err)
	require.Len(t, batch.Changes, 1)
	for range 2 {
		_, err = source.Next(t.Context())
		require.EqualError(t, err, "read input line 2: unexpected EOF")
	}
}

func TestBatchesOutliveTheirBuffers(t *testing.T) {
	var text strings.Builder
	for i := range 40_000 {
		fmt.Fprintln(&text, insert(fmt.Sprint(i+1)))
	}
	source := open(t, strings.NewReader(text.String()), jsonl.SourceConfig{})
	var changes []cdc.Change
	for {
		batch, err := source.Next(t.Context())
		require.NoError(t, err)
		if changes = append(changes, batch.Changes...); !batch.More {
			require.NotZero(t, batch.CurrentAt)
			break
		}
	}
	require.Len(t, changes, 40_000)
	for _, c := range changes {
		require.Equal(t, insert(fmt.Sprint(c.Position.Offset)), string(c.Record))
	}
}

func TestSelectionPassesAWrapper(t *testing.T) {
	source := open(t, strings.NewReader(strings.Replace(insert("a"), `"t"`, `"other"`, 1)+"\n"+insert("b")), jsonl.SourceConfig{})
	ctx := cdc.WithSelection(t.Context(), &cdc.Selection{Tables: func(_, table string) bool { return table == "t" }})
	batch, err := struct{ cdc.Source }{source}.Next(ctx)
	require.NoError(t, err)
	require.Len(t, batch.Changes, 1)
	require.Equal(t, "b", batch.Changes[0].After.Get("v").String())
}

func TestSourceConfig(t *testing.T) {
	_, err := jsonl.NewSource(strings.NewReader(""), jsonl.SourceConfig{})
	require.ErrorContains(t, err, "SourceConfig.Decoder")
	_, err = jsonl.NewSource(strings.NewReader(""), jsonl.SourceConfig{Decoder: newDecoder(), MaxLineSize: -1})
	require.ErrorContains(t, err, "SourceConfig.MaxLineSize")
}

func BenchmarkSource(b *testing.B) {
	const lines = 100_000
	text := strings.Repeat(insert(strings.Repeat("学科 and text", 20))+"\n", lines)
	b.SetBytes(int64(len(text)))
	for b.Loop() {
		source := open(b, strings.NewReader(text), jsonl.SourceConfig{})
		source.Select(cdc.Selection{Tables: func(_, _ string) bool { return false }})
		_, rejects := readAll(b, source)
		require.Empty(b, rejects)
		require.EqualValues(b, lines, source.Stats().Lines)
	}
}
