package main

func Example() {
	main()
	// Output:
	// task publish published photo-200x150.jpg
	// Succeeded 4/4
}
