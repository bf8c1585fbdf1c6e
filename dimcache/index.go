package dimcache

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
)

// Index declares that a table is looked up by columns other than its key.
type Index struct {
	Table string

	// Columns are in the order in which Java callers give them, if any do.
	Columns []string
}

// Indexes is a list of indexes with a text form for flags:
// "dim_user_info:login_name,dim_video_info:course_id+chapter_id".
type Indexes []Index

// MarshalText implements encoding.TextMarshaler, for flag.TextVar.
func (x Indexes) MarshalText() ([]byte, error) {
	parts := make([]string, len(x))
	for i, index := range x {
		parts[i] = index.Table + ":" + strings.Join(index.Columns, "+")
	}
	return []byte(strings.Join(parts, ",")), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (x *Indexes) UnmarshalText(text []byte) error {
	var parsed Indexes
	for part := range strings.SplitSeq(string(text), ",") {
		if strings.TrimSpace(part) == "" {
			continue
		}
		table, columns, _ := strings.Cut(part, ":")
		index := Index{Table: strings.TrimSpace(table)}
		for column := range strings.SplitSeq(columns, "+") {
			index.Columns = append(index.Columns, strings.TrimSpace(column))
		}
		if err := index.validate(); err != nil {
			return err
		}
		parsed = append(parsed, index)
	}
	*x = parsed
	return nil
}

func (x Index) validate() error {
	bad := func(name string) bool { return name == "" || strings.ContainsAny(name, ":+, ") }
	if bad(x.Table) || len(x.Columns) == 0 || slices.ContainsFunc(x.Columns, bad) {
		return fmt.Errorf("the index of %q must name a table and its columns, as in dim_x:a or dim_x:a+b", x.Table)
	}
	if sorted := canonical(x.Columns); len(slices.Compact(sorted)) < len(x.Columns) {
		return fmt.Errorf("the index of %q names a column twice", x.Table)
	}
	return nil
}

// canonical returns columns as index keys have them: in upper case and sorted.
func canonical(columns []string) []string {
	names := upperCased(columns)
	slices.Sort(names)
	return names
}

func upperCased(names []string) []string {
	upper := make([]string, len(names))
	for i, name := range names {
		upper[i] = strings.ToUpper(name)
	}
	return upper
}

func indexName(canonicalColumns []string) string { return strings.Join(canonicalColumns, "+") }

// indexKey returns the key of the list of rows that have the given values.
func indexKey(prefix, name string, values []string) string {
	return indexPrefix + prefix + name + ":" + tupleText(values)
}

// A publication tells readers which of a table's indexes its writers clear:
//
//	2 STORE A+B,C EPOCH
//
// It counts only for readers of that store, as no other store's writes are seen.
// An index entry counts only under the epoch that was read before its load. A
// writer that finds other indexes than its own replaces the publication, and a
// new one has a new random epoch. So no entry outlives a write that did not
// clear it, even if writers disagree or Redis loses the publication.
const publicationVersion = "2"

var publishScript = newScript(`
local held = redis.call('MGET', KEYS[1])[1]
if not held or string.sub(held, 1, #ARGV[1]) ~= ARGV[1] then
	redis.call('SET', KEYS[1], ARGV[1] .. ARGV[2])
end
return 1`)

func publishCall(store, prefix string, indexes []Index) call {
	names := make([]string, len(indexes))
	for i, index := range indexes {
		names[i] = indexName(canonical(index.Columns))
	}
	slices.Sort(names)
	head := publicationVersion + " " + store + " " + strings.Join(slices.Compact(names), ",") + " "
	return call{keys: []string{publicationPrefix + prefix}, args: []string{head, rand.Text()}}
}

// publishedEpoch returns the epoch of the named index, or "" if it has none.
func publishedEpoch(publication, store, name string) string {
	fields := strings.Fields(publication)
	if len(fields) != 4 || fields[0] != publicationVersion || fields[1] != store || !slices.Contains(strings.Split(fields[2], ","), name) {
		return ""
	}
	return fields[3]
}
