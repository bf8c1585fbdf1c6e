package testenv

import (
	"time"

	"go.uber.org/goleak"
)

// MainWithRedis runs m, and exits with a failure if a goroutine is left. It
// first waits out the timer that rueidis sets when a connection ends: that
// runs for up to a second, and Close does not stop it.
func MainWithRedis(m goleak.TestingM) { goleak.VerifyTestMain(patient{m}) }

type patient struct{ goleak.TestingM }

func (p patient) Run() int {
	status := p.TestingM.Run()
	// The timer starts only when the connection's goroutine gets to it, which may be late.
	for deadline := time.Now().Add(15 * time.Second); goleak.Find() != nil && time.Now().Before(deadline); {
		time.Sleep(100 * time.Millisecond)
	}
	return status
}
