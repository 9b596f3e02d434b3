package cli

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/spf13/cobra"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/simulate"
)

func simulateCommand() *cobra.Command {
	var (
		app    recipient
		seed   seeder
		sender simulate.Sender
		maker  simulate.Maker
	)
	cmd := &cobra.Command{
		Use: "simulate [LIFECYCLE...]", ValidArgs: simulate.LifecycleNames, Short: "Sends whole envelope lifecycles as Bona Fide would",
		Long: `Sends the events of whole envelopes as Bona Fide would: with its 10 s limit, its
retry schedule on a fast clock, duplicates, disorder, and the two signatures of a
rotation. It ends with a forged and a stale request, and fails if one is taken.
The lifecycles, all by default, are: ` + strings.Join(simulate.LifecycleNames, ", ") + `.`,
		Example: examples("simulate --to localhost:3000", "simulate completed --envelopes 20 --duplicates 0.5 --seed 7 --to localhost:8080"),
	}
	app.addFlags(cmd)
	seed.addFlags(cmd)
	flags := cmd.Flags()
	envelopes := flags.Int("envelopes", 0, "how many envelopes (default one of each lifecycle)")
	doubled := flags.Float64("double-signatures", 0.2, "`share` of requests that also carry a signature by an unknown secret")
	flags.Float64Var(&sender.Duplicates, "duplicates", 0.2, "`share` of events sent twice")
	flags.Float64Var(&sender.Disorder, "disorder", 0.2, "`share` of events sent before their predecessor")
	flags.Float64Var(&sender.Speed, "speed", 10000, "how many `times` faster the retry clock runs")
	forgeries := flags.Bool("forgeries", true, "end with a forged and a stale request; =false is for an app that does not verify")
	flags.BoolVar(&maker.Live, "live", false, "set testMode to false")
	return command(cmd, func(ctx context.Context, out *output, names []string) (err error) {
		if typed := human.List(human.Keyword(strings.Join(names, ","))); typed != nil {
			names = typed
		}
		if least := max(1, len(names)); flags.Changed("envelopes") && *envelopes < least {
			return fmt.Errorf("--envelopes must be at least %d, so that every lifecycle named is sent", least)
		}
		if len(names) == 0 {
			names = simulate.LifecycleNames
		}
		if i := slices.IndexFunc(names, func(name string) bool { return simulate.Lifecycles[name] == nil }); i >= 0 {
			return errors.New(human.Unknown("lifecycle", names[i], simulate.LifecycleNames))
		}
		if shares := []float64{*doubled, sender.Duplicates, sender.Disorder}; slices.Min(shares) < 0 || slices.Max(shares) > 1 || sender.Speed <= 0 {
			return errors.New("shares must be 0 to 1, and --speed above zero")
		}
		if *envelopes == 0 {
			*envelopes = len(names)
		}
		sender.Target, err = app.target(16, simulate.Timeout)
		if err != nil {
			return err
		}
		maker.Random = seed.random(out)
		sender.Random = maker.Random
		signTwice(sender.Target, *doubled, rand.New(rand.NewPCG(maker.Random.Uint64(), 0)))

		var taken, lost int
		sender.Report = func(try simulate.Try) {
			printTry(out, try)
			if try.Duplicate {
				return
			}
			if try.Answer.Delivered() {
				taken++
			} else if try.RetryIn == 0 {
				lost++
			}
		}
		for i := 0; i < *envelopes && ctx.Err() == nil; i++ {
			sender.Send(ctx, maker.Envelope(simulate.Lifecycles[names[i%len(names)]], time.Now()))
		}
		sender.Wait()
		out.hint("%s of %s taken.", human.Count(taken, "event"), human.Count(*envelopes, "envelope"))
		if lost > 0 {
			return fmt.Errorf("%s never got a 2xx, and Bona Fide would have given up", human.Count(lost, "event"))
		}
		if *forgeries && ctx.Err() == nil {
			return tryForgeries(ctx, out, *sender.Target, maker)
		}
		return ctx.Err()
	})
}

// tryForgeries fails if the app takes a request that it must refuse.
func tryForgeries(ctx context.Context, out *output, target delivery.Target, maker simulate.Maker) (failure error) {
	maker.Random = freshRandom() // an id that the app has seen could get 200 as a duplicate
	for _, forgery := range []struct {
		kind, remedy string
		send         func(context.Context, delivery.Target, simulate.Event) delivery.Answer
	}{
		{"forged", "verify the signature", simulate.SendForged},
		{"stale", "refuse an old timestamp", simulate.SendStale},
	} {
		e, err := maker.Event("envelope.completed", time.Now())
		if err != nil {
			return err
		}
		switch answer := forgery.send(ctx, target, e); {
		case answer.Delivered():
			failure = errors.Join(failure, fmt.Errorf("the app took a %s request, %s, with %s; it must %s", forgery.kind, e.ID, answer, forgery.remedy))
		case answer.Err != nil:
			failure = errors.Join(failure, fmt.Errorf("a %s request got no answer: %w", forgery.kind, answer.Err))
		default:
			out.hint("A %s request was refused with %s.", forgery.kind, answer)
		}
	}
	return failure
}

// signTwice puts a stranger's signature first on a share of a target's requests.
func signTwice(target *delivery.Target, share float64, random *rand.Rand) {
	var mu sync.Mutex
	own := target.Secrets
	_, stranger := signature.Generate()
	target.Secrets = func(now time.Time) []signature.Secret {
		mu.Lock()
		defer mu.Unlock()
		if random.Float64() < share {
			return append([]signature.Secret{stranger}, own(now)...)
		}
		return own(now)
	}
}
