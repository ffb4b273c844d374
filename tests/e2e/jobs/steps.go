// Goroutines call a function whose stack has to grow, and that may move to another thread.
package main

import (
	"fmt"
	"time"
)

//go:noinline
func step(depth int) int {
	var room [512]int
	room[depth] = depth
	if depth == 0 {
		time.Sleep(time.Millisecond)
		return 1
	}
	return step(depth-1) + room[depth]
}

func main() {
	sums := make(chan int)
	total := 0
	for i := 0; i < 20; i++ {
		go func() { sums <- step(9) }()
		total += <-sums
	}
	fmt.Println(total)
}
