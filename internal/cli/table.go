package cli

import (
	"fmt"
	"strings"

	"github.com/rivo/uniseg"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

// table aligns rows. It prints them in batches, and its columns only ever widen.
type table struct {
	out    *output
	indent string
	widths []int
	rows   [][]string
}

func (o *output) table(indent string, heading ...string) *table {
	t := &table{out: o, indent: indent}
	if len(heading) > 0 {
		t.row(heading...)
	}
	return t
}

func (t *table) row(cells ...string) {
	for i := range cells {
		cells[i] = human.Printable(cells[i])
		if cells[i] == "" {
			cells[i] = "-"
		}
		if i == len(t.widths) {
			t.widths = append(t.widths, 0)
		}
		t.widths[i] = max(t.widths[i], min(uniseg.StringWidth(cells[i]), 60))
	}
	t.rows = append(t.rows, cells)
	if len(t.rows) >= 1000 {
		t.print()
	}
}

func (t *table) print() {
	for _, cells := range t.rows {
		var line strings.Builder
		line.WriteString(t.indent)
		for i, cell := range cells[:len(cells)-1] {
			line.WriteString(cell + strings.Repeat(" ", max(0, t.widths[i]-uniseg.StringWidth(cell))+2))
		}
		_, _ = fmt.Fprintln(t.out, line.String()+cells[len(cells)-1])
	}
	t.rows = t.rows[:0]
}
