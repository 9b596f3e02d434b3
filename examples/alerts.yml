# Prometheus alert rules for the gateway. Scrape /metrics on Caddy's admin endpoint.
groups:
  - name: bonafide-webhooks
    rules:
      - alert: WebhookStoreRefusing
        expr: caddy_bonafide_store_up == 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: Webhooks get 503, as the store cannot take them. Run caddy bonafide status.

      - alert: WebhookStoreDamaged
        expr: caddy_bonafide_store_damaged == 1
        labels: { severity: critical }
        annotations:
          summary: Stored events are lost or corrupt. Run caddy bonafide status.

      - alert: WebhookDiskLow
        expr: caddy_bonafide_disk_free_bytes < 2 * caddy_bonafide_disk_reserve_bytes
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: The store's disk is near min_free_disk.

      - alert: WebhookDestinationDown
        expr: caddy_bonafide_destination_up == 0
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.endpoint }}/{{ $labels.destination }} is down, or was removed with a backlog."

      - alert: WebhookBacklogOld
        expr: caddy_bonafide_oldest_waiting_seconds > 900 and caddy_bonafide_destination_paused == 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "An event has waited over 15 minutes for {{ $labels.endpoint }}/{{ $labels.destination }}."

      - alert: WebhookDeliveriesFailed
        expr: caddy_bonafide_failed > 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.endpoint }}/{{ $labels.destination }} has failed deliveries. Run caddy bonafide replay --state failed."

      - alert: WebhookSecretRotating
        expr: caddy_bonafide_rotation_detected == 1
        labels: { severity: critical }
        annotations:
          summary: "The sender of {{ $labels.endpoint }} is rotating its secret. Add the new one within 24 hours."

      # Forgeries beside real deliveries are harmless. Only mismatches mean a wrong secret or clock.
      - alert: WebhookNothingVerifies
        expr: |
          sum by (endpoint) (increase(caddy_bonafide_requests_total{outcome=~"bad_signature|stale"}[30m])) > 2
          unless sum by (endpoint) (increase(caddy_bonafide_secret_matches_total[30m])) > 0
        labels: { severity: warning }
        annotations:
          summary: "Signed requests reach {{ $labels.endpoint }} and none verifies. Check its secret and the clock."
