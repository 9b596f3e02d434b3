package inspector

import (
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/bonafide-webhooks/caddy-bonafide/dedup"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/export"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/operator"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/search"
	"github.com/bonafide-webhooks/caddy-bonafide/replay"
)

// preview is what an action would do.
type preview struct {
	// Self asks for it again, Back for the list that led here, and Confirm for the action.
	Self, Back, Confirm target
	Events              int

	// One of these is set, for a replay, a discard or an erasure.
	Routes  []replay.Result
	Sample  []export.Summary
	Receipt *operator.Receipt
}

// Shown is how many events the page names at most.
func (*preview) Shown() int { return pageEvents }

// bind limits the action to these events. A bound is not enough: an old event can come into a selection by failing.
func (p *preview) bind(seqs []uint64) {
	p.Events = len(seqs)
	p.Confirm.Form.Set("previewed", packSeqs(seqs))
}

func (v *visit) preview() error {
	form := v.r.Form
	p := &preview{Self: target{Page: "preview", Form: form}, Back: listOf(form.Get("back"))}
	if form.Has("ticked") && !form.Has("seq") {
		return v.showList(p.Back, badInput(errors.New("no event is ticked; tick at least one")))
	}
	s, err := v.selected("do", "back", "ticked", "undelivered")
	if err != nil {
		return err
	}
	// The action is bound to the events that are stored by now, so it cannot reach one that arrives while the page is read.
	head, err := v.operator.Head(v.r.Context())
	if err != nil {
		return err
	}
	if s.Before == 0 {
		s.Before = head.Last + 1
	}

	switch operator.Kind(form.Get("do")) {
	case operator.Replayed, "":
		err = v.previewReplay(p, s)
	case operator.Discarded:
		err = v.previewDiscard(p, s)
	case operator.Erased:
		err = v.previewErase(p, s)
	default:
		err = badInput(errors.New("do must be replay, discard or erase"))
	}
	if err != nil {
		return err
	}
	render(v, http.StatusOK, "preview", "Preview "+p.Confirm.Page, p)
	return nil
}

// listOf reads a [target.String] of a list. Anything else gives the Failed page.
func listOf(text string) target {
	page, query, _ := strings.Cut(text, "?")
	form, err := url.ParseQuery(query)
	if listTitles[page] == "" || err != nil {
		return target{Page: "failed", Form: url.Values{}}
	}
	return target{Page: page, Form: form}
}

func confirmation(kind operator.Kind, s search.Selection) target {
	form := s.Values()
	form.Set("before", strconv.FormatUint(s.Before, 10))
	return target{Page: string(kind), Form: form}
}

func (v *visit) previewReplay(p *preview, s search.Selection) (err error) {
	// To a replay, a destination alone says where to send any event. To a list, it meant the events that were for it.
	if s.Destination != "" && v.r.Form.Has("back") {
		if len(s.States) == 0 {
			s.States = dedup.States
		}
		s.States = slices.DeleteFunc(slices.Clone(s.States), func(state dedup.State) bool { return state == dedup.Ignored })
	}
	request := operator.Replay{Selection: s, OnlyUndelivered: v.r.Form.Get("undelivered") == "1"}
	p.Confirm = confirmation(operator.Replayed, s)
	p.Confirm.Form.Set("action", operator.NewActionID())
	if request.OnlyUndelivered {
		p.Confirm.Form.Set("undelivered", "1")
	}
	seqs, err := v.operator.PreviewReplay(v.r.Context(), request, pageEvents, func(result replay.Result) error {
		p.Routes = append(p.Routes, result)
		return nil
	})
	p.bind(seqs)
	return err
}

func (v *visit) previewDiscard(p *preview, s search.Selection) (err error) {
	p.Confirm = confirmation(operator.Discarded, s)
	seqs, err := v.operator.Discardable(v.r.Context(), s)
	if err != nil || len(seqs) == 0 {
		return err
	}
	p.bind(seqs)
	newest := search.Selection{Seqs: seqs[max(0, len(seqs)-pageEvents):]}
	page, err := v.operator.Page(v.r.Context(), newest, pageEvents, 0)
	p.Sample = page.Events
	return err
}

func (v *visit) previewErase(p *preview, s search.Selection) (err error) {
	p.Confirm = confirmation(operator.Erased, s)
	p.Receipt, err = v.operator.PreviewErase(v.r.Context(), []search.Selection{s})
	if err != nil {
		return err
	}
	p.Confirm.Form.Set("digest", p.Receipt.Digest)
	p.Events = len(p.Receipt.Events)
	p.Receipt.Events = p.Receipt.Events[:min(p.Events, pageEvents)]
	return nil
}
