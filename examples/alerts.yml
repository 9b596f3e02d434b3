# Prometheus alert rules for the gateway. Scrape /metrics on Caddy's admin endpoint.
groups:
  - name: bonafide-webhooks
    rules:
      # The gateway judges its own problems. A pass-through event may wait five minutes for the sender's retry.
      - alert: WebhookProblem
        expr: caddy_bonafide_problem > 0
        for: 7m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.endpoint }}/{{ $labels.destination }}. For the cause and the remedy, run caddy bonafide status."

      - alert: WebhookGatewayAbsent
        expr: absent(caddy_bonafide_store_up)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: The webhook gateway is not running, or is not being scraped.
