package mysqlrows

import (
	"encoding/binary"
	"time"
)

const microsPerSecond = 1_000_000

// moment is a date or a time in its parts, any of which may be zero.
type moment struct {
	negative                                       bool
	year, month, day, hour, minute, second, micros uint64
}

func (f *field) appendTemporal(dst, raw []byte) []byte {
	var m moment
	switch f.wire {
	case wireDate:
		n := little(raw)
		m.year, m.month, m.day = n>>9, n>>5&15, n&31
		return m.appendDate(dst)
	case wireDateTime2:
		m.unpackDateTime((uint64(raw[0]&0x7F)<<32|uint64(binary.BigEndian.Uint32(raw[1:])))<<24 | fraction(raw[5:]))
	case wireTimestamp2:
		m.setUnix(big(raw[:4]), fraction(raw[4:]))
	case wireTime2:
		// The whole value is one number, with an offset that makes it sort as bytes.
		n, fractionBits := int64(big(raw))-1<<(8*len(raw)-1), 8*(len(raw)-3)
		size := uint64(max(n, -n))
		m.unpackTime(size>>fractionBits<<24 | size&(1<<fractionBits-1)*fractionUnits[len(raw)-3])
		m.negative = n < 0
	default:
		m.setOld(f, raw)
	}
	if f.wire != wireTime2 && f.wire != wireTime {
		dst = append(m.appendDate(dst), ' ')
	}
	return m.appendTime(dst, f.scale)
}

// fractionUnits are the microseconds in the unit of a fraction of so many bytes.
var fractionUnits = [4]uint64{0, 10_000, 100, 1}

func fraction(raw []byte) uint64 { return big(raw) * fractionUnits[len(raw)] }

func (m *moment) unpackTime(n uint64) {
	m.hour, m.minute, m.second, m.micros = n>>36&1023, n>>30&63, n>>24&63, n&(1<<24-1)
}

func (m *moment) unpackDateTime(n uint64) {
	m.unpackTime(n & (1<<41 - 1))
	m.year, m.month, m.day = n>>46/13, n>>46%13, n>>41&31
}

// setUnix leaves the zero TIMESTAMP as zeros.
func (m *moment) setUnix(seconds, micros uint64) {
	if seconds == 0 && micros == 0 {
		return
	}
	year, month, day := time.Unix(int64(seconds), 0).UTC().Date()
	m.year, m.month, m.day = uint64(year), uint64(month), uint64(day)
	m.setClock(seconds%86400*microsPerSecond + micros)
}

func (m *moment) setClock(micros uint64) {
	seconds := micros / microsPerSecond
	m.hour, m.minute, m.second, m.micros = seconds/3600, seconds/60%60, seconds%60, micros%microsPerSecond
}

// setOld reads the forms from before MySQL 5.6, which tables keep until they are
// rebuilt. Those with a fraction are MariaDB's.
func (m *moment) setOld(f *field, raw []byte) {
	unit := powersOfTen[6-f.scale]
	switch {
	case f.wire == wireTimestamp && f.scale == 0:
		m.setUnix(little(raw), 0)
	case f.wire == wireTimestamp:
		m.setUnix(big(raw[:4]), big(raw[4:])*unit)
	case f.wire == wireDateTime && f.scale == 0:
		n := little(raw)
		m.year, m.month, m.day, m.hour, m.minute, m.second = n/1e10, n/1e8%100, n/1e6%100, n/1e4%100, n/100%100, n%100
	case f.wire == wireDateTime:
		const microsPerDay = 86400 * microsPerSecond
		n := big(raw) * unit
		m.setClock(n % microsPerDay)
		days := n / microsPerDay
		m.year, m.month, m.day = days/32/13, days/32%13, days%32
	case f.scale == 0:
		n := int64(little(raw)<<40) >> 40
		size := uint64(max(n, -n))
		m.negative, m.hour, m.minute, m.second = n < 0, size/1e4, size/100%100, size%100
	default:
		const zero = 839 * 3600 * microsPerSecond
		n := int64(big(raw)*unit) - zero
		m.setClock(uint64(max(n, -n)))
		m.negative = n < 0
	}
}

// pairs holds each number's last two digits as text, the first in the low byte.
var pairs = func() (table [256]uint16) {
	for n := range table {
		table[n] = uint16('0'+n/10%10) | uint16('0'+n%10)<<8
	}
	return table
}()

// pair takes a number below 256.
func pair(n uint64) uint64 { return uint64(pairs[uint8(n)]) }

func (m *moment) appendDate(dst []byte) []byte {
	century := m.year / 100
	dst = binary.LittleEndian.AppendUint64(dst, pair(century%100)|pair(m.year-100*century)<<16|'-'<<32|pair(m.month)<<40|'-'<<56)
	return binary.LittleEndian.AppendUint16(dst, uint16(pair(m.day)))
}

func (m *moment) appendTime(dst []byte, scale int) []byte {
	if m.negative {
		dst = append(dst, '-')
	}
	hour := m.hour
	if hour >= 100 {
		dst, hour = append(dst, '0'+byte(hour/100%10)), hour%100
	}
	dst = binary.LittleEndian.AppendUint64(dst, pair(hour)|':'<<16|pair(m.minute)<<24|':'<<40|pair(m.second)<<48)
	if scale == 0 {
		return dst
	}
	dst = appendDigits(append(dst, '.'), m.micros, 6)
	return dst[:len(dst)-6+scale]
}
