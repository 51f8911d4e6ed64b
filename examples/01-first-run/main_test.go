package main

func Example() {
	main()
	// Output: release Succeeded 5/5
}
