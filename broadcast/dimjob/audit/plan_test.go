package audit_test

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/dimflow/dimflow/broadcast/dimjob/audit"
	"github.com/dimflow/dimflow/broadcast/tableprocess"
	"github.com/dimflow/dimflow/cdc/dim"
	"github.com/dimflow/dimflow/internal/testenv/dimtest"
)

func (r *rig) plan() (plan audit.Plan, warnings, badRules []string) {
	r.t.Helper()
	plan, err := r.auditor().Plan(r.t.Context())
	require.NoError(r.t, err)
	for _, w := range plan.Warnings {
		warnings = append(warnings, w.Table+": "+w.Message)
	}
	for _, b := range plan.BadRules {
		badRules = append(badRules, b.Error())
	}
	return plan, warnings, badRules
}

func assertEachContains(t *testing.T, lines []string, parts ...string) {
	t.Helper()
	require.Len(t, lines, len(parts), strings.Join(lines, "\n"))
	for i, part := range parts {
		assert.Contains(t, lines[i], part)
	}
}

// schemalessStore plans as Phoenix does before its schema exists.
type schemalessStore struct{ dim.Store }

func (s schemalessStore) Plan(ctx context.Context, table dim.Table) ([]string, error) {
	statements, err := s.Store.Plan(ctx, table)
	return append([]string{"CREATE SCHEMA S"}, statements...), err
}

func TestPlanAgainstTheStore(t *testing.T) {
	r := newRig(t, userRule, dimtest.Rule("login", "dim_login", "id,passwd,access_token,tokens_left,basalt"),
		dimtest.Rule("city", "dim_city", "code,id"), dimtest.Rule("same", "dim_same", "id"), tableprocess.Rule{SourceTable: "x", SinkTable: "y"})
	r.Store, r.Upstream = schemalessStore{r.store}, nil
	r.put("DIM_USER", "ID,NAME,OLD")
	r.put("DIM_CITY", "ID,CODE")
	r.put("DIM_SAME", "ID")

	plan, warnings, badRules := r.plan()
	assertEachContains(t, plan.Statements, "CREATE SCHEMA", "ADD COLUMN `LEVEL`", "`DIM_LOGIN`")
	assertEachContains(t, warnings, "DIM_USER: the rows already stored will lack LEVEL", "DIM_USER: no rule names OLD",
		"DIM_LOGIN: PASSWD looks like a secret", "DIM_LOGIN: ACCESS_TOKEN looks like a secret")
	assertEachContains(t, badRules, "sink_columns is empty", `source_table "city"`)
	assert.ErrorIs(t, plan.BadRules[1], dim.ErrBadDefinition)

	again, _, _ := r.plan()
	assert.Equal(t, plan.Statements, again.Statements, "a plan changes nothing")
}

func TestPlanAgainstTheSource(t *testing.T) {
	wideKey := dimtest.Rule("user", "dim_wide", "id,name")
	wideKey.Key = wideKey.Columns
	r := newRig(t, dimtest.Rule("user", "dim_user", "id,name,nick"), wideKey, dimtest.Rule("user", "dim_name", "name,id"),
		dimtest.Rule("user", "dim_level", "level,id"), dimtest.Rule("user", "dim_uid", "uid"),
		dimtest.Rule("city", "dim_city", "id"), dimtest.Rule("gone", "dim_gone", "id"))
	r.mysql.create("edu.user", "id,name,level", "1,ann,1", "2,Ann,1", "3,bob,NULL")
	r.mysql.create("edu.city", "id")
	r.mysql.create("test.city", "id")

	_, warnings, badRules := r.plan()
	assertEachContains(t, warnings, "DIM_USER: edu.user lacks NICK", "DIM_NAME: the key (NAME) is not the primary key of edu.user",
		"DIM_LEVEL: the key (LEVEL) is not unique in edu.user: 1 of 3", "DIM_LEVEL: the key (LEVEL) has a NULL in 1 of 3",
		"DIM_CITY: city is in the databases edu,test", "DIM_GONE: the source has no table gone")
	assertEachContains(t, badRules, "edu.user has no column UID")

	r.Routing.Databases = []string{"edu"}
	_, warnings, _ = r.plan()
	assert.NotContains(t, strings.Join(warnings, "\n"), "DIM_CITY")
}
