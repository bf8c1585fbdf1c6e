package structscan

import (
	"database/sql"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"time"

	"github.com/dimflow/dimflow/cdc"
)

// setter stores v in dst, which is addressable.
type setter func(dst reflect.Value, v cdc.Value, location *time.Location) error

// setterFor returns nil for a type that cannot be read from text.
func setterFor(t reflect.Type) setter {
	switch {
	case t == reflect.TypeFor[cdc.Value]():
		return setValue
	case t == reflect.TypeFor[time.Time]():
		return notNull(setTime)
	case t.Kind() == reflect.Pointer && t.Elem().Kind() != reflect.Pointer:
		return nullable(t.Elem(), func(dst reflect.Value) reflect.Value {
			dst.Set(reflect.New(t.Elem()))
			return dst.Elem()
		})
	case t.Kind() == reflect.Struct && t.PkgPath() == "database/sql" && strings.HasPrefix(t.Name(), "Null"):
		// Their own Scan methods cannot parse a time, and quote values in errors.
		return nullable(t.Field(0).Type, func(dst reflect.Value) reflect.Value {
			dst.Field(1).SetBool(true)
			return dst.Field(0)
		})
	case reflect.PointerTo(t).Implements(reflect.TypeFor[sql.Scanner]()):
		return setScanner
	case reflect.PointerTo(t).Implements(reflect.TypeFor[encoding.TextUnmarshaler]()):
		return notNull(setUnmarshaler)
	}
	return setterForKind(t)
}

func setterForKind(t reflect.Type) setter {
	switch zero := reflect.Zero(t); {
	case t.Kind() == reflect.String:
		return setString
	case t.Kind() == reflect.Slice && t.Elem().Kind() == reflect.Uint8:
		return setBytes
	case t.Kind() == reflect.Interface && t.NumMethod() == 0:
		return setAny
	case t.Kind() == reflect.Bool, zero.CanInt(), zero.CanUint(), zero.CanFloat():
		return notNull(setNumber)
	default:
		return nil
	}
}

func isNull(v cdc.Value) bool { return v.IsNull() || v.IsAbsent() }

func notNull(set setter) setter {
	return func(dst reflect.Value, v cdc.Value, location *time.Location) error {
		if isNull(v) {
			return fmt.Errorf("%s cannot hold NULL; use a pointer or sql.Null", dst.Type())
		}
		return set(dst, v, location)
	}
}

// nullable sets the zero value for NULL, and otherwise what open returns.
func nullable(inner reflect.Type, open func(dst reflect.Value) reflect.Value) setter {
	set := setterFor(inner)
	if set == nil {
		return nil
	}
	return func(dst reflect.Value, v cdc.Value, location *time.Location) error {
		if isNull(v) {
			dst.SetZero()
			return nil
		}
		return set(open(dst), v, location)
	}
}

func setValue(dst reflect.Value, v cdc.Value, _ *time.Location) error {
	*dst.Addr().Interface().(*cdc.Value) = v
	return nil
}

// setString takes NULL as empty, since Phoenix stores empty text as NULL.
func setString(dst reflect.Value, v cdc.Value, _ *time.Location) error {
	dst.SetString(v.String())
	return nil
}

func setBytes(dst reflect.Value, v cdc.Value, _ *time.Location) error {
	if dst.SetZero(); !isNull(v) {
		dst.SetBytes([]byte(v.String()))
	}
	return nil
}

func setAny(dst reflect.Value, v cdc.Value, _ *time.Location) error {
	if dst.SetZero(); !isNull(v) {
		dst.Set(reflect.ValueOf(v.String()))
	}
	return nil
}

func setNumber(dst reflect.Value, v cdc.Value, _ *time.Location) (err error) {
	switch {
	case dst.CanInt():
		var n int64
		n, err = strconv.ParseInt(v.String(), 10, dst.Type().Bits())
		dst.SetInt(n)
	case dst.CanUint():
		var n uint64
		n, err = strconv.ParseUint(v.String(), 10, dst.Type().Bits())
		dst.SetUint(n)
	case dst.CanFloat():
		var f float64
		f, err = strconv.ParseFloat(v.String(), dst.Type().Bits())
		dst.SetFloat(f)
	default:
		var b bool
		b, err = strconv.ParseBool(v.String())
		dst.SetBool(b)
	}
	return withoutValue(err, dst)
}

// setTime takes MySQL's zero date as the zero Time.
func setTime(dst reflect.Value, v cdc.Value, location *time.Location) (err error) {
	t := dst.Addr().Interface().(*time.Time)
	switch text := v.String(); {
	case strings.HasPrefix(text, "0000-00-00"):
		*t = time.Time{}
	case strings.Contains(text, "T"):
		*t, err = time.Parse(time.RFC3339, text)
	default:
		*t, err = v.Time(location)
	}
	return withoutValue(err, dst)
}

func setScanner(dst reflect.Value, v cdc.Value, _ *time.Location) error {
	var source any
	if !isNull(v) {
		source = v.String()
	}
	err := dst.Addr().Interface().(sql.Scanner).Scan(source)
	if err != nil && source == nil {
		return fmt.Errorf("%s refuses NULL; use a pointer or sql.Null: %w", dst.Type(), err)
	}
	return withoutValue(err, dst)
}

func setUnmarshaler(dst reflect.Value, v cdc.Value, _ *time.Location) error {
	return withoutValue(dst.Addr().Interface().(encoding.TextUnmarshaler).UnmarshalText([]byte(v.String())), dst)
}

// withoutValue replaces a parser's error, which may quote the value.
func withoutValue(err error, dst reflect.Value) error {
	switch {
	case err == nil:
		return nil
	case errors.Is(err, strconv.ErrRange):
		return fmt.Errorf("the value does not fit %s", dst.Type())
	default:
		return fmt.Errorf("the value is not a valid %s", dst.Type())
	}
}
