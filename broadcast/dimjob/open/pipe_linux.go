package open

import (
	"os"

	"golang.org/x/sys/unix"
)

// widenPipe lets a writer run ahead of its reader. Linux's default pipe is no
// larger than one of our writes, so the two would take turns.
func widenPipe(f *os.File) {
	_, _ = unix.FcntlInt(f.Fd(), unix.F_SETPIPE_SZ, 1<<20) // It fails for anything but a pipe.
}
