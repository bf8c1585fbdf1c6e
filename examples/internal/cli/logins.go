package cli

import (
	"flag"
	"regexp"
	"slices"

	"github.com/dimflow/dimflow/internal/conn/login"
)

var (
	addressFlags = []string{"source", "upstream", "rules", "facts", "fact-rules", "store", "cache", "state", "dead-letters", "to", "target"}

	// A condition's value may be anything, and is never printed.
	condition = regexp.MustCompile(`^\s*[\pL\d_]+\s*=`)
)

// guardLogins refuses an address that is where none belongs, as after a flag
// whose own value is missing. Any error about that place would quote it.
func (a *App) guardLogins(parseErr error) error {
	const misplaced = "%s holds what looks like a server's address, which is not shown as it may hold a password; " +
		"write each address after its own flag, as in -source mysql://user:password@host:3306/database"
	if parseErr != nil && login.Suspect(parseErr.Error()) {
		return Usagef(misplaced, "a flag or a DIMFLOW_ variable that takes none")
	}
	err := parseErr
	a.Flags.VisitAll(func(f *flag.Flag) {
		// A layout of keys has colons of its own, and has been checked as one.
		if !slices.Contains(addressFlags, f.Name) && f.Name != "cache-keys" && login.Suspect(f.Value.String()) {
			err = Usagef(misplaced, "-"+f.Name)
		}
	})
	for i, arg := range a.Args {
		if login.Suspect(arg) && (i == 0 || !condition.MatchString(arg)) {
			err = Usagef(misplaced, "a word that belongs to no flag")
		}
	}
	return err
}
