package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/caddyserver/caddy/v2"
	"github.com/caddyserver/caddy/v2/caddyconfig"
	"github.com/spf13/cobra"
	"golang.org/x/crypto/bcrypt"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/delivery"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/event"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sender"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/signature"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/simulate"
	"github.com/bonafide-webhooks/caddy-bonafide/internal/sleep"
)

// demoCaddyfile takes the admin address, the directory, the gateway's address, the app's, and a password hash.
const demoCaddyfile = `{
	admin %[1]s
	persist_config off
	auto_https off
	storage file_system "%[2]s/caddy"
	log {
		output file "%[2]s/caddy.log"
	}
	bonafide_webhooks {
		store badger "%[2]s/store"
		min_free_disk 128MiB
	}
}

http://%[3]s {
	bind 127.0.0.1
	bonafide_webhooks /hooks/bona-fide {
		secret_file "%[2]s/secret"
		deliver app %[4]s {
			retry_for 10s
		}
	}
	basic_auth /inspector* {
		demo %[5]s
	}
	bonafide_inspector /inspector
}
`

type demo struct {
	Gateway   string `json:"gateway"`
	Inspector string `json:"inspector"`
	Password  string `json:"password"`
	App       string `json:"app"`
	Admin     string `json:"admin"`
	Secret    string `json:"secret"`
	Directory string `json:"directory"`
}

func demoCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "demo", Args: cobra.NoArgs, Short: "Runs the gateway, a sample app and traffic, with no set-up",
		Long:    "Runs the gateway with its inspector, a sample app and simulated traffic, on free\nloopback ports. Its store is temporary, and is removed on Ctrl-C.",
		Example: examples("demo", "demo --duration 1m"),
	}
	duration := cmd.Flags().Duration("duration", 0, "stop after this long (default until Ctrl-C)")
	return command(cmd, func(ctx context.Context, out *output, _ []string) error {
		if *duration < 0 {
			return fmt.Errorf("--duration is %s; give a time above zero, such as 1m", *duration)
		}
		if *duration > 0 {
			var cancel context.CancelFunc
			ctx, cancel = context.WithTimeout(ctx, *duration)
			defer cancel()
		}
		dir, err := os.MkdirTemp("", "bonafide-demo-")
		if err != nil {
			return err
		}
		defer os.RemoveAll(dir)
		d := &demo{Directory: filepath.ToSlash(dir), Password: strings.ToLower(rand.Text()[:12])}
		var secret signature.Secret
		d.Secret, secret = signature.Generate()

		listener, err := listenLoopback(ctx)
		if err != nil {
			return err
		}
		app := &http.Server{Handler: sampleApp(secret), ReadHeaderTimeout: time.Minute}
		go func() { _ = app.Serve(listener) }() // until Close
		defer app.Close()
		d.App = listener.Addr().String()

		if err := d.startCaddy(ctx); err != nil {
			return err
		}
		err = d.introduce(out)
		if err == nil {
			d.sendTraffic(ctx, secret)
		}
		return errors.Join(err, caddy.Stop())
	})
}

func listenLoopback(ctx context.Context) (net.Listener, error) {
	return new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
}

func (d *demo) startCaddy(ctx context.Context) error {
	var listeners []net.Listener
	for range 2 {
		listener, err := listenLoopback(ctx)
		if err != nil {
			return err
		}
		listeners = append(listeners, listener)
	}
	for _, listener := range listeners {
		_ = listener.Close() // its port is Caddy's now
	}
	host := listeners[0].Addr().String()
	d.Gateway = "http://" + host + simulate.Path
	d.Inspector = "http://" + host + "/inspector/"
	d.Admin = listeners[1].Addr().String()

	hash, err := bcrypt.GenerateFromPassword([]byte(d.Password), bcrypt.MinCost)
	if err != nil {
		return err
	}
	if err := os.WriteFile(d.Directory+"/secret", []byte(d.Secret+"\n"), 0o600); err != nil {
		return err
	}
	config, _, err := caddyconfig.GetAdapter("caddyfile").Adapt(fmt.Appendf(nil, demoCaddyfile, d.Admin, d.Directory, host, d.App, hash), nil)
	if err != nil {
		return err
	}
	return caddy.Load(config, true)
}

func (d *demo) introduce(out *output) error {
	if out.json {
		return out.object(d)
	}
	self := os.Args[0]
	if strings.Contains(self, "go-build") {
		self = "go run ./cmd/caddy"
	}
	_, err := fmt.Fprintf(out, `
The demo is running. Simulated contracts go through the gateway to a sample app.
The app sometimes fails, and always fails on envelope.voided; a few requests are forged.

  Inspector   %[1]s   (user demo, password %[2]s)
  Gateway     %[3]s
  Sample app  http://%[4]s

Try, in another terminal:

  export CADDY_ADMIN=%[5]s
  export BONA_FIDE_WEBHOOK_SECRET=%[6]s
  %[7]s bonafide status
  %[7]s bonafide events --follow
  %[7]s bonafide pause app
  %[7]s bonafide send envelope.completed --to %[3]s
  %[7]s bonafide replay --type envelope.completed --to %[4]s

Ctrl-C stops it and removes %[8]s.
`, d.Inspector, d.Password, d.Gateway, d.App, d.Admin, d.Secret, self, d.Directory)
	return err
}

func (d *demo) sendTraffic(ctx context.Context, secret signature.Secret) {
	address, _ := delivery.ParseAddress(d.Gateway) // it was made above
	_, stolen := signature.Generate()
	client := delivery.NewClient(address, 4, false)
	forger := newTarget(client, []signature.Secret{stolen}, simulate.Timeout)
	maker := simulate.Maker{Random: freshRandom()}
	sender := &simulate.Sender{
		Target: newTarget(client, []signature.Secret{secret}, simulate.Timeout),
		Speed:  60, Duplicates: 0.15, Disorder: 0.1, Random: maker.Random, Report: func(simulate.Try) {},
	}
	defer sender.Wait()
	names := simulate.LifecycleNames
	// One of each lifecycle goes at once, so that there is something to see.
	for i := 0; i < len(names) || sleep.For(ctx, 4*time.Second); i++ {
		events := maker.Envelope(simulate.Lifecycles[names[i%len(names)]], time.Now())
		sender.Send(ctx, events)
		if i%4 == 0 {
			simulate.Send(ctx, forger, events[0])
		}
	}
}

// sampleApp verifies for itself, as Bona Fide's documented receivers do.
func sampleApp(secret signature.Secret) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body) // a body cut short does not verify
		switch {
		case !judge(sender.Standard, []signature.Secret{secret}, r.Header, [][]byte{body}, signature.DefaultTolerance, false).Verified:
			http.Error(w, "bad signature", http.StatusBadRequest)
		case r.Header.Get(delivery.HeaderReplay) != "":
			w.WriteHeader(http.StatusNoContent)
		case event.Read(body).Type == "envelope.voided":
			http.Error(w, "the sample app fails on envelope.voided until the event is replayed", http.StatusInternalServerError)
		case freshRandom().IntN(10) == 0:
			http.Error(w, "the sample app fails now and then", http.StatusInternalServerError)
		default:
			w.WriteHeader(http.StatusNoContent)
		}
	}
}
