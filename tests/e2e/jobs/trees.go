// Keeps many small objects alive while it makes more.
package main

type tree struct{ left, right *tree }

func build(depth int) *tree {
	if depth == 0 {
		return &tree{}
	}
	return &tree{build(depth - 1), build(depth - 1)}
}

var kept [40]*tree

func main() {
	for i := 0; i < 1000; i++ {
		kept[i%len(kept)] = build(14)
	}
}
