// Prints a new key pair, and its response to the challenge "ping".
import { randomBytes } from "node:crypto";
import { WebhookAsymmetric, WebhookAsymmetricSigner } from "standardwebhooks";

const privateKey = `whsk_${randomBytes(32).toString("base64")}`;
const publicKey = new WebhookAsymmetricSigner(privateKey).publicKey();
const response = new WebhookAsymmetric("ep_1", [publicKey]).endpointVerificationResponse("ping");
console.log(JSON.stringify({ private: privateKey, public: publicKey, response }));
