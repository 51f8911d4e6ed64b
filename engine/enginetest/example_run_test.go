package enginetest_test

import "testing"

// The example needs a test, so "go test" cannot run it by itself.
func TestExample(test *testing.T) {
	t = test
	Example()
}
