// A receiver that verifies for itself, as Bona Fide's documentation has it.
// Nothing in it knows of the gateway.
import express from "express";
import { Webhook } from "standardwebhooks";

const webhook = new Webhook(process.env.BONA_FIDE_WEBHOOK_SECRET);
const port = Number(process.env.PORT ?? 3000);

express()
  .post("/hooks/bona-fide", express.raw({ type: "*/*", limit: "10mb" }), (request, response) => {
    let event;
    try {
      event = webhook.verify(request.body, request.headers);
    } catch (error) {
      console.log("refused:", error.message);
      return response.sendStatus(400);
    }
    console.log("received", request.headers["webhook-id"], JSON.stringify(event?.type));
    response.sendStatus(204);
  })
  .listen(port, "127.0.0.1", (error) => {
    if (error) throw error;
    console.log(`listening on 127.0.0.1:${port}`);
  });
