package audit

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dimflow/dimflow/broadcast/dimjob/internal/reconcile"
	"github.com/dimflow/dimflow/broadcast/dimjob/internal/status"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc"
	"github.com/dimflow/dimflow/cdc/dim"
)

// Why follows one row from MySQL, through its rule, to the store and the cache. It
// returns a line for each, then a sentence on where they part, and whether they agree.
// It looks once, and changes nothing.
//
// The table is a rule's source_table or sink_table. The key is the dimension's: its
// values in order, each of which may be written COLUMN=VALUE. Values are shown only
// where they differ, and only of columns that the job copies as they are.
func (a *Auditor) Why(ctx context.Context, table string, key []string) (story string, agree bool, err error) {
	if _, err := a.pick([]string{table}); err != nil {
		return fmt.Sprintf("They part at the rules: none has %q as its source_table or its sink_table.\n", table), false, nil //nolint:nilerr // That is the answer.
	}
	dimensions, err := a.dimensions(ctx, []string{table}, false)
	if err != nil {
		return "", false, err
	}
	job, err := a.Status(ctx)
	if err != nil {
		return "", false, err
	}
	stories, agree := make([]string, len(dimensions)), true
	for i, d := range dimensions {
		t := &trace{Auditor: a, d: d, job: job}
		if err := t.follow(ctx, key); err != nil {
			return "", false, err
		}
		stories[i], agree = t.text.String(), agree && !t.parted
	}
	return strings.Join(stories, "\n"), agree, nil
}

// trace is one row's way into one dimension.
type trace struct {
	*Auditor
	d   *dimension
	job Status

	// foreign is why the job's pipeline is not ours, or nil. It may then mask what ours does not.
	foreign error

	text   strings.Builder
	parted bool
}

func (t *trace) say(place, format string, args ...any) {
	fmt.Fprintf(&t.text, "%-7s%s\n", place, status.Printable(fmt.Sprintf(format, args...)))
}

func (t *trace) conclude(parted bool, sentence string) {
	t.parted = parted
	fmt.Fprintf(&t.text, "%s.\n", status.Printable(strings.TrimSuffix(sentence, ".")))
}

func (t *trace) follow(ctx context.Context, words []string) error {
	if t.d.unfit != nil {
		t.conclude(true, fmt.Sprintf("They part at the rule of %s: %v", t.d.name, t.d.unfit))
		return nil
	}
	key, err := t.parseKey(words)
	if err != nil {
		return err
	}
	states, err := t.d.Read(ctx, [][]string{key})
	if err != nil {
		return err
	}
	s := &states[0]
	t.foreign = t.otherPipeline(t.router, t.d.name)
	t.saySource(s)
	t.sayStore(s)
	stale, err := t.sayCache(ctx, s)
	if err == nil {
		t.sayVerdict(s, stale)
	}
	return err
}

func (t *trace) parseKey(words []string) ([]string, error) {
	key, given := make([]string, len(t.d.Key)), map[int]bool{}
	for i, word := range words {
		name, value, named := strings.Cut(word, "=")
		if at := slices.Index(t.d.Key, strings.ToUpper(name)); named && at >= 0 {
			i, word = at, value
		}
		if i < len(key) {
			key[i], given[i] = word, true
		}
	}
	if len(words) != len(key) || len(given) != len(key) {
		return nil, fmt.Errorf("the key of %s is (%s): give one value for each of its columns", t.d.name, strings.Join(t.d.Key, ","))
	}
	return key, nil
}

func (t *trace) saySource(s *reconcile.State) {
	feeder := s.Feeder()
	if feeder == nil {
		var sources status.Dimension
		for _, table := range t.d.Feeders() {
			sources.Sources = append(sources.Sources, table.String())
		}
		t.say("MySQL", "has no such row in %s", sources.SourceNames())
		return
	}
	t.say("MySQL", "has the row in %s", feeder)
	for _, rule := range t.router.Rules(feeder.Database, feeder.Name) {
		if rule.SinkTable != t.d.name {
			continue
		}
		t.say("Rule", "%s", rule)
		switch {
		case len(s.Sources) > 0 && rule.Where != "":
			t.say("Filter", "passes the row")
		case len(s.Sources) == 0:
			t.say("Filter", "leaves the row out")
		}
	}
}

