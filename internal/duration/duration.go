// Package duration reads the durations that workflows hold.
package duration

import (
	"fmt"
	"strconv"
	"strings"
	"time"
)

// Parse reads whole seconds, such as "90", or a Go duration, such as "1m30s". It refuses a
// negative one.
func Parse(text string) (time.Duration, error) {
	written := strings.TrimSpace(text)
	if _, err := strconv.Atoi(written); err == nil {
		written += "s"
	}
	d, err := time.ParseDuration(written)
	if err != nil || d < 0 {
		return 0, fmt.Errorf(`%q is not a duration such as "90" (seconds) or "1m30s"`, text)
	}
	return d, nil
}
