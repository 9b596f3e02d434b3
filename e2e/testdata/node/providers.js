// How each provider signs, and how its own package verifies. Those whose package cannot sign are signed as their docs say.
import { createHmac } from "node:crypto";
import { Webhook } from "standardwebhooks";

const hmac = (secret, text, encoding) => createHmac("sha256", secret).update(text).digest(encoding);

const standard = (key, id, at, body) => ({
  "webhook-id": id,
  "webhook-timestamp": at,
  "webhook-signature": new Webhook(key).sign(id, new Date(1000 * at), body),
});

const check = (valid) => {
  if (!valid) throw new Error("refused");
};

export const providers = {
  async supabase(secret) {
    const key = secret.replace("v1,", "");
    return {
      sign(id, at, body) {
        const headers = standard(key, id, at, body);
        return { ...headers, "webhook-signature": `${headers["webhook-signature"]}, v1,b3RoZXI=` };
      },
      verify: (body, headers) => new Webhook(key).verify(body, headers),
    };
  },
  async gitlab(secret) {
    return {
      sign: (id, at, body) => ({ ...standard(secret, id, at, body), "x-gitlab-event": "Push Hook", "x-gitlab-token": "a-credential" }),
      verify(body, headers) {
        new Webhook(secret).verify(body, headers);
        check(headers["x-gitlab-event"] === "Push Hook");
      },
    };
  },
  async anthropic(secret) {
    const { default: Anthropic } = await import("@anthropic-ai/sdk");
    return {
      sign: (id, at, body) => standard(secret, id, at, body),
      verify: (body, headers) => new Anthropic({ apiKey: "unused" }).beta.webhooks.unwrap(body, { headers, key: secret }),
    };
  },
  async polar(secret) {
    const { validateEvent, WebhookVerificationError } = await import("@polar-sh/sdk/webhooks");
    return {
      sign: (id, at, body) => standard(btoa(secret), id, at, body),
      verify(body, headers) {
        try {
          validateEvent(body, headers, secret);
        } catch (error) {
          // It checks the schema only once the signature is right, and these bodies are not whole events.
          check(!(error instanceof WebhookVerificationError) && error.name === "SDKValidationError");
        }
      },
    };
  },
  async stripe(secret) {
    const { webhooks } = (await import("stripe")).default;
    return {
      sign: (id, timestamp, payload) => ({ "stripe-signature": webhooks.generateTestHeaderString({ payload, secret, timestamp }) }),
      verify: (body, headers) => webhooks.constructEvent(body, headers["stripe-signature"], secret),
    };
  },
  async github(secret) {
    const { sign, verify } = await import("@octokit/webhooks-methods");
    return {
      sign: async (id, at, body) => ({ "x-github-delivery": id, "x-github-event": "push", "x-hub-signature-256": await sign(secret, body) }),
      verify: async (body, headers) => check(headers["x-github-event"] && (await verify(secret, body, headers["x-hub-signature-256"]))),
    };
  },
  async shopify(secret) {
    await import("@shopify/shopify-api/adapters/node");
    const { shopifyApi, ApiVersion, LogSeverity } = await import("@shopify/shopify-api");
    const apiVersion = Object.values(ApiVersion)[0];
    const { webhooks } = shopifyApi({ apiKey: "unused", apiSecretKey: secret, hostName: "localhost", apiVersion, isEmbeddedApp: false, logger: { level: LogSeverity.Error } });
    return {
      sign: (id, at, body) => ({
        "x-shopify-webhook-id": id,
        "x-shopify-topic": "orders/create",
        "x-shopify-shop-domain": "example.myshopify.com",
        "x-shopify-api-version": apiVersion,
        "x-shopify-hmac-sha256": hmac(secret, body, "base64"),
      }),
      verify: async (rawBody, headers, rawRequest) => check((await webhooks.validate({ rawBody, rawRequest })).valid),
    };
  },
  async slack(signingSecret) {
    const { verifySlackRequest } = await import("@slack/bolt");
    return {
      sign: (id, at, body) => ({ "x-slack-request-timestamp": at, "x-slack-signature": "v0=" + hmac(signingSecret, `v0:${at}:${body}`, "hex") }),
      verify: (body, headers) => verifySlackRequest({ signingSecret, body, headers }),
    };
  },
  async paddle(secret) {
    const { Paddle } = await import("@paddle/paddle-node-sdk");
    const { webhooks } = new Paddle("unused");
    return {
      sign: (id, at, body) => ({ "paddle-signature": `ts=${at};h1=${hmac(secret, `${at}:${body}`, "hex")}` }),
      verify: async (body, headers) => check(await webhooks.isSignatureValid(body, secret, headers["paddle-signature"])),
    };
  },
};