func (t *trace) sayStore(s *reconcile.State) {
	switch {
	case s.Stored.IsZero():
		t.say("Store", "has no such row in %s", t.d.name)
	case len(s.Sources) == 0 || t.d.Agrees(s):
		t.say("Store", "has the row in %s", t.d.name)
	default:
		t.say("Store", "has the row in %s, with other values", t.d.name)
		for _, column := range t.d.Differences(s) {
			name := t.d.RowLayout.Columns[column].Name
			t.sayDifference(name, s.Stored.Get(name), "MySQL", t.d.Expected(s, column))
		}
	}
}

// sayCache reports whether an entry differs from the store.
func (t *trace) sayCache(ctx context.Context, s *reconcile.State) (stale bool, err error) {
	if t.config.Cache == nil {
		t.say("Cache", "was not given")
		return false, nil
	}
	var entries []dim.CacheEntry
	stored, err := t.sides.Describe(ctx, t.d.name)
	if stored.Name != "" {
		err = t.sides.Do(ctx, "read the cache of "+t.d.name, func() (err error) {
			entries, err = t.config.Cache.Reread(ctx, t.d.name, []dim.CacheEntry{{Key: s.Key}})
			return err
		})
	}
	if len(entries) == 0 {
		t.say("Cache", "has no entry, so a lookup reads the store")
	}
	for _, entry := range entries {
		if entry.Row.IsZero() || s.Stored.IsZero() {
			t.say("Cache", "has an entry under %s that is no row of the store", entry.RedisKey)
			stale = true
		} else if columns := t.d.Mismatches(entry.Row, s.Stored); len(columns) == 0 {
			t.say("Cache", "has the store's row under %s", entry.RedisKey)
		} else {
			t.say("Cache", "has other values under %s", entry.RedisKey)
			for _, name := range columns {
				t.sayDifference(name, entry.Row.Get(name), "the store", s.Stored.Get(name))
			}
			stale = true
		}
	}
	return stale, err
}

// sayDifference withholds both values of a column that may be masked, as the older one may be from before the mask.
func (t *trace) sayDifference(column string, has cdc.Value, other string, wants cdc.Value) {
	verbatim := func(rule tableprocess.Rule) bool { return t.router.KeepsVerbatim(rule, []string{column}) }
	altered := func(rule tableprocess.Rule) bool { return rule.Writes(column) && !verbatim(rule) }
	if t.foreign != nil || secretName.MatchString(column) || !slices.ContainsFunc(t.d.Rules, verbatim) || slices.ContainsFunc(t.d.Rules, altered) {
		t.say("", "%s differs", column)
	} else {
		t.say("", "%s is %s, and in %s %s", column, quoted(has), other, quoted(wants))
	}
}

func quoted(v cdc.Value) string {
	if v.Kind() <= cdc.KindNull {
		return "NULL"
	}
	return fmt.Sprintf("%.80q", v.String())
}

func (t *trace) sayVerdict(s *reconcile.State, staleCache bool) {
	switch agrees := t.d.Agrees(s); {
	case !agrees && t.foreign != nil:
		t.conclude(true, "They part between MySQL and the store, perhaps only because the job has other rules than these, other flags, or a Step of its own")
	case !agrees:
		t.conclude(true, "They part between MySQL and the store: "+t.cause(s))
	case s.Duplicate:
		t.conclude(true, "They part at the rule: "+reconcile.DuplicateKeys)
	case staleCache:
		t.conclude(true, "They part between the store and the cache: the entry was not cleared, and dimctl verify -repair deletes it")
	case len(s.Sources) > 0:
		t.conclude(false, "They do not part: the row is as MySQL and its rule have it")
	case !s.Stored.IsZero():
		t.conclude(false, "They do not part: the store keeps the row, as deleted rows are kept, or a table that is out of reach may have it")
	case s.InSource():
		t.conclude(false, "The row ends at the filter, which leaves it out, so it is rightly not in the store")
	default:
		t.conclude(false, "They do not part: MySQL has no such row, so neither has the store")
	}
}

// cause prefers what the job's status knows to a guess from the row.
func (t *trace) cause(s *reconcile.State) string {
	if err := t.d.Refusal(s); err != nil {
		return "the row cannot be stored, as " + err.Error()
	}
	for _, p := range t.job.Problems {
		if p.Table == t.d.name || p.Table == "" && status.StopsChanges(p) {
			if rest, is := strings.CutPrefix(p.Message, "The "); is {
				return "the " + rest
			}
			return p.Message
		}
	}
	for _, d := range t.job.Dimensions {
		if work := d.Work(t.job.At); d.Table == t.d.name && work != "" {
			return "the job has work to do on the table (" + work + ")"
		}
	}
	return t.d.explain(s).Cause
}
