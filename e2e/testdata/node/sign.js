// Prints the signature headers of a body: sign.js LIBRARY SECRET ID AGE_SECONDS BODY
const [library, secret, id, age, body] = process.argv.slice(2);
const signer = await import(library === "svix" ? "svix" : "standardwebhooks");
const at = new Date(Date.now() - 1000 * Number(age));
const signature = {
  standardwebhooks: () => new signer.Webhook(secret).sign(id, at, body),
  asymmetric: () => new signer.WebhookAsymmetricSigner(secret).sign("ep_1", id, at, body),
  svix: () => new signer.Webhook(secret).sign(id, at, body),
}[library]();
const prefix = library === "svix" ? "svix" : "webhook";
console.log(`${prefix}-id: ${id}\n${prefix}-timestamp: ${Math.floor(at / 1000)}\n${prefix}-signature: ${signature}`);
