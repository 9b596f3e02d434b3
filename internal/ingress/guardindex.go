package ingress

import "slices"

// GuardIndex finds the few guards among many that may cover a path, in a time
// that does not grow with their number. The zero value is empty.
type GuardIndex struct {
	byBase map[string][]int
	// lengths are those of the bases, once each.
	lengths []int
}

// Add files a guard under a position of the caller's. Several may share one.
func (x *GuardIndex) Add(g Guard, position int) {
	if x.byBase == nil {
		x.byBase = map[string][]int{}
	}
	x.byBase[g.base] = append(x.byBase[g.base], position)
	if !slices.Contains(x.lengths, len(g.base)) {
		x.lengths = append(x.lengths, len(g.base))
	}
}

// Candidates returns, in order, the positions of the guards that some reading of
// a path starts with. Every guard that covers the path is among them.
func (x *GuardIndex) Candidates(requestPaths ...string) []int {
	var positions []int
	collect := func(lowerPath string) bool {
		for _, length := range x.lengths {
			if length <= len(lowerPath) {
				positions = append(positions, x.byBase[lowerPath[:length]]...)
			}
		}
		return false // go on to the next reading
	}
	for _, requestPath := range requestPaths {
		anyReading(requestPath, collect)
	}
	slices.Sort(positions)
	return slices.Compact(positions)
}

// Enclosing returns the positions of the guards whose path g's starts with.
// Of two guards that overlap, one encloses the other.
func (x *GuardIndex) Enclosing(g Guard) []int { return x.Candidates(g.base) }
