"""A receiver that verifies for itself. It needs only Flask; with the
standardwebhooks package, verified() is Webhook(secret).verify(body, headers)."""

import base64
import hashlib
import hmac
import os
import time

from flask import Flask, request

KEY = base64.b64decode(os.environ["BONA_FIDE_WEBHOOK_SECRET"].removeprefix("whsec_"))
TOLERANCE_SECONDS = 300

app = Flask(__name__)


def verified(headers, body):
    timestamp = headers.get("webhook-timestamp", default=0, type=int)
    if abs(int(time.time()) - timestamp) > TOLERANCE_SECONDS:
        return False
    signed = f"{headers.get('webhook-id', '')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(KEY, signed, hashlib.sha256))
    offered = headers.get("webhook-signature", "").encode().split()
    return any(hmac.compare_digest(expected, signature) for signature in offered)


@app.post("/hooks/bona-fide")
def receive():
    if not verified(request.headers, request.get_data()):
        print("refused", flush=True)
        return "", 400
    print("received", request.headers["webhook-id"], flush=True)
    return "", 204


if __name__ == "__main__":
    app.run(host="127.0.0.1", port=int(os.environ.get("PORT", "3000")))
