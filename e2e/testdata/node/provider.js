// An app that verifies as $PROVIDER's package does. A post to /sign?id=ID&age=SECONDS gets the headers that the provider would send with its body.
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import { providers } from "./providers.js";

const provider = await providers[process.env.PROVIDER](process.env.SECRET);

createServer(async (request, response) => {
  const { pathname, searchParams } = new URL(request.url, "http://localhost");
  const body = await text(request);
  if (pathname === "/sign") {
    const at = Math.floor(Date.now() / 1000) - Number(searchParams.get("age"));
    const headers = await provider.sign(searchParams.get("id"), at, body);
    response.end(Object.entries(headers).map(([name, value]) => `${name}: ${value}`).join("\n"));
    return;
  }
  try {
    await provider.verify(body, request.headers, request);
    console.log("verified for", request.headers["bonafide-endpoint"], request.headers["x-gitlab-token"] ?? "");
    response.writeHead(204).end();
  } catch (error) {
    response.writeHead(400).end(error.message);
  }
}).listen(Number(process.env.PORT), "127.0.0.1");
