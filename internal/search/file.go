package search

import (
	"fmt"
	"slices"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/seal"
)

// Apply returns the records of a source that are selected. With a limit, it holds that many in memory.
// It ends with an error if the selection names what the source does not have.
func (s Selection) Apply(source export.Source) export.Source {
	return func(yield func(*export.Record, error) bool) {
		var newest []*export.Record
		seen := &fileContents{names: Names{}, missingIDs: slices.Clone(s.IDs), missingLists: s.ListLike()}
		for r, err := range source {
			if err == nil {
				seen.add(r)
			}
			switch {
			case err == nil && !s.matches(r):
			case err == nil && s.Limit > 0:
				newest = append(newest[max(0, len(newest)+1-s.Limit):], r)
			case !yield(r, err):
				return
			}
		}
		for _, r := range newest {
			if !yield(r, nil) {
				return
			}
		}
		if err := seen.check(s); err != nil {
			yield(nil, err)
		}
	}
}

func (s Selection) matches(e *export.Record) bool {
	if s.ByPayload() && (e.Request == nil || !s.MatchesBody(e.Request.Body())) {
		return false
	}
	query := s.query()
	return query.Matches(e.Outline()) && (s.ExternalID == "" || e.ExternalID == event.Clip(s.ExternalID, seal.MaxExternalIDBytes))
}

// fileContents is what an export has shown so far of the things that a selection can name.
type fileContents struct {
	names        Names
	missingIDs   []string
	missingLists []Selection
}

func (c *fileContents) add(r *export.Record) {
	c.names.Add(r.Endpoint, "")
	for _, d := range r.Deliveries {
		c.names.Add(r.Endpoint, d.Destination)
	}
	c.missingIDs = slices.DeleteFunc(c.missingIDs, func(id string) bool { return id == r.ID })
	c.missingLists = slices.DeleteFunc(c.missingLists, func(id Selection) bool { return id.matches(r) })
}

func (c *fileContents) check(s Selection) error {
	if err := c.names.Check(s); err != nil {
		return fmt.Errorf("in the file, %w", err)
	}
	switch {
	case len(c.missingIDs) > 0:
		return fmt.Errorf("the file has no event with id %q", c.missingIDs[0])
	case len(c.missingLists) > 0:
		return ErrList
	}
	return nil
}
