// What users build without a gateway: verify in Express, and acknowledge once
// BullMQ has the event in a Redis that syncs every write. The job id deduplicates.
import { Queue } from "bullmq";
import express from "express";
import Redis from "ioredis";
import { Webhook } from "standardwebhooks";

const webhook = new Webhook(process.env.SECRET);
const queue = new Queue("webhooks", { connection: new Redis(Number(process.env.REDIS_PORT), "127.0.0.1") });

express()
  .post("/hooks/bona-fide", express.raw({ type: "*/*", limit: "10mb" }), async (request, response) => {
    let event;
    try {
      event = webhook.verify(request.body, request.headers);
    } catch {
      return response.sendStatus(400);
    }
    await queue.add(event.type, event, { jobId: request.headers["webhook-id"] });
    response.sendStatus(204);
  })
  .listen(Number(process.env.PORT), "127.0.0.1");
