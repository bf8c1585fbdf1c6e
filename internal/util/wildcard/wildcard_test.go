package wildcard

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestMatch(t *testing.T) {
	for pattern, names := range map[string][2][]string{
		"edu":   {{"edu"}, {"edu2", "Edu", ""}},
		"*":     {{"", "a/b"}, nil},
		"edu_*": {{"edu_", "edu_01"}, {"edu", "xedu_1"}},
		"a*a":   {{"aa", "aba"}, {"a", "ab"}},
		"*b*c":  {{"bc", "abcbc"}, {"cb", "c"}},
		"[a]?*": {{"[a]?x"}, {"ax"}},
	} {
		for _, name := range names[0] {
			assert.True(t, Match(pattern, name), "%s %s", pattern, name)
		}
		for _, name := range names[1] {
			assert.False(t, Match(pattern, name), "%s %s", pattern, name)
		}
	}
	assert.True(t, MatchFold("EDU*", "edu_1"))
}
