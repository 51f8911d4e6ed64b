package main

func Example() {
	main()
	// Output:
	// upload(0) Failed
	// upload(1) Failed
	// upload(2) Succeeded
	// migrate(0) Failed
	// migrate.onExit Succeeded
	// deploy.onExit Succeeded
	// Failed because deploy[1].migrate(0) exited with 3
}
