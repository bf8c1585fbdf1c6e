package tableprocess

import (
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const maxFileSize = 16 << 20

// headerLine finds the line that names source_table, and the separator next to that name.
var headerLine = regexp.MustCompile(
	"(?im)^(?:.*([,;\t|]))?[ \u00a0]*[\"'`]?[ \u00a0]*source[_ -]?table[ \u00a0]*[\"'`]?[ \u00a0]*(?:([,;\t|]).*)?$")

// ReadCSV reads rules from an export of the rule table, of up to 16 MiB. It
// does not validate them.
//
// The text is UTF-8, or what its byte-order mark says. The separator is a
// comma, a semicolon, a tab or a bar. Columns are found by their names in the
// header, in any order and letter case, and unknown ones are ignored, as are
// lines above the header and empty rows. NULL may be spelt NULL or \N.
//
// A table may have a row for each operation, by operate_type. What one of them
// leaves out is taken from the others, so that [Validate] makes them one rule.
func ReadCSV(r io.Reader) ([]Rule, error) {
	table, err := readTable(r)
	if err != nil {
		return nil, err
	}
	return rulesOf(table.rows), nil
}

// FromCSV is [ReadCSV] as a feed that never changes, and has the fact rules too.
func FromCSV(r io.Reader) (Feed, error) {
	table, err := readTable(r)
	if err != nil {
		return nil, err
	}
	return &fixed{update: table.update()}, nil
}

func readTable(r io.Reader) (*ruleTable, error) {
	text, err := readText(r)
	if err != nil {
		return nil, err
	}
	file, err := findHeader(text)
	if err != nil {
		return nil, err
	}
	table := &ruleTable{}
	for {
		cells, line, err := file.next()
		if err == io.EOF { //nolint:errorlint // The csv package returns it bare.
			return table, nil
		}
		if err != nil {
			return nil, err
		}
		column, err := file.row(cells)
		if err != nil {
			return nil, fmt.Errorf("line %d: %w", line, err)
		}
		if !holdsNoRule(column) {
			table.add(column)
		}
	}
}

func readText(r io.Reader) (string, error) {
	data, err := io.ReadAll(io.LimitReader(transform.NewReader(r, unicode.BOMOverride(transform.Nop)), maxFileSize+1))
	switch {
	case err != nil:
		return "", err
	case len(data) > maxFileSize:
		return "", errors.New("the file is larger than 16 MiB, which no rule table is")
	case !utf8.Valid(data) || bytes.IndexByte(data, 0) >= 0:
		return "", errors.New(`the file is not UTF-8 text: save it as "CSV UTF-8"`)
	}
	return strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data)), nil
}

// ruleFile is a CSV reader that has read the header.
type ruleFile struct {
	reader     *csv.Reader
	lines      []string // from the header on
	linesAbove int
	header     []string
}

func findHeader(text string) (*ruleFile, error) {
	problem := errors.New("there is no header: one line must name the columns source_table, sink_table and sink_columns, " +
		"with commas, semicolons, tabs or bars between them")
	linesAbove, counted := 0, 0
	for _, at := range headerLine.FindAllStringSubmatchIndex(text, 100) {
		separator := max(at[2], at[4])
		if separator < 0 {
			continue
		}
		linesAbove, counted = linesAbove+strings.Count(text[counted:at[0]], "\n"), at[0]
		f := &ruleFile{reader: csv.NewReader(strings.NewReader(text[at[0]:])), linesAbove: linesAbove}
		f.reader.Comma, f.reader.FieldsPerRecord = rune(text[separator]), -1
		f.reader.TrimLeadingSpace = f.reader.Comma != '\t'
		if problem = f.readHeader(); problem == nil {
			f.lines = strings.Split(text[at[0]:], "\n")
			return f, nil
		}
	}
	return nil, problem
}

func (f *ruleFile) readHeader() error {
	cells, line, err := f.next()
	if err != nil {
		return err
	}
	for _, cell := range cells {
		name := headerName(cell)
		if isRuleColumn := strings.HasPrefix(name, "sink") || name == "sourcetable" || name == "sourcedatabase"; isRuleColumn && slices.Contains(f.header, name) {
			return fmt.Errorf("line %d: the header has the column %s twice: remove one", line, cell)
		}
		f.header = append(f.header, name)
	}
	for _, name := range requiredColumns {
		if !slices.Contains(f.header, headerName(name)) {
			return fmt.Errorf("line %d: the header has no column %s: add it", line, name)
		}
	}
	return nil
}

// headerName makes one name of "Sink Table", "sinkTable" and "`sink_table`".
func headerName(cell string) string {
	return strings.Map(func(r rune) rune {
		if strings.ContainsRune("_- \u00a0'`", r) {
			return -1
		}
		return r
	}, strings.ToLower(cell))
}

func (f *ruleFile) next() (cells []string, line int, err error) {
	cells, err = f.reader.Read()
	bad, malformed := errors.AsType[*csv.ParseError](err)
	switch {
	case malformed && f.quotesOnlyNames(bad):
		cells, line = strings.Split(f.lines[bad.Line-1], string(f.reader.Comma)), bad.Line
	case malformed:
		return nil, 0, fmt.Errorf(`line %d: %w: put a cell that holds the separator in "double quotes", with nothing after them`,
			f.linesAbove+bad.StartLine, bad.Err)
	case err != nil:
		return nil, 0, err
	default:
		line, _ = f.reader.FieldPos(0)
	}
	for i, cell := range cells {
		if cells[i] = strings.TrimSpace(cell); cells[i] == `\N` || strings.EqualFold(cells[i], "NULL") {
			cells[i] = ""
		}
	}
	return cells, f.linesAbove + line, nil
}

// quotesOnlyNames reports whether a line is as the mysql client prints it, which
// quotes no cell: the quotes in id,"order" are then the name's own.
func (f *ruleFile) quotesOnlyNames(bad *csv.ParseError) bool {
	if f.reader.Comma == ',' || bad.Line != bad.StartLine || bad.Line > len(f.lines) {
		return false
	}
	cells := strings.Split(f.lines[bad.Line-1], string(f.reader.Comma))
	return !slices.ContainsFunc(cells, func(cell string) bool { return strings.Count(cell, `"`)%2 == 1 })
}

// row returns a row's cells by column name.
func (f *ruleFile) row(cells []string) (func(string) string, error) {
	if len(cells) > len(f.header) && strings.Join(cells[len(f.header):], "") != "" {
		return nil, fmt.Errorf(`there are %d cells under a header of %d: put the list in sink_columns in "double quotes"`,
			len(cells), len(f.header))
	}
	return func(name string) string {
		if i := slices.Index(f.header, headerName(name)); i >= 0 && i < len(cells) {
			return cells[i]
		}
		return ""
	}, nil
}

// holdsNoRule is true of an empty row, a comment, the end of a Markdown block, and
// the header repeated where two exports were joined.
func holdsNoRule(column func(string) string) bool {
	source, sink := column("source_table"), column("sink_table")
	return source+sink+column("sink_columns") == "" || strings.HasPrefix(source, "#") || source == "```" ||
		headerName(sink) == "sinktable" && headerName(column("sink_columns")) == "sinkcolumns"
}
