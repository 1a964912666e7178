package heap

import (
	"math"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// Limit returns the most that [Usage.Mapped] can be under RLIMIT_AS and RLIMIT_DATA, beside
// all else that the process has mapped. It is math.MaxInt64 if neither is set.
func Limit() int64 {
	least := uint64(math.MaxInt64)
	for resource, field := range map[int]string{unix.RLIMIT_AS: "VmSize:", unix.RLIMIT_DATA: "VmData:"} {
		var limit unix.Rlimit
		if unix.Getrlimit(resource, &limit) != nil || limit.Cur >= math.MaxInt64 {
			continue
		}
		status, _ := os.ReadFile("/proc/self/status")
		_, rest, _ := strings.Cut(string(status), field)
		text, _, _ := strings.Cut(rest, "kB")
		usedKiB, _ := strconv.ParseUint(strings.TrimSpace(text), 10, 64)
		others := usedKiB<<10 - min(usedKiB<<10, uint64(Read().Mapped))
		least = min(least, limit.Cur-min(limit.Cur, others))
	}
	return int64(least)
}
