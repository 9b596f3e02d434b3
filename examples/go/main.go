// Command go is a receiver that verifies for itself. Nothing in it knows of the gateway.
package main

import (
	"cmp"
	"io"
	"log"
	"net/http"
	"os"
	"time"

	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"
)

func main() {
	webhook, err := standardwebhooks.NewWebhook(os.Getenv("BONA_FIDE_WEBHOOK_SECRET"))
	if err != nil {
		log.Fatal("BONA_FIDE_WEBHOOK_SECRET: ", err)
	}
	http.HandleFunc("POST /hooks/bona-fide", func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 10<<20))
		if err == nil {
			err = webhook.Verify(body, r.Header)
		}
		if err != nil {
			log.Print("refused: ", err)
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		log.Print("received ", r.Header.Get("Webhook-Id"))
		w.WriteHeader(http.StatusNoContent)
	})
	server := &http.Server{Addr: "127.0.0.1:" + cmp.Or(os.Getenv("PORT"), "3000"), ReadHeaderTimeout: 10 * time.Second}
	log.Print("listening on ", server.Addr)
	log.Fatal(server.ListenAndServe())
}
