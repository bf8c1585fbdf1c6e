package jsontext

import (
	"encoding/json"
	"math"
	"math/rand/v2"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestStringsHaveJacksonsEscapes(t *testing.T) {
	const text, escaped = "\x00\b\f\n\r\t\x1b\"\\/<\x7f\u2028李", `\u0000\b\f\n\r\t\u001B\"\\/<` + "\x7f\u2028李"
	for shift := range 17 { // Every place in a word of eight bytes.
		lead := strings.Repeat("x", shift)
		assert.Equal(t, `"`+lead+escaped+`🚀"`, string(AppendString(nil, lead+text+"🚀")))
		assert.Equal(t, `"`+lead+`\uD83D\uDE80`+lead+escaped+`"`, string(AppendJavaString(nil, lead+"🚀"+lead+text)))
	}
	assert.Equal(t, `["a","\""]`, string(AppendJavaStrings(nil, []string{"a", `"`})))
}

func FuzzAppendString(f *testing.F) {
	f.Add("plain text, then \"more\" \\ \x01 🚀👍🏽 李雷")
	f.Fuzz(func(t *testing.T, s string) {
		for _, printed := range [][]byte{AppendString(nil, s), AppendJavaString(nil, s)} {
			var got string
			require.NoError(t, json.Unmarshal(printed, &got))
			require.True(t, got == s || !utf8.ValidString(s))
		}
	})
}

func TestFloatsHaveJavasForm(t *testing.T) {
	for bits, texts := range map[int][]string{
		64: {"0.0", "-0.0", "100.0", "0.001", "1.0E-4", "9999999.0", "1.0E7", "-2.5E-10", "2.0E23", "1.7976931348623157E308", "4.9E-324"},
		32: {"0.1", "1234567.9", "1.0E15", "1.6777216E7", "3.4028235E38", "1.17549435E-38", "5.0487098E-29", "1.4E-45"},
	} {
		for _, text := range texts {
			f, err := strconv.ParseFloat(text, bits)
			require.NoError(t, err)
			assert.Equal(t, "kept"+text, string(AppendFloat([]byte("kept"), f, bits)))
		}
	}
}

func TestFloatsKeepTheirBits(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	check := func(f float64, bits int) {
		if !math.IsNaN(f) && !math.IsInf(f, 0) {
			got, err := strconv.ParseFloat(string(AppendFloat(nil, f, bits)), bits)
			require.NoError(t, err)
			require.Equal(t, f, got)
		}
	}
	for i := range 5000 {
		check(math.Float64frombits(random.Uint64()), 64)
		check(float64(math.Float32frombits(random.Uint32())), 32)
		check(float64(float32(math.Ldexp(1, i%280-150))), 32)
	}
}

// With no room to spare, a string is appended the long way.
func TestAStringIsTheSameWithRoomToSpare(t *testing.T) {
	for size := range 40 {
		for at := range size + 1 {
			for _, planted := range []string{"", `"`, `\`, "\x00", "\x1f", " ", "李", "🚀"} {
				s := strings.Repeat("x", at) + planted + strings.Repeat("y", size-at)
				require.Equal(t, AppendString(nil, s), AppendString(make([]byte, 0, 64), s))
				require.Equal(t, AppendJavaString(nil, s), AppendJavaString(make([]byte, 0, 64), s))
			}
		}
	}
}

func TestIntegersAreAsStrconvPrintsThem(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	numbers := []uint64{math.MaxUint64, 1 << 63}
	for n := range uint64(10_000) {
		numbers = append(numbers, n, n*10_001, n*1e8, random.Uint64()>>(n%64))
	}
	for _, n := range numbers {
		require.Equal(t, "x"+strconv.FormatUint(n, 10), string(AppendUint([]byte("x"), n)))
		require.Equal(t, strconv.FormatInt(-int64(n), 10), string(AppendInt(nil, -int64(n))))
	}
}
