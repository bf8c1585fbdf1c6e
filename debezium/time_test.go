package debezium

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDatesAreCountedAsPackageTimeDoes(t *testing.T) {
	for _, year := range []int{0, 1, 4, 100, 400, 1582, 1900, 1969, 1970, 2000, 2023, 2024, 2100, 9999} {
		for month := range 14 {
			for day := range 33 {
				text := fmt.Sprintf("%04d-%02d-%02d 13:14:15", year, month, day)
				want, err := time.Parse(time.DateTime, text)
				micros, inCalendar, ok := parseDate(text)
				require.True(t, ok, text)
				require.Equal(t, err == nil, inCalendar, text)
				require.True(t, !inCalendar || micros == want.UnixMicro(), text)
			}
		}
	}
}
