package reference_test

import (
	"errors"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/canaljson"
	"github.com/dimflow/dimflow/debezium"
	"github.com/dimflow/dimflow/internal/testenv/reference"
	"github.com/dimflow/dimflow/maxwell"
)

type format struct {
	decoder  cdc.Decoder
	messages []string // the first is a row
}

func formats(t *testing.T) map[string]format {
	return map[string]format{
		"maxwell": {maxwell.NewDecoder(maxwell.DecoderConfig{}),
			append(reference.Lines(t, "text/maxwell.jsonl")[3:], reference.Lines(t, "*/maxwell-*.jsonl")...)},
		"debezium": {debezium.NewDecoder(debezium.DecoderConfig{}), reference.Lines(t, "*/flink*.jsonl")},
		"canal": {canaljson.NewDecoder(canaljson.DecoderConfig{}), []string{
			`{"data":[{"id":"1","note":"a \"李\" }]"}],"database":"d","es":1,"id":1,"isDdl":false,"old":null,"pkNames":["id"],"sql":"","table":"t","ts":1,"type":"INSERT"}`,
			`{"data":null,"database":"d","isDdl":true,"sql":"ALTER TABLE t ADD a INT","table":"t","type":"ALTER"}`,
		}},
	}
}

func wantNone(_, _ string) bool { return false }

func TestEachDecoderNamesTheOtherFormats(t *testing.T) {
	all := formats(t)
	for want, reader := range all {
		for got, writer := range all {
			for _, message := range writer.messages {
				changes, err := reader.decoder.Decode(nil, []byte(message), wantNone)
				require.Empty(t, changes)
				if got == want {
					require.NoError(t, err)
					require.Len(t, reference.Decode(t, reader.decoder, message), 1)
					continue
				}
				wrong, _ := errors.AsType[*cdc.FormatError](err)
				require.Equal(t, &cdc.FormatError{Got: got, Want: want}, wrong, message)
			}
		}
	}
}

func TestTombstonesGiveNoChange(t *testing.T) {
	for name, f := range formats(t) {
		assert.Empty(t, reference.Decode(t, f.decoder, "", " \r", "null"), name)
	}
}

// A producer that dies in mid-line leaves its next message on the same line.
func TestAnUnwantedMessageCannotHideAnother(t *testing.T) {
	for name, f := range formats(t) {
		message := f.messages[0]
		for cut := 1; cut <= len(message); cut++ {
			_, err := f.decoder.Decode(nil, []byte(message[:cut]+message), wantNone)
			require.Error(t, err, "%s, cut at %d", name, cut)
			if _, err = f.decoder.Decode(nil, []byte(message[:cut]), wantNone); cut < len(message) {
				require.ErrorContains(t, err, "cut short", "%s, cut at %d", name, cut)
			}
		}
	}
}

func TestLimitsHoldForUnwantedMessagesToo(t *testing.T) {
	for name, f := range formats(t) {
		for extra, want := range map[string]string{strings.Repeat("[", 100_000): "levels deep", "\"\xc0\xee\"": "not UTF-8"} {
			_, err := f.decoder.Decode(nil, []byte(`{"extra":`+extra+","+f.messages[0][1:]), wantNone)
			assert.ErrorContains(t, err, want, name)
		}
	}
}
