package phoenix_test

import (
	"sync"
	"testing"
)

// inParallel runs tests all at once, whatever -parallel says: they mostly wait for DDL.
func inParallel(t *testing.T, name string, tests map[string]func(*testing.T)) {
	t.Run(name, func(t *testing.T) {
		var group sync.WaitGroup
		for name, test := range tests {
			group.Go(func() { t.Run(name, test) })
		}
		group.Wait()
	})
}
