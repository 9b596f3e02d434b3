// Command xbuild builds Caddy with the plugins that xcaddy.json lists. xcaddy
// itself reads no such file; the fields are those of its Builder.
package main

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"path/filepath"
	"strings"

	"github.com/caddyserver/xcaddy"

	"github.com/bonafide-webhooks/caddy-bonafide/internal/human"
)

func main() {
	config := flag.String("config", "xcaddy.json", "what to build")
	output := flag.String("output", "caddy", "where the binary goes")
	flag.Parse()
	if err := build(*config, *output); err != nil {
		log.Fatal(err)
	}
}

func build(config, output string) error {
	file, err := os.Open(config)
	if err != nil {
		return err
	}
	defer file.Close()
	var builder xcaddy.Builder
	decoder := json.NewDecoder(human.Text(file))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&builder); err != nil {
		return fmt.Errorf("%s: %w", config, err)
	}
	// The build runs elsewhere, so paths relative to the file must be made absolute.
	for i, replacement := range builder.Replacements {
		if !strings.HasPrefix(replacement.New.String(), ".") {
			continue
		}
		path, err := filepath.Abs(filepath.Join(filepath.Dir(config), replacement.New.String()))
		if err != nil {
			return err
		}
		builder.Replacements[i] = xcaddy.NewReplace(replacement.Old.String(), path)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	return builder.Build(ctx, output)
}
