package open

import (
	"regexp"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/internal/conn/login"
)

// forms are the addresses that one setting takes.
type forms struct {
	setting string
	schemes []string // with "" for a path
	text    string
}

const (
	mysqlForm = "mysql://user:password@host:3306/database"
	kafkaForm = "kafka://user:password@host:9092/topic"
)

var (
	sourceForms   = forms{"source", []string{"", "kafka", "mysql"}, "a file, -, " + kafkaForm + " or " + mysqlForm}
	messageForms  = forms{"source", []string{"", "kafka"}, "a file, - or " + kafkaForm}
	outputForms   = forms{"output", messageForms.schemes, messageForms.text}
	letterForms   = forms{"dead-letters", []string{"", "kafka"}, "a file or " + kafkaForm}
	ruleForms     = forms{"rules", []string{"", "mysql"}, "a CSV file or mysql://user:password@host:3306/edu_config"}
	factRuleForms = forms{"fact-rules", ruleForms.schemes, ruleForms.text}
	stateForms    = forms{"state", []string{"", "mysql"}, "a folder or " + mysqlForm}
	upstreamForms = forms{"upstream", []string{"mysql"}, NoUpstream + " or " + mysqlForm}
	storeForms    = forms{"store", []string{"sqlite", "phoenix", "hbase", "mysql"}, "sqlite:FILE, phoenix://host:8765/SCHEMA, hbase://host:2181/namespace or " + mysqlForm}
)

// check refuses an address of any other form. A server's address with a slip in
// it would pass for a path, and be printed, or made a folder, with its password.
func (f forms) check(address string) error {
	scheme, path := Scheme(address), address
	switch {
	case !slices.Contains(f.schemes, scheme):
		return f.refusal("")
	case scheme == "sqlite":
		path = sqlitePath(address)
	case scheme != "":
		return nil
	}
	if login.Suspect(path) {
		return f.refusal(", with no quotes or spaces around it; begin a path that has : and @ in it with ./")
	}
	return nil
}

func (f forms) refusal(advice string) error {
	return invalid(f.setting, " must be %s%s", f.text, advice)
}

var schemePrefix = regexp.MustCompile(`^(?i)(sqlite:|[a-z][a-z0-9+.:-]*://)`)

// Scheme returns an address's scheme in lower case, or "" for a file.
func Scheme(address string) string {
	return strings.ToLower(strings.TrimRight(schemePrefix.FindString(address), ":/"))
}
