// This program runs the workflow.yaml of the current directory, with each task as a process on this
// machine.
package main
