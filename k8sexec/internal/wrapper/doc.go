// Package wrapper is the shell script that runs around a task's command to collect its outputs,
// and the format of what that script reports.
package wrapper
