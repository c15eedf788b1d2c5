package htmlreport

import (
	"cmp"
	"fmt"
)

const (
	nodeWidth, nodeHeight = 168, 50
	columnStep, rowStep   = nodeWidth + 52, nodeHeight + 18
)

// graph has a Pipeline's stages in columns, each to the right of all that it depends on.
type graph struct {
	Width, Height int
	Nodes         []node
	Edges         []string
}

type node struct {
	look
	X, Y            int
	Name, Tip, Link string
}

func (r Pipeline) graph() section {
	needs, columns := map[string][]string{}, map[string]int{}
	for _, stage := range r.Stages {
		needs[stage.Name] = stage.DependsOn
	}
	var columnOf func(name string) int
	columnOf = func(name string) int {
		if _, known := columns[name]; !known {
			columns[name] = 0
			for _, need := range needs[name] {
				columns[name] = max(columns[name], columnOf(need)+1)
			}
		}
		return columns[name]
	}
	g, filled, placed := &graph{}, map[int]int{}, map[string]node{}
	for i, stage := range r.Stages {
		column := columnOf(stage.Name)
		n := node{
			look: stageLooks[stage.State], X: 2 + column*columnStep, Y: 2 + filled[column]*rowStep,
			Name: abridge(stage.Name, 18), Tip: stage.Name, Link: cmp.Or(r.Live.run(stage.Ref), fmt.Sprint("#stage-", i)),
		}
		filled[column]++
		g.Nodes, placed[stage.Name] = append(g.Nodes, n), n
		g.Width, g.Height = max(g.Width, n.X+nodeWidth+2), max(g.Height, n.Y+nodeHeight+2)
	}
	for _, stage := range r.Stages {
		for _, need := range stage.DependsOn {
			from, to := placed[need], placed[stage.Name]
			y1, y2, bend := from.Y+nodeHeight/2, to.Y+nodeHeight/2, to.X-(columnStep-nodeWidth)
			start := fmt.Sprintf("M%d %d", from.X+nodeWidth, y1)
			if bend > from.X+nodeWidth { // It passes under the stages in between, and not behind them.
				lane := from.Y + nodeHeight + (rowStep-nodeHeight)/2
				start, y1, g.Height = fmt.Sprintf("%sc26 0 26 %[2]d 52 %[2]dH%d", start, lane-y1, bend), lane, max(g.Height, lane+2)
			}
			g.Edges = append(g.Edges, fmt.Sprintf("%sc26 0 20 %[2]d 46 %[2]dh5m-6 -4l6 4l-6 4", start, y2-y1))
		}
	}
	return section{ID: "graph", Title: "Graph", Graph: g}
}
