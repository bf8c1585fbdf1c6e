//go:build !linux

package open

import "os"

func widenPipe(*os.File) {}
