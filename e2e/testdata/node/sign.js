// Prints the signature headers of a body: sign.js LIBRARY SECRET ID AGE_SECONDS BODY
import * as standard from "standardwebhooks";
import * as svix from "svix";

const [library, secret, id, age, body] = process.argv.slice(2);
const at = new Date(Date.now() - 1000 * Number(age));
const signature = {
  standardwebhooks: () => new standard.Webhook(secret).sign(id, at, body),
  asymmetric: () => new standard.WebhookAsymmetricSigner(secret).sign("ep_1", id, at, body),
  svix: () => new svix.Webhook(secret).sign(id, at, body),
}[library]();
const prefix = library === "svix" ? "svix" : "webhook";
console.log(`${prefix}-id: ${id}\n${prefix}-timestamp: ${Math.floor(at / 1000)}\n${prefix}-signature: ${signature}`);
