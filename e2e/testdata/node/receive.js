// An app that verifies with the package whose header names it is sent.
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import * as standard from "standardwebhooks";
import * as svix from "svix";

createServer(async (request, response) => {
  const [name, library] = request.headers["svix-id"] ? ["svix-id", svix] : ["webhook-id", standard];
  try {
    new library.Webhook(process.env.SECRET).verify(await buffer(request), request.headers);
    console.log("verified", name);
    response.writeHead(204).end();
  } catch (error) {
    response.writeHead(400).end(error.message);
  }
}).listen(Number(process.env.PORT), "127.0.0.1");
