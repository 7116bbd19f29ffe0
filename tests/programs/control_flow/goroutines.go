// Go moves a goroutine's stack when it grows, and inspects return addresses as it does.
package main

import "fmt"

//go:noinline
func descend(depth int) int {
	if depth == 0 {
		return 0
	}
	return descend(depth-1) + 1
}

func main() {
	results := make(chan int)
	for worker := 0; worker < 4; worker++ {
		go func() { results <- descend(999) }()
	}
	fmt.Println(<-results + <-results + <-results + <-results)
}
