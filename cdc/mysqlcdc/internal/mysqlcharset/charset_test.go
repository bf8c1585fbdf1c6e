package mysqlcharset

import (
	"database/sql"
	"encoding/hex"
	"flag"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/internal/testenv"
)

var update = flag.Bool("update", false, "rewrite differences.txt from the server")

type mapping struct {
	code []byte
	char rune
}

// mappings asks the server for every character of a set, but for most of the four-byte ones of gb18030.
func mappings(t *testing.T, db *sql.DB, charset string) (all []mapping) {
	codes := []string{"SELECT CHAR(n) c FROM bytes"}
	if MaxLen(charset) > 1 {
		codes = append(codes, "SELECT CHAR(a.n, b.n) FROM bytes a, bytes b WHERE a.n > 128 AND b.n >= 64")
	}
	switch MaxLen(charset) {
	case 3:
		codes = append(codes, "SELECT CHAR(143, a.n, b.n) FROM bytes a, bytes b WHERE a.n > 160 AND b.n > 160")
	case 4:
		codes = append(codes, `SELECT CHAR(a.n, b.n, c.n, d.n) FROM bytes a, bytes b, bytes c, bytes d
			WHERE a.n IN (129, 130, 131, 132, 149) AND b.n BETWEEN 48 AND 57 AND c.n BETWEEN 129 AND 254 AND d.n BETWEEN 48 AND 57`)
	}
	rows, err := db.Query("SELECT c, HEX(CONVERT(CONVERT(c USING " + charset + ") USING utf8mb4)) FROM (" + strings.Join(codes, " UNION ALL ") + ") codes ORDER BY LENGTH(c), c")
	require.NoError(t, err)
	defer rows.Close()
	for rows.Next() {
		var code, digits []byte
		require.NoError(t, rows.Scan(&code, &digits))
		text, _ := hex.DecodeString(string(digits))
		char, size := utf8.DecodeRune(text)
		isPair := len(code) == 2 && width(charset, code[0]) == 1
		if size == len(text) && char != utf8.RuneError && (char != '?' || string(code) == "?") && !isPair {
			all = append(all, mapping{code, char})
		}
	}
	require.NoError(t, rows.Err())
	return all
}

func TestEveryCharacterIsTheServers(t *testing.T) {
	db := testenv.NewDatabase(t, testenv.MySQL(t))
	testenv.Exec(t, db.DB, "CREATE TABLE bytes (n INT PRIMARY KEY); INSERT INTO bytes VALUES (0)")
	for step := 1; step < 256; step *= 2 {
		testenv.Exec(t, db.DB, fmt.Sprintf("INSERT INTO bytes SELECT n + %d FROM bytes", step))
	}
	var file strings.Builder
	for _, charset := range slices.Sorted(maps.Keys(serverCharsets(t, db.DB))) {
		if nearest[charset] == nil {
			continue
		}
		all, decode, wrong := mappings(t, db.DB, charset), Decoder(charset), 0
		require.Greater(t, len(all), 100, charset)
		if *update {
			writeDifferences(&file, charset, all)
			continue
		}
		for _, m := range all {
			if got := string(decode(nil, m.code)); got != string(m.char) && wrong < 3 {
				wrong++
				t.Errorf("%s %X is %+q, and not %+q", charset, m.code, m.char, got)
			}
		}
	}
	if *update {
		require.NoError(t, os.WriteFile("differences.txt", []byte(file.String()), 0o644))
	}
}

func serverCharsets(t *testing.T, db *sql.DB) map[string]bool {
	rows, err := db.Query("SELECT CHARACTER_SET_NAME, MAXLEN FROM information_schema.CHARACTER_SETS")
	require.NoError(t, err)
	defer rows.Close()
	names := map[string]bool{}
	for rows.Next() {
		var name string
		var maxLen int
		require.NoError(t, rows.Scan(&name, &maxLen))
		name = Canonical(name)
		names[name] = true
		assert.Equal(t, maxLen, MaxLen(name), name)
		assert.NotNil(t, Decoder(name), name)
	}
	require.NoError(t, rows.Err())
	return names
}

func writeDifferences(file *strings.Builder, charset string, all []mapping) {
	plain := newTable(charset, "")
	all = slices.DeleteFunc(all, func(m mapping) bool { return string(plain.decode(nil, m.code)) == string(m.char) })
	for len(all) > 0 {
		n := 1
		for n < len(all) && codeOf(all[n].code) == codeOf(all[0].code)+uint32(n) && all[n].char == all[0].char+rune(n) {
			n++
		}
		fmt.Fprintf(file, "%s %X %04X %d\n", charset, all[0].code, all[0].char, n)
		all = all[n:]
	}
}

func TestDecode(t *testing.T) {
	for _, c := range []struct{ charset, in, want string }{
		{"latin1", "\x80\x81\xe9", "€\u0081é"},
		{"ascii", "a\xe9", "a\uFFFD"},
		{"gbk", "a\xb1\xb1\xb1", "a北\uFFFD"},
		{"gb18030", "\x94\x39\xfc\x36z", "😀z"},
		{"utf16", "\xd8\x3d\xde\x00\x00a", "😀a"},
		{"utf16le", "\x3d\xd8\x00\xdea\x00", "😀a"},
		{"ucs2", "\xd8\x3d\x00a", "\uFFFDa"},
		{"utf32", "\x00\x01\xf6\x00", "😀"},
		{"utf8mb4", "a\xed\xa0\x80", "a\uFFFD"},
	} {
		assert.Equal(t, c.want, string(Decoder(c.charset)(nil, []byte(c.in))), c.charset)
	}
	assert.Nil(t, Decoder("klingon"))
}
